"""The `http` agent: a server that is started from each side's files, once for many trials."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self
from urllib.parse import quote

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from agent_eval.agents.agent import Agent, Task
from agent_eval.agents.chat_tools import as_text
from agent_eval.agents.own_code import OwnCodeSettings
from agent_eval.core import limits
from agent_eval.core.errors import TrialError
from agent_eval.core.nested import leaves, map_texts
from agent_eval.core.schema import JsonObject, ShellCommand, Strict, Text, Unquoted, did_you_mean, invalid
from agent_eval.models.headers import Headers, variables_in
from agent_eval.repo.tree import Tree
from agent_eval.runtime.session import Session

_PLACEHOLDER = re.compile(r"\{\{\s*([^{}\s]+)\s*\}\}")
_NAMES = ("input", "messages", "conversation_id", "vars")


def path_from(root: str, path: str) -> str:
    return path if path.startswith("$") else root + path if path.startswith("[") else f"{root}.{path}"


def _checked(path: str) -> str:
    import jsonpath

    try:
        jsonpath.compile(path_from("$", path), strict=True)
    except jsonpath.JSONPathError as error:
        fix = "Write it as `choices[0].text`, or as `data['my-key']` for a key with other characters."
        raise invalid(f"This is no JSONPath: {error.message}.", fix) from None
    return path


def _null_as_none(path: Any) -> Any:
    return None if isinstance(path, Unquoted) and path in ("null", "Null", "NULL", "~") else path


JsonPath = Annotated[Text, AfterValidator(_checked)]
OptionalPath = Annotated[JsonPath | None, BeforeValidator(_null_as_none)]


def _local_path(path: str) -> str:
    if not path.startswith("/") or not path.isprintable():
        raise invalid("This takes a path on the agent's own server.", "Write it as `/chat`, with no host.")
    return path


LocalPath = Annotated[str, AfterValidator(_local_path)]


class _Request(Strict):
    @property
    def placeholders(self) -> set[str]:
        texts = (value for value in leaves(dict(self)) if isinstance(value, str))
        return {name for text in texts for name in _PLACEHOLDER.findall(text)}

    @model_validator(mode="after")
    def _placeholders_are_known(self) -> Self:
        for name in sorted(self.placeholders):
            if name not in _NAMES and not name.startswith("vars."):
                fix = f"{did_you_mean(name, _NAMES)} One of the case's `vars` is `{{{{vars.NAME}}}}`."
                raise invalid(f"Unknown placeholder `{name}`.", fix)
        if self.placeholders.isdisjoint(("input", "messages")):
            fix = 'Put "{{input}}" or "{{messages}}" in `body`, with the quotes.'
            raise invalid("The request does not hold the case's input.", fix)
        return self


class TurnRequest(_Request):
    """The POST request for one turn. It may hold `{{input}}`, `{{messages}}`, `{{conversation_id}}`,
    `{{vars}}` and `{{vars.NAME}}`."""

    path: LocalPath = "/"
    """Such as `/chat`."""
    body: JsonObject
    """Sent as JSON. A value that is one placeholder keeps its type."""
    headers: Headers = {}
    """Request headers. `${NAME}` stands for an environment variable, whose value is masked."""

    def changed_by(self, later: "NextRequest | None") -> Self:
        return (
            self.model_copy(update={"path": later.path or self.path, "body": later.body}) if later else self
        )

    def filled(
        self, task: Task, conversation_id: Any, headers: Mapping[str, str]
    ) -> tuple[str, Any, dict[str, bytes]]:
        """The path, the body and the headers. Text from a case is never searched for placeholders."""
        if task.turn == 1 and len(task.messages) > 1 and "messages" not in self.placeholders:
            raise TrialError(
                "The case's `input` is a conversation, and `request` has no `{{messages}}` for it."
            )
        values = {
            "input": task.messages[-1].content,
            "messages": [message.model_dump() for message in task.messages],
            "conversation_id": conversation_id,
            "vars": dict(task.vars),
        } | {f"vars.{name}": value for name, value in task.vars.items()}
        for name in sorted(self.placeholders - values.keys()):
            raise TrialError(f"`request` has `{{{{{name}}}}}`, which the case's `vars` do not give.")

        def fill(text: str) -> Any:
            if whole := _PLACEHOLDER.fullmatch(text):
                return values[whole[1]]
            return _PLACEHOLDER.sub(lambda found: as_text(values[found[1]]), text)

        path = _PLACEHOLDER.sub(lambda found: quote(as_text(values[found[1]]), safe=""), self.path)
        sent = {name: as_text(fill(text)).encode() for name, text in headers.items()}
        return path, map_texts(fill, self.body), sent


class NextRequest(_Request):
    """The POST request for each turn after the first. It has the headers of `request`."""

    path: LocalPath | None = None
    """By default, that of `request`."""
    body: JsonObject
    """Sent as JSON, with the same placeholders."""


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
