"""The `http` agent: a server that is started from each side's files, once for many trials."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from agent_eval.agents.agent import Agent
from agent_eval.agents.http_request import LocalPath, NextRequest, TurnRequest
from agent_eval.agents.http_response import OptionalPath
from agent_eval.agents.own_code import OwnCodeSettings
from agent_eval.core import limits
from agent_eval.core.schema import ShellCommand, invalid
from agent_eval.models.headers import variables_in
from agent_eval.repo.tree import Tree
from agent_eval.runtime.session import Session


class HttpSettings(OwnCodeSettings):
    has_folder_per_trial = False

    type: Literal["http"]
    run: ShellCommand
    """A shell command that serves on 127.0.0.1, at the port in `$PORT`, and keeps running."""
    ready: LocalPath | None = None
    """A path that answers GET with a 2xx status once it is ready. By default, an open port will do."""
    request: TurnRequest
    next_request: NextRequest | None = None
    answer: OptionalPath = None
    """A JSONPath to the answer in the response, such as `choices[0].text`. By default, all of its text."""
    conversation_id: OptionalPath = None
    """For a server that names its own conversations, a JSONPath to the id in the response."""
    instances: Annotated[int, Field(ge=1, le=limits.CONCURRENCY)] | None = None
    """The most servers that a side starts, for one turn at a time each. By default, up to 4."""
    settle_s: Annotated[float, Field(ge=0, le=60)] = 0.25
    """With `api`, a turn ends when the server has responded and has made no model call for this long."""

    @model_validator(mode="after")
    def _servers_id_is_sent_back(self) -> Self:
        first, later = ("conversation_id" in self.request_for(turn).placeholders for turn in (1, 2))
        if self.conversation_id and (first or not later):
            cause = "The server's `conversation_id` is known only after the first turn."
            fix = 'Put "{{conversation_id}}" in `next_request`, and not in `request`.'
            raise invalid(cause, fix, key="conversation_id")
        if later and not first and not self.conversation_id:
            cause = "`next_request` sends an id that the server has not seen."
            fix = "Say in `conversation_id` where the response has the server's own id."
            raise invalid(cause, fix, key="next_request")
        return self

    def request_for(self, turn: int) -> TurnRequest:
        return self.request.changed_by(self.next_request if turn > 1 else None)

    def build(self, tree: Tree, session: Session) -> Agent:
        from agent_eval.agents.http_agent import HttpAgent

        return HttpAgent(self, tree, session)

    def request_variables(self) -> Sequence[str]:
        return variables_in(self.request.headers)
