"""Anthropic's Messages API."""

from collections.abc import Sequence
from typing import Any

from agent_eval.models.conversation import (
    Json,
    Malformed,
    Reply,
    Stop,
    Tokens,
    Tool,
    ToolRequest,
    Turn,
    token_count,
    with_default,
)

BASE_URL = "https://api.anthropic.com"
# The API demands a cap. `params` can set another.
MAX_TOKENS = 8192

_STOPS: dict[str, Stop] = {
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "refusal": "refused",
}


def path(base_path: str) -> str:
    return base_path.removesuffix("/v1/messages").removesuffix("/v1") + "/v1/messages"


def headers(key: str | None) -> dict[str, str]:
    return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})


def request(system: str, turns: Sequence[Turn], tools: Sequence[Tool]) -> Json:
    body: Json = {"max_tokens": MAX_TOKENS, "messages": [_message(turn) for turn in turns]}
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


def reply(body: Any) -> Reply:
    match body:
        case {"content": list(blocks), "stop_reason": str(reason)} if reason != "pause_turn":
            texts, calls = _read(blocks)
        case _:
            raise Malformed("it has no finished message")
    if reason == "schema_enforcement_failed":
        # The API says to discard it, and not to run its tool calls.
        return Reply("", "invalid", reason=reason)
    if reason == "tool_use" and not calls:
        raise Malformed("its tool calls are missing")
    # The API can send an empty text block, but does not take one back.
    kept = [block for block in blocks if block["type"] != "text" or block["text"].strip()]
    message = {"role": "assistant", "content": kept}
    return Reply("".join(texts), _STOPS.get(reason, "finished"), tuple(calls), message=message, reason=reason)


def tokens(body: Json) -> Tokens | None:
    match body.get("usage"):
        case {"input_tokens": int(), "output_tokens": int()} as usage:
            read, written = (
                token_count(usage, "cache_read_input_tokens"),
                token_count(usage, "cache_creation_input_tokens"),
            )
            if total := token_count(usage, "input_tokens") + read + written:
                return Tokens(total, token_count(usage, "output_tokens"), read, written)
    return None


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


def _read(blocks: list[Any]) -> tuple[list[str], list[ToolRequest]]:
    texts, calls = [], []
    for block in blocks:
        match block:
            case {"type": "text", "text": str(text)}:
                texts.append(text)
            case {"type": "tool_use", "id": str(call_id), "name": str(name), "input": args}:
                calls.append(ToolRequest(call_id, name, args if isinstance(args, dict) else None))
            case {"type": str(kind)} if kind not in ("text", "tool_use"):
                pass
            case _:
                raise Malformed("a content block is incomplete")
    return texts, calls
