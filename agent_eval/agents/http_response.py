"""Finds the answer and the conversation's id in an `http` agent's response, by JSONPath."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from agent_eval.agents.agent import Task
from agent_eval.agents.chat_tools import as_text
from agent_eval.agents.http import path_from
from agent_eval.core.errors import TrialError
from agent_eval.core.masking import Secrets
from agent_eval.models.faults import json_or_text, quoted
from agent_eval.models.streams import data_in, split_events

if TYPE_CHECKING:
    from jsonpath import JSONPathMatch

# How ChatKit, LangChain and the providers' formats mark what the user said.
_USER = ("user", "human", "user_message")
_JSON_LINES = re.compile(r"nd-?json|json-?(l|seq)")
# As in `error`, AG-UI's `RUN_ERROR` and OpenAI's `response.failed`.
_FAILING_PARTS = "on|run|stream|response|agent|team|chat|workflow|turn|server|fatal"
_ERROR_NAME = re.compile(rf"(({_FAILING_PARTS})[._:-]?)*(error|failed|exception)", re.IGNORECASE)
_EVENT_NAME = re.compile(rb"(?:^|[\r\n])event: *(\S*)")


class ServerFailed(TrialError):
    """The response says so. The cause is usually only in the server's output."""


class Body:
    """A stream is the list of its events. There, a path with no `$` starts at each event."""

    def __init__(self, text: str, content_type: str, secrets: Secrets) -> None:
        self._text, self._secrets, self._is_plain = text, secrets, "text/plain" in content_type
        self._data, self.is_stream = json_or_text(text), True
        self._names: list[str] = []
        # A line may hold U+2028, where `splitlines` would split it.
        lines = [line for line in text.replace("\x1e", "").split("\n") if line.strip()]
        if "event-stream" in content_type:
            events = list(split_events([text.encode()]))
            self._names = [b"".join(_EVENT_NAME.findall(each)).decode() for each in events]
            self._events = [data_in(each) for each in events]
        elif _JSON_LINES.search(content_type) or (
            self._data is text and len(lines) > 1 and isinstance(json_or_text(lines[0]), dict)
        ):
            self._events = [json_or_text(line) for line in lines]
            # A line that is no JSON was cut off, or is a stack trace.
            self._names = [
                "error" if isinstance(each, str) and each.strip() != "[DONE]" else "" for each in self._events
            ]
        else:
            self._events, self.is_stream = [], False
        self._places = [index for index, each in enumerate(self._events) if isinstance(each, dict | list)]
        if self.is_stream:
            self._data = [self._events[index] for index in self._places]

    def first(self, path: str) -> Any:
        return next((match.obj for match in self._matches(path)), None)

    def whole(self, task: Task) -> tuple[str, str | None]:
        """The answer if the config does not say where it is, and its values if it must stay JSON."""
        if self._is_plain or self._data is self._text:
            return self._text, None
        if self.is_stream:
            raise TrialError("The response is a stream of events. Say in `answer` where each has its text.")
        if not isinstance(self._data, dict | list):
            return as_text(self._data), None
        if task.json_keys or task.has_schema:
            return as_text(self._data), self._said(task)
        if _is_error(self._data):
            raise ServerFailed(f"The response is an error: {quoted(self._text, self._secrets)}")
        return self._said(task), None

    def _said(self, task: Task) -> str:
        """The values. A repeated question would give a check words that the agent never said."""
        values = list(self._data.values()) if isinstance(self._data, dict) else []
        if len(values) == 1 and isinstance(values[0], str):
            return values[0]
        asked = {message.content.strip() for message in task.messages if message.role == "user"}
        try:
            return "\n".join(_values(self._data, asked))
        except RecursionError:
            raise TrialError(
                "The response is nested too deeply. Say in `answer` where its text is."
            ) from None

    def at(self, path: str) -> str:
        """Joined from all that the path finds."""
        matches = self._matches(path)
        if any(map(_is_the_users, matches)):
            # A check would find its words in the case's own input.
            raise TrialError(
                f"`{path}` (`answer`) finds the user's own message. Choose the agent's with a filter, "
                "as in `$[?@.item.type == 'assistant_message'].item.content[*].text`."
            )
        if self.is_stream:
            # An agent may go on after an error, as of a tool. Then more of its answer follows.
            found = (match.parts[0] for match in matches if match.parts and match.obj != "")
            last = max((self._places[int(index)] for index in found), default=0)
            for name, event in zip(self._names[last:], self._events[last:], strict=True):
                if _ERROR_NAME.fullmatch(name) or _is_error(event):
                    raise ServerFailed(
                        f"The stream ended in an error: {quoted(as_text(event), self._secrets)}"
                    )
        elif isinstance(self._data, dict) and self._data.get("error"):
            # A path to the error, or to the whole response, says that the checks grade it.
            is_graded = any(match.parts[:1] in ((), ("error",)) for match in matches)
            if not is_graded:
                raise ServerFailed(f"The response is an error: {quoted(self._text, self._secrets)}")
        if not matches:
            raise TrialError(
                f"The response has nothing at `{path}` (`answer`): {quoted(self._text, self._secrets)}"
            )
        return "".join(as_text(match.obj) for match in matches)

    def _matches(self, path: str) -> "list[JSONPathMatch]":
        import jsonpath

        # The library would parse a string again.
        if not isinstance(self._data, dict | list):
            return []
        try:
            found = jsonpath.finditer(
                path_from("$[*]" if self.is_stream else "$", path), self._data, strict=True
            )
            return [match for match in found if match.obj is not None]
        except jsonpath.JSONPathError as error:
            raise TrialError(f"`{path}` cannot be applied to the response: {error.message}.") from None


def _is_the_users(match: "JSONPathMatch") -> bool:
    """Only a message counts: the response as a whole may have a `role` that means something else."""
    while (parent := match.parent) and parent.parent:
        holder, match = parent.obj, parent
        if _is_users_message(holder):
            return True
    return False


def _is_users_message(value: Any) -> bool:
    return isinstance(value, dict) and (value.get("role") in _USER or value.get("type") in _USER)


def _is_error(data: Any) -> bool:
    if not isinstance(data, dict):
        return False
    names = (data.get(key) for key in ("type", "event", "status"))
    return bool(data.get("error")) or any(_ERROR_NAME.fullmatch(str(name)) for name in names)


def _values(data: Any, asked: Collection[str]) -> Iterator[str]:
    """Without those that repeat the user."""
    for value in data.values() if isinstance(data, dict) else data:
        if isinstance(value, dict | list):
            if not _is_users_message(value):
                yield from _values(value, asked)
        elif value is not None and as_text(value).strip() not in asked:
            yield as_text(value)


def path_to(words: str, body: Body, configured: str | None = None) -> str | None:
    """A JSONPath for `answer` that finds the model's words exactly once."""
    data = body.first("$")
    paths = sorted(_paths(words, data, "$", False), key=len)
    if body.is_stream:
        # A late event has the whole text. One that lists messages is a log, and not the answer.
        latest_first = list(_paths(words, data, "$", True))[::-1]
        paths[:0] = sorted(latest_first, key=lambda path: "[-1]" in path)
    for path in filter(None, [configured, *paths]):
        with suppress(TrialError):
            if body.at(path).strip() == words:
                return path.removeprefix("$.")
    return None


def _paths(words: str, data: Any, path: str, has_pieces: bool) -> Iterator[str]:
    """They name no position but the last: a real model's reply has more messages and more pieces."""
    if isinstance(data, str) and data.strip() == words:
        yield path
    elif isinstance(data, dict):
        for key, value in data.items():
            step = f".{key}" if key.isidentifier() else f"[{json.dumps(key)}]"
            yield from _paths(words, value, path + step, key in ("content", "parts"))
    elif isinstance(data, list):
        for item in data:
            kinds = " && ".join(_kinds(item, "@", words))
            is_last_message = item is data[-1] and not has_pieces
            step = "[-1]" if is_last_message else f"[?{kinds}]" if kinds else "[*]"
            yield from _paths(words, item, path + step, False)


def _kinds(item: Any, path: str, words: str) -> Iterator[str]:
    """The tests that tell this event from events of other kinds."""
    if not isinstance(item, dict):
        return
    for key, value in item.items():
        if key in ("type", "event", "role") and isinstance(value, str) and re.fullmatch(r"[\w.:/-]+", value):
            yield f"{path}.{key} == '{value}'"
        elif key.isidentifier() and isinstance(value, dict) and words in json.dumps(value):
            yield from _kinds(value, f"{path}.{key}", words)
