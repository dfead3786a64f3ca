"""OpenAI's Responses API. Nothing is stored on the server: each request carries the whole conversation."""

from collections.abc import Iterator, Sequence
from typing import Any

from agent_eval.models import openai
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

BASE_URL = openai.BASE_URL
headers = openai.headers


def path(base_path: str) -> str:
    return base_path.removesuffix("/chat/completions").removesuffix("/responses") + "/responses"


def request(system: str, turns: Sequence[Turn], tools: Sequence[Tool]) -> Json:
    body: Json = {"input": list(_items(turns)), "store": False}
    if system:
        body["instructions"] = system
    if tools:
        # A strict tool's schema is rewritten so that every argument is required.
        body["tools"] = [{"type": "function", **tool._asdict(), "strict": False} for tool in tools]
        body["include"] = ["reasoning.encrypted_content"]
    return body


def renamed(params: Json) -> Json:
    """Parameters that were written for Chat Completions, under this API's names."""
    result = dict(params)
    for name in ("max_tokens", "max_completion_tokens"):
        if name in result:
            result["max_output_tokens"] = result.pop(name)
    match result.get("response_format"):
        case {"type": "json_schema", "json_schema": dict(schema)}:
            result["response_format"] = {"type": "json_schema", **schema}
    for name, group, key in (
        ("reasoning_effort", "reasoning", "effort"),
        ("verbosity", "text", "verbosity"),
        ("response_format", "text", "format"),
    ):
        if name in result and isinstance(others := result.get(group, {}), dict):
            result[group] = others | {key: result.pop(name)}
    return result


def with_schema(params: Json, schema: Json) -> Json:
    wanted = {"type": "json_schema", "name": "reply", "strict": True, "schema": schema}
    return with_default(params, "text", {"format": wanted})


def reply(body: Any) -> Reply:
    stop: Stop
    match body:
        case {"output": list(items), "status": "completed"}:
            stop, reason = "finished", ""
        case {"output": list(items), "status": "incomplete", "incomplete_details": {"reason": str(reason)}}:
            stop = openai.stop_for(reason, "truncated")
        case _:
            raise Malformed("it has no finished response")
    if not all(isinstance(item, dict) for item in items):
        raise Malformed("an output item is incomplete")
    messages = [item for item in items if item.get("type") == "message"]
    if refusal := _text(messages, "refusal", "refusal"):
        return Reply(refusal, "refused")
    answers = [message for message in messages if message.get("phase") != "commentary"]
    calls: list[ToolRequest] = []
    echo = []
    for item in items:
        if item.get("type") == "function_call":
            calls.append(call := openai.tool_request(item.get("call_id"), item))
            echo.append(item | {"call_id": call.id, **openai.as_function(call)})
        else:
            echo.append(item)
    text = _text(answers, "output_text", "text")
    return Reply(text, stop, tuple(calls), message={"output": echo}, reason=reason)


def tokens(body: Json) -> Tokens | None:
    match body.get("usage"):
        case dict({"output_tokens": int()}) as usage if prompt := token_count(usage, "input_tokens"):
            output = token_count(usage, "output_tokens")
            return openai.with_cache(prompt, output, usage.get("input_tokens_details"))
    return None


def _items(turns: Sequence[Turn]) -> Iterator[Json]:
    for turn in turns:
        if isinstance(turn, Reply):
            yield from turn.message["output"]
        elif isinstance(turn, list):
            yield from (
                {"type": "function_call_output", "call_id": result.id, "output": result.text}
                for result in turn
            )
        else:
            yield {"role": turn.role, "content": turn.content}


def _text(messages: Sequence[Json], kind: str, key: str) -> str:
    texts = []
    for message in messages:
        parts = message.get("content")
        if not isinstance(parts, list) or not all(isinstance(part, dict) for part in parts):
            raise Malformed("a message has no content")
        found = [part.get(key) for part in parts if part.get("type") == kind]
        if not all(isinstance(text, str) for text in found):
            raise Malformed("its content is not text")
        texts.append("".join(found))
    return "\n\n".join(filter(None, texts))
