"""Anthropic's Messages API."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from agent_eval.models.conversation import (
    Json,
    Malformed,
    Reply,
    Stop,
    Text,
    Tokens,
    Tool,
    ToolRequest,
    ToolResult,
    Turn,
    first_object,
    messages_for,
    objects,
    token_count,
    with_default,
)
from agent_eval.models.faults import json_or_text
from agent_eval.models.reading import own_calls, read_output
from agent_eval.models.streams import StreamedReply, append_texts

BASE_URL = "https://api.anthropic.com"
# The API demands a cap, and thinking counts toward it. `params` can set another.
MAX_TOKENS, MAX_TOKENS_OF_OLD_MODELS = 32_000, 8192

_CACHING = {"cache_control": {"type": "ephemeral"}}
# No model caches fewer than 512 tokens.
_CHARACTERS_TO_CACHE = 1500
_STOPS: dict[str, Stop] = {
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "refusal": "refused",
}
_IN_PIECES, _OF_COMPACTION = ("text", "thinking", "signature"), ("content", "encrypted_content")


def root(base_path: str) -> str:
    return base_path.removesuffix("/v1/messages").removesuffix("/v1") + "/v1"


def route(model: str) -> str:
    return "messages"


def headers(key: str | None) -> dict[str, str]:
    return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})


def request(model: str, system: str, turns: Sequence[Turn], tools: Sequence[Tool]) -> Json:
    body: Json = {"model": model, "max_tokens": MAX_TOKENS, "messages": messages_for(turns, returned)}
    if system:
        body["system"] = system
    if tools:
        body["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in tools
        ]
    return body


def caching(system: str) -> Json:
    """The API caches only up to a mark. One ends the request, and one the prompt that all cases share."""
    if len(system) < _CHARACTERS_TO_CACHE:
        return _CACHING
    return _CACHING | {"system": [{"type": "text", "text": system} | _CACHING]}


def with_schema(params: Json, schema: Json) -> Json:
    return with_default(params, "output_config", {"format": {"type": "json_schema", "schema": schema}})


def output(body: Json) -> list[Any]:
    if not isinstance(blocks := body.get("content"), list):
        raise Malformed("it has no message")
    return blocks


def reply(body: Any) -> Reply:
    match body:
        case {"content": list(blocks), "stop_reason": str(reason)} if reason != "pause_turn":
            found = read_output(blocks)
        case _:
            raise Malformed("it has no finished message")
    if not all(map(_is_whole, blocks)):
        raise Malformed("a content block is incomplete")
    text, calls = "".join(item.text for item in found if isinstance(item, Text)), own_calls(found)
    if reason == "schema_enforcement_failed":
        # The API says to discard it, and not to run its tool calls.
        return Reply("", "invalid", reason=reason)
    if reason == "tool_use" and not calls:
        raise Malformed("its tool calls are missing")
    return Reply(text, _STOPS.get(reason, "finished"), calls, said(body), reason)


def _is_whole(block: Any) -> bool:
    match block:
        case {"type": "text", "text": str()} | {"type": "tool_use", "id": str(), "input": _}:
            return True
        case {"type": str(kind)}:
            return kind not in ("text", "tool_use")
    return False


def tokens(body: Json) -> Tokens | None:
    usage = body.get("usage")
    if not isinstance(usage, dict) or not isinstance(usage.get("output_tokens"), int):
        return None
    # The totals leave out what compaction used.
    parts = [usage, *(each for each in objects(usage.get("iterations")) if each.get("type") == "compaction")]
    fresh, written, cache_read, cache_write = (
        sum(token_count(part, f"{kind}_tokens") for part in parts)
        for kind in ("input", "output", "cache_read_input", "cache_creation_input")
    )
    if not (total := fresh + cache_read + cache_write):
        return None
    for_an_hour = min(cache_write, token_count(usage.get("cache_creation"), "ephemeral_1h_input_tokens"))
    searches = token_count(usage.get("server_tool_use"), "web_search_requests")
    return Tokens(total, written, cache_read, cache_write, for_an_hour, searches)


class Stream(StreamedReply[Json]):
    def __init__(self) -> None:
        super().__init__()
        self._blocks: list[Json] = []

    def _add(self, event: Json) -> None:
        index = str(event.get("index"))
        match event:
            case {"type": "content_block_delta", "delta": dict(delta)}:
                append_texts(self._parts.get(index, {}), delta, *_IN_PIECES, "partial_json", *_OF_COMPACTION)
            case {"type": "content_block_start", "content_block": dict(block)}:
                # Some servers give all blocks one index, or none. A delta is then for the newest.
                self._parts[index] = block
                self._blocks.append(block)
            case {"type": "message_start", "message": dict(message)}:
                self._body = message
                self._blocks += objects(message.get("content"))
            case {"type": "message_delta"}:
                self._body |= _known(event.get("delta"))
                self._body["usage"] = _known(self._body.get("usage")) | _known(event.get("usage"))
            case {"type": "message_stop"}:
                self.ended = True

    def body(self) -> Json:
        for block in self._blocks:
            # A call's arguments stay text, as they may not be JSON.
            if written := block.pop("partial_json", None):
                block["input"] = written
        return self._body | ({"content": self._blocks} if self._blocks else {})


def _known(fields: Any) -> Json:
    return {key: value for key, value in first_object(fields).items() if value is not None}


def said(body: Json) -> list[Json]:
    blocks = []
    for block in objects(body["content"]):
        if "input" in block:
            args = json_or_text(block["input"]) if isinstance(block["input"], str) else block["input"]
            block = block | {"input": first_object(args)}
        # The API can send an empty text block, but does not take one back.
        if block.get("type") != "text" or str(block.get("text")).strip():
            blocks.append(block)
    return [{"role": "assistant", "content": blocks}]


def returned(reply: list[Json], results: Sequence[ToolResult]) -> list[Json]:
    blocks = [
        {"type": "tool_result", "tool_use_id": each.id, "content": each.text, "is_error": each.is_error}
        for each in results
    ]
    return [{"role": "user", "content": blocks}]


def keeping(body: Json, is_kept: Callable[[Json], bool]) -> Json:
    return body | {"content": list(filter(is_kept, said(body)[0]["content"])), "stop_reason": "tool_use"}


def reply_body(asked: Json, name: str, text: str, calls: Sequence[ToolRequest]) -> Json:
    blocks: list[Json] = [{"type": "text", "text": text}] if text else []
    blocks += [{"type": "tool_use", "id": each.id, "name": each.name, "input": each.args} for each in calls]
    return {
        "id": f"msg_{name}",
        "type": "message",
        "role": "assistant",
        "model": asked["model"],
        "content": blocks,
        "stop_reason": "tool_use" if calls else "end_turn",
        "stop_sequence": None,
        "usage": {"input_tokens": 0, "output_tokens": 0},
    }


def events(body: Json) -> Iterator[Json]:
    yield {"type": "message_start", "message": body | {"content": [], "stop_reason": None}}
    for index, block in enumerate(body["content"]):
        deltas = [{"type": f"{key}_delta", key: block[key]} for key in _IN_PIECES if key in block]
        start = block | {key: "" for key in _IN_PIECES if key in block}
        if "input" in block:
            deltas.append({"type": "input_json_delta", "partial_json": json.dumps(block["input"])})
            start["input"] = {}
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    end = {"stop_reason": body.get("stop_reason"), "stop_sequence": None}
    yield {"type": "message_delta", "delta": end, "usage": body.get("usage") or {"output_tokens": 0}}
    yield {"type": "message_stop"}
