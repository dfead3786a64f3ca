"""How a turn is sent to an `http` agent."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Self
from urllib.parse import quote

from pydantic import AfterValidator, model_validator

from agent_eval.agents.agent import Task
from agent_eval.core.errors import TrialError
from agent_eval.core.schema import JsonObject, Strict, did_you_mean, invalid
from agent_eval.models.headers import Headers

_PLACEHOLDER = re.compile(r"\{\{\s*([^{}\s]+)\s*\}\}")
_NAMES = ("input", "messages", "conversation_id", "vars")


def _local_path(path: str) -> str:
    if not path.startswith("/") or not path.isprintable():
        raise invalid("This takes a path on the agent's own server.", "Write it as `/chat`, with no host.")
    return path


LocalPath = Annotated[str, AfterValidator(_local_path)]


class _Request(Strict):
    @property
    def placeholders(self) -> set[str]:
        return {name for text in _texts(dict(self)) for name in _PLACEHOLDER.findall(text)}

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
        path = _PLACEHOLDER.sub(lambda found: quote(as_text(values[found[1]]), safe=""), self.path)
        sent = {name: as_text(_filled(text, values)).encode() for name, text in headers.items()}
        return path, _filled(self.body, values), sent


class NextRequest(_Request):
    """The POST request for each turn after the first. It has the headers of `request`."""

    path: LocalPath | None = None
    """By default, that of `request`."""
    body: JsonObject
    """Sent as JSON, with the same placeholders."""


def _texts(data: Any) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    elif isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _texts(item)


def _filled(data: Any, values: Mapping[str, Any]) -> Any:
    if isinstance(data, dict):
        return {key: _filled(item, values) for key, item in data.items()}
    if isinstance(data, list):
        return [_filled(item, values) for item in data]
    if not isinstance(data, str):
        return data
    if whole := _PLACEHOLDER.fullmatch(data):
        return values[whole[1]]
    return _PLACEHOLDER.sub(lambda found: as_text(values[found[1]]), data)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
