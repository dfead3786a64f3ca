"""OpenAI's Chat Completions, as many other servers speak it too."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from agent_eval.models.conversation import (
    Json,
    Malformed,
    NoOutput,
    Reply,
    Stop,
    Tokens,
    Tool,
    ToolRequest,
    Turn,
    objects,
    token_count,
)
from agent_eval.models.reading import own_calls, read_output

BASE_URL = "https://api.openai.com/v1"

# Gemini adds its own reason, as in "content_filter: SAFETY", and some gateways pass on only that part.
_STOPS: dict[Stop, str] = {
    "invalid": r"function_call_filter|malformed_|unexpected_tool_call|too_many_tool_calls",
    "refused": r"filter|safety|recitation|blocklist|prohibited|spii|model_armor|guardrail|refusal",
    "truncated": r"length|max_tokens",
}
_REASONING = ("reasoning", "reasoning_content", "reasoning_details", "extra_content")


def root(base_path: str) -> str:
    return base_path.removesuffix("/chat/completions").removesuffix("/responses")


def route(model: str) -> str:
    return "chat/completions"


def headers(key: str | None) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"} if key else {}


def request(model: str, system: str, turns: Sequence[Turn], tools: Sequence[Tool]) -> Json:
    opening = [{"role": "system", "content": system}] if system else []
    body: Json = {"model": model, "messages": [*opening, *_messages(turns)]}
    if tools:
        body["tools"] = [{"type": "function", "function": tool._asdict()} for tool in tools]
    return body


def with_schema(params: Json, schema: Json) -> Json:
    named = {"name": "reply", "strict": True, "schema": schema}
    return {"response_format": {"type": "json_schema", "json_schema": named}} | params


def output(body: Json) -> list[Any]:
    if not (choices := objects(body.get("choices"))):
        raise Malformed("it has no message")
    return [message | {"role": "assistant"} for message in objects([each.get("message") for each in choices])]


def reply(body: Any) -> Reply:
    match body:
        case {"choices": [dict(choice), *_]}:
            message, reason = choice.get("message"), str(choice.get("finish_reason"))
        case {"choices": []}:
            raise NoOutput
        case _:
            raise Malformed("it has no message")
    # A gateway may say "stop", and give the provider's reason beside it.
    if stop_for(native := str(choice.get("native_finish_reason"))) != "finished":
        reason = native
    stop = stop_for(reason)
    if stop == "finished" and "error" in f"{reason} {native}".lower():
        raise NoOutput
    if not isinstance(message, dict):
        if stop == "finished":
            raise Malformed("it has no message")
        message = {}
    if message.get("refusal"):
        return Reply(str(message["refusal"]), "refused")
    content, sent = message.get("content"), message.get("tool_calls") or []
    if not isinstance(sent, list) or (reason == "tool_calls" and not sent):
        raise Malformed("its tool calls are missing")
    if reason == "abort" or (content is None and not sent and stop == "finished" and reason != "stop"):
        raise Malformed("it has no finished answer")
    calls = own_calls(read_output([{"role": "assistant", "tool_calls": sent}]))
    echo = {key: message[key] for key in _REASONING if message.get(key)}
    echo |= {"role": "assistant", "content": content, "tool_calls": list(map(_echo, sent, calls))}
    return Reply(_text(content), stop, calls, message=echo, reason=reason)


def stop_for(reason: str, otherwise: Stop = "finished") -> Stop:
    return next((stop for stop, words in _STOPS.items() if re.search(words, reason.lower())), otherwise)


def tokens(body: Json) -> Tokens | None:
    match body.get("usage"):
        case dict({"completion_tokens": int()}) as usage if prompt := token_count(usage, "prompt_tokens"):
            # Some servers count reasoning in the total alone.
            written = max(
                token_count(usage, "completion_tokens"), token_count(usage, "total_tokens") - prompt
            )
            return with_details(prompt, written, usage.get("prompt_tokens_details"))
    return None


def with_details(prompt: int, written: int, details: object) -> Tokens:
    read = min(token_count(details, "cached_tokens"), prompt)
    cache_write = min(token_count(details, "cache_write_tokens"), prompt - read)
    return Tokens(prompt, written, read, cache_write)


def as_function(call: ToolRequest) -> Json:
    """Servers parse earlier calls again, and would reject the request over broken arguments."""
    return {"name": call.name, "arguments": json.dumps(call.args or {}, ensure_ascii=False)}


def _messages(turns: Sequence[Turn]) -> Iterator[Json]:
    for turn in turns:
        if isinstance(turn, Reply):
            yield turn.message if turn.tool_calls else {"role": "assistant", "content": turn.text}
        elif isinstance(turn, list):
            yield from (
                {"role": "tool", "tool_call_id": result.id, "content": result.text} for result in turn
            )
        else:
            yield {"role": turn.role, "content": turn.content}


def _text(content: Any) -> str:
    match content:
        case None | str():
            return content or ""
        case list(parts) if all(isinstance(part, dict) and "type" in part for part in parts):
            return "".join(_text(part.get("text")) for part in parts if part["type"] == "text")
    raise Malformed("its content is not text")


def _echo(sent: Json, call: ToolRequest) -> Json:
    return sent | {"id": call.id, "type": "function", "function": as_function(call)}
