"""OpenAI's Chat Completions, as many other servers speak it too."""

import json
import uuid
from collections.abc import Iterator, Sequence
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
)

BASE_URL = "https://api.openai.com/v1"

_STOPS: dict[str, Stop] = {"length": "truncated", "model_length": "truncated", "content_filter": "refused"}
_REASONING = ("reasoning_content", "reasoning_details")


def path(base_path: str) -> str:
    return base_path.removesuffix("/chat/completions") + "/chat/completions"


def headers(key: str | None) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"} if key else {}


def request(system: str, turns: Sequence[Turn], tools: Sequence[Tool]) -> Json:
    opening = [{"role": "system", "content": system}] if system else []
    body: Json = {"messages": [*opening, *_messages(turns)]}
    if tools:
        body["tools"] = [{"type": "function", "function": tool._asdict()} for tool in tools]
    return body


def reply(body: Any) -> Reply:
    match body:
        case {"choices": [{"message": dict(message)} as choice, *_]}:
            reason = str(choice.get("finish_reason"))
        case {"choices": [{"finish_reason": "content_filter"}, *_]}:
            return Reply("", "refused")
        case _:
            raise Malformed("it has no message")
    if message.get("refusal"):
        return Reply(str(message["refusal"]), "refused")
    stop, content, sent = (
        _STOPS.get(reason, "finished"),
        message.get("content"),
        message.get("tool_calls") or [],
    )
    if not isinstance(sent, list) or (reason == "tool_calls" and not sent):
        raise Malformed("its tool calls are missing")
    if reason in ("error", "abort") or (
        content is None and not sent and stop == "finished" and reason != "stop"
    ):
        raise Malformed("it has no finished answer")
    calls = tuple(map(_tool_request, sent))
    echo = {key: message[key] for key in _REASONING if message.get(key)}
    echo |= {"role": "assistant", "content": content, "tool_calls": list(map(_echo, sent, calls))}
    return Reply(_text(content), stop, calls, message=echo)


def tokens(body: Json) -> Tokens | None:
    match body.get("usage"):
        case dict({"completion_tokens": int()}) as usage if prompt := token_count(usage, "prompt_tokens"):
            # Some servers count reasoning in the total alone.
            output = max(token_count(usage, "completion_tokens"), token_count(usage, "total_tokens") - prompt)
            cache = usage.get("prompt_tokens_details")
            read = min(token_count(cache, "cached_tokens"), prompt)
            return Tokens(prompt, output, read, min(token_count(cache, "cache_write_tokens"), prompt - read))
    return None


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


def _tool_request(call: Any) -> ToolRequest:
    match call:
        case {"function": {"name": str(name)} as function}:
            args = _arguments(function.get("arguments") or {})
            return ToolRequest(str(call.get("id") or f"call_{uuid.uuid4().hex}"), name, args)
    raise Malformed("a tool call has no name")


def _arguments(written: object) -> Json | None:
    try:
        args = json.loads(written, parse_constant=str) if isinstance(written, str) else written
    except (ValueError, RecursionError):
        return None
    return args if isinstance(args, dict) else None


def _echo(sent: Json, call: ToolRequest) -> Json:
    """Servers parse earlier calls again, and would reject the request over broken arguments."""
    function = {"name": call.name, "arguments": json.dumps(call.args or {}, ensure_ascii=False)}
    return sent | {"id": call.id, "type": "function", "function": function}
