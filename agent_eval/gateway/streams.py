"""Builds, from a streamed reply's events, the body that the API would have sent without streaming."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from agent_eval.gateway.requests import objects
from agent_eval.models.conversation import Json
from agent_eval.models.faults import json_or_text

_EVENT_END = re.compile(rb"\r?\n\r?\n")


def split_events(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Each server-sent event as soon as it is whole. Joined, they are the same bytes."""
    rest = b""
    for chunk in chunks:
        start, searched = 0, max(0, len(rest) - 3)
        rest += chunk
        for end in _EVENT_END.finditer(rest, searched):
            yield rest[start : end.end()]
            start = end.end()
        rest = rest[start:]
    if rest:
        yield rest


def data_in(event: bytes) -> Any:
    lines = (line[5:].strip() for line in event.splitlines() if line.startswith(b"data:"))
    return json_or_text(b"\n".join(lines).decode(errors="replace"))


class StreamedReply:
    """For all three APIs, whose events do not clash."""

    def __init__(self) -> None:
        self.ended = False
        """Whether the last event has come."""
        self._body: Json = {}
        self._choices: dict[str, _Choice] = defaultdict(_Choice)
        self._items: list[Json] = []
        self._blocks: dict[int, Json] = {}

    @property
    def is_whole(self) -> bool:
        """Some servers close a Chat Completions stream without `[DONE]`."""
        return self.ended or any(choice.finished for choice in self._choices.values())

    def add(self, data: Any) -> None:
        match data:
            case "[DONE]" | {"type": "message_stop"}:
                self.ended = True
            case {"type": "error"} | {"error": dict() | str()}:
                self._body["error"], self.ended = data.get("error") or data, True
            case {"type": "response.output_item.done", "item": dict(item)}:
                self._items.append(item)
            case {"type": "response.completed" | "response.incomplete" | "response.failed"}:
                for response in objects([data.get("response")]):
                    self._body, self.ended = (
                        response | {"output": response.get("output") or self._items},
                        True,
                    )
            case {"type": "message_start", "message": dict(message)}:
                self._body = message
            case {"type": "content_block_start", "index": int(index), "content_block": dict(block)}:
                self._blocks[index] = block
            case {"type": "content_block_delta", "index": int(index), "delta": dict(delta)}:
                _append(self._blocks.get(index, {}), delta, "text", "partial_json")
            case {"type": "message_delta", "usage": dict(usage)}:
                known = {key: value for key, value in usage.items() if value is not None}
                self._body["usage"] = (self._body.get("usage") or {}) | known
            case {"choices": _} | {"usage": dict()}:
                self._body |= {key: data[key] for key in ("model", "usage") if data.get(key)}
                for choice in objects(data.get("choices")):
                    self._choices[str(choice.get("index") or 0)].add(choice)

    def body(self) -> Json:
        if self._choices:
            return self._body | {"choices": [choice.whole() for choice in self._choices.values()]}
        if self._blocks:
            blocks = self._blocks.values()
            content = [block | {"input": block.get("partial_json") or block.get("input")} for block in blocks]
            return self._body | {"content": content}
        return self._body


class _Choice:
    def __init__(self) -> None:
        self.finished = False
        self._message: Json = {}
        self._calls: list[Json] = []
        self._at_index: dict[str, Json] = {}

    def add(self, choice: Json) -> None:
        self.finished |= bool(choice.get("finish_reason"))
        for delta in objects([choice.get("delta")]):
            _append(self._message, delta, "content", "refusal")
            _append_function(self._message, delta, "function_call")
            for part in objects(delta.get("tool_calls")):
                call = self._call_for(part)
                _append_function(call, part, "function")
                _append_function(call, part, "custom")

    def _call_for(self, part: Json) -> Json:
        """Some servers give each call the same index, or none, so a new id also starts a new call."""
        index = str(part.get("index"))
        call = self._at_index.get(index)
        if call is None or (part.get("id") and call["id"] not in (None, part["id"])):
            call = self._at_index[index] = {"id": None}
            self._calls.append(call)
        call["id"] = part.get("id") or call["id"]
        return call

    def whole(self) -> Json:
        return {"message": self._message | {"tool_calls": self._calls}}


def _append_function(target: Json, part: Json, key: str) -> None:
    for piece in objects([part.get(key)]):
        function = target.setdefault(key, {})
        # Some servers repeat the name in every piece.
        _append(
            function, piece, "arguments", "input", *["name"] * (piece.get("name") != function.get("name"))
        )


def _append(target: Json, piece: Json, *keys: str) -> None:
    for key in keys:
        if isinstance(text := piece.get(key), str):
            target[key] = f"{target.get(key) or ''}{text}"
