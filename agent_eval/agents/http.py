"""The `http` agent: a server that is started from each side's files, once for many trials."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from agent_eval.agents.agent import Agent
from agent_eval.agents.http_request import LocalPath, TurnRequest
from agent_eval.agents.own_code import OwnCodeSettings
from agent_eval.core import limits
from agent_eval.core.schema import ShellCommand, Text
from agent_eval.models.headers import variables_in
from agent_eval.repo.tree import Tree
from agent_eval.runtime.session import Session


class HttpSettings(OwnCodeSettings):
    type: Literal["http"]
    run: ShellCommand
    """A shell command that serves on 127.0.0.1, at the port in `$PORT`, and keeps running."""
    ready: LocalPath | None = None
    """A path that answers GET with a 2xx status once it is ready. By default, an open port will do."""
    request: TurnRequest
    answer: Text | None = None
    """Where the answer is in the response's JSON, such as `choices[0].text`. By default, the whole body."""
    instances: Annotated[int, Field(ge=1, le=limits.CONCURRENCY)] = 1
    """The most servers that a side starts. Each takes one turn at a time."""

    def build(self, tree: Tree, session: Session) -> Agent:
        from agent_eval.agents.http_agent import HttpAgent

        return HttpAgent(self, tree, session)

    def secret_names(self) -> Sequence[str]:
        return [*super().secret_names(), *variables_in(self.request.headers)]
