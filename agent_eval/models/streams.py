"""Builds, from a streamed reply's events, the body that the API would have sent without streaming."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from agent_eval.models import gemini
from agent_eval.models.conversation import Json, objects
from agent_eval.models.faults import json_or_text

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


class StreamedReply:
    """For all four APIs, whose events do not clash."""

    def __init__(self, events: Iterable[Any] = ()) -> None:
        self.ended = False
        """Whether the last event has come."""
        self._body: Json = {}
        self._choices: dict[str, _Choice] = defaultdict(_Choice)
        self._items: list[Json] = []
        self._blocks: dict[int, Json] = {}
        self._candidates: dict[str, Json] = {}
        for data in events:
            self.add(data)

    @property
    def failed(self) -> bool:
        return bool(self._body.get("error"))

    @property
    def is_whole(self) -> bool:
        """Gemini has no last event, and some servers close a Chat Completions stream without `[DONE]`."""
        reasons = [choice.finish_reason for choice in self._choices.values()]
        reasons += [candidate.get("finishReason") for candidate in self._candidates.values()]
        return self.ended or any(reasons) or bool(gemini.block_reason(self._body))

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
                _append(self._blocks.get(index, {}), delta, "text", "partial_json", "thinking", "signature")
            case {"type": "message_delta", "usage": dict(usage)}:
                known = {key: value for key, value in usage.items() if value is not None}
                self._body["usage"] = (self._body.get("usage") or {}) | known
            case {"candidates": _} | {"usageMetadata": _} | {"promptFeedback": _}:
                self._body |= data
                for piece in objects(data.get("candidates")):
                    self._add_candidate(piece)
            case {"choices": _} | {"usage": dict()}:
                self._body |= {
                    key: data[key] for key in ("id", "model", "usage", "service_tier") if data.get(key)
                }
                for choice in objects(data.get("choices")):
                    self._choices[str(choice.get("index") or 0)].add(choice)

    def _add_candidate(self, piece: Json) -> None:
        candidate = self._candidates.setdefault(str(piece.get("index") or 0), {"content": {"parts": []}})
        candidate |= {key: value for key, value in piece.items() if key != "content" and value}
        for content in objects([piece.get("content")]):
            candidate["content"]["parts"] += objects(content.get("parts"))

    def body(self) -> Json:
        if self._candidates:
            return self._body | {"candidates": list(self._candidates.values())}
        if self._choices:
            return self._body | {"choices": [choice.whole() for choice in self._choices.values()]}
        if self._blocks:
            blocks = self._blocks.values()
            content = [block | {"input": block.get("partial_json") or block.get("input")} for block in blocks]
            return self._body | {"content": content}
        return self._body


class _Choice:
    def __init__(self) -> None:
        self.finish_reason: object = None
        self._message: Json = {}
        self._calls: list[Json] = []
        self._at_index: dict[str, Json] = {}

    def add(self, choice: Json) -> None:
        self.finish_reason = choice.get("finish_reason") or self.finish_reason
        for delta in objects([choice.get("delta")]):
            _append(self._message, delta, "content", "refusal", "reasoning_content")
            _append_function(self._message, delta, "function_call")
            for part in objects(delta.get("tool_calls")):
                call = self._call_for(part)
                call |= {key: part[key] for key in ["extra_content"] if key in part}
                _append_function(call, part, "function")
                _append_function(call, part, "custom")

    def _call_for(self, part: Json) -> Json:
        """Some servers give all calls one index or one id, or none at all."""
        index, call_id = str(part.get("index")), part.get("id")
        known = (
            each
            for each in reversed(self._calls)
            if call_id and (each["id"], each["index"]) == (call_id, index)
        )
        call = next(known, self._at_index.get(index))
        if call is None or _starts_another(call, part):
            # A second call of one tool may have given its name in a piece with no arguments.
            named = call and "function" in call and not _function(part).get("name")
            same = {"function": {"name": _function(call).get("name")}} if call and named else {}
            call = {"id": None, "index": index, **same}
            self._calls.append(call)
        call["id"] = call["id"] or call_id
        self._at_index[index] = call
        return call

    def whole(self) -> Json:
        return {"message": self._message | {"tool_calls": self._calls}, "finish_reason": self.finish_reason}


def _function(call: Json) -> Json:
    return next(iter(objects([call.get("function"), call.get("custom")])), {})


def _starts_another(call: Json, part: Json) -> bool:
    so_far, piece = _function(call), _function(part)
    name, written = piece.get("name"), so_far.get("arguments") or so_far.get("input")
    if not so_far.get("name"):
        return False
    if name and part.get("id") and call["id"] not in (None, part["id"]):
        return True
    if name and name != so_far["name"]:
        # A name can also come in pieces, before any argument.
        return bool(written or part.get("id") or part.get("type"))
    # The name may be repeated in every piece, so only arguments after whole ones show a new call.
    more = piece.get("arguments")
    opens = more.lstrip().startswith("{") if isinstance(more, str) else bool(more)
    return opens and isinstance(json_or_text(written) if isinstance(written, str) else written, dict)


def _append_function(target: Json, part: Json, key: str) -> None:
    for piece in objects([part.get(key)]):
        function = target.setdefault(key, {})
        if isinstance(piece.get("arguments"), dict):
            function["arguments"] = piece["arguments"]
        # Some servers repeat the name in every piece.
        _append(
            function, piece, "arguments", "input", *["name"] * (piece.get("name") != function.get("name"))
        )


def _append(target: Json, piece: Json, *keys: str) -> None:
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
