"""Server-sent events, and what the streams of all APIs have in common."""

import json
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, Generic, TypeVar

from agent_eval.models.conversation import Json, objects
from agent_eval.models.faults import json_or_text

Part = TypeVar("Part")

_EVENT_END = re.compile(rb"\r?\n\r?\n")
_PIECES = ("text", "partial_json", "content", "arguments", "input", "delta")
_HOLDERS = ("delta", "choices", "tool_calls", "function", "custom", "candidates", "content", "parts")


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


class StreamedReply(ABC, Generic[Part]):
    """Builds, from a reply's events, the body that the API would have sent without streaming."""

    def __init__(self) -> None:
        self.ended = False
        """Whether the last event has come."""
        self._body: Json = {}
        self._parts: dict[object, Part] = {}
        """What the reply has several of, such as blocks or choices, by their index."""

    @classmethod
    def body_of(cls, events: Iterable[Any]) -> Json:
        stream = cls()
        for data in events:
            stream.add(data)
        return stream.body()

    @property
    def failed(self) -> bool:
        return bool(self._body.get("error"))

    @property
    def is_whole(self) -> bool:
        return self.ended

    def add(self, data: Any) -> None:
        match data:
            case "[DONE]":
                self.ended = True
            case {"type": "error"} | {"error": dict() | str()}:
                self._body["error"], self.ended = data.get("error") or data, True
            case dict():
                self._add(data)

    def body(self) -> Json:
        return self._body

    @abstractmethod
    def _add(self, event: Json) -> None: ...


def append_texts(target: Json, piece: Json, *keys: str) -> None:
    for key in keys:
        if isinstance(text := piece.get(key), str):
            target[key] = f"{target.get(key) or ''}{text}"


def with_data(event: bytes, data: Any) -> str:
    """The event with other data."""
    others = (line.decode() for line in event.splitlines() if line and not line.startswith(b"data:"))
    return "\n".join([*others, f"data: {json.dumps(data)}", "", ""])


def unsplit(content: bytes, wanted: re.Pattern[str]) -> str:
    """The same stream, but with each match whole in one event. A text may arrive in pieces of any size."""
    events = [event.decode(errors="replace").encode() for event in split_events([content])]
    data, changed = list(map(data_in, events)), set[int]()
    texts: dict[tuple[str, ...], list[tuple[int, Json]]] = defaultdict(list)
    for number, each in enumerate(data):
        for place, holder in _pieces(each, ()):
            texts[place].append((number, holder))
    for (*_, key), pieces in texts.items():
        whole = "".join(holder[key] for _, holder in pieces)
        inside = {
            at: found.end()
            for found in wanted.finditer(whole)
            for at in range(found.start() + 1, found.end())
        }
        start = end = 0
        for number, holder in pieces:
            end += len(holder[key])
            if (text := whole[start : (start := inside.get(end, end))]) != holder[key]:
                holder[key] = text
                changed.add(number)
    return "".join(with_data(e, data[n]) if n in changed else e.decode() for n, e in enumerate(events))


def _pieces(data: Any, place: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Json]]:
    """Each object that holds a piece of a text, and a name for that text which ends in its key."""
    for each in objects(data if isinstance(data, list) else [data]):
        own = (*place, *(str(each.get(key)) for key in ("index", "output_index", "content_index", "thought")))
        for key, value in each.items():
            if key in _PIECES and isinstance(value, str):
                yield (*own, key), each
            elif key in _HOLDERS:
                yield from _pieces(value, (*own, key))
