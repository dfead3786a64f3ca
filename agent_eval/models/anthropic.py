"""Anthropic's Messages API."""

from collections.abc import Sequence
from typing import Any

from agent_eval.models.conversation import (
    Json,
    Malformed,
    Reply,
    Stop,
    Text,
    Tokens,
    Tool,
    Turn,
    objects,
    token_count,
    with_default,
)
from agent_eval.models.reading import own_calls, read_output

BASE_URL = "https://api.anthropic.com"
# The API demands a cap, and thinking counts toward it. `params` can set another.
MAX_TOKENS, MAX_TOKENS_OF_OLD_MODELS = 32_000, 8192
CACHING = {"cache_control": {"type": "ephemeral"}}
"""The API caches nothing unless it is asked to."""

_STOPS: dict[str, Stop] = {
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "refusal": "refused",
}


def root(base_path: str) -> str:
    return base_path.removesuffix("/v1/messages").removesuffix("/v1") + "/v1"


def route(model: str) -> str:
    return "messages"


def headers(key: str | None) -> dict[str, str]:
    return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})


def request(model: str, system: str, turns: Sequence[Turn], tools: Sequence[Tool]) -> Json:
    body: Json = {"model": model, "max_tokens": MAX_TOKENS, "messages": [_message(turn) for turn in turns]}
    if system:
        body["system"] = system
    if tools:
        body["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in tools
        ]
    return body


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
    # The API can send an empty text block, but does not take one back.
    kept = [block for block in blocks if block["type"] != "text" or block["text"].strip()]
    message = {"role": "assistant", "content": kept}
    return Reply(text, _STOPS.get(reason, "finished"), calls, message, reason)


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


def _message(turn: Turn) -> Json:
    if isinstance(turn, Reply):
        return turn.message
    if isinstance(turn, list):
        blocks = [
            {
                "type": "tool_result",
                "tool_use_id": result.id,
                "content": result.text,
                "is_error": result.is_error,
            }
            for result in turn
        ]
        return {"role": "user", "content": blocks}
    return {"role": turn.role, "content": turn.content}


def _is_whole(block: Any) -> bool:
    match block:
        case {"type": "text", "text": str()} | {"type": "tool_use", "id": str(), "input": _}:
            return True
        case {"type": str(kind)}:
            return kind not in ("text", "tool_use")
    return False
