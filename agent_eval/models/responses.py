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
    Turn,
    objects,
    token_count,
    with_default,
)
from agent_eval.models.reading import own_calls, read_output

BASE_URL = openai.BASE_URL
headers, root = openai.headers, openai.root


def route(model: str) -> str:
    return "responses"


def request(model: str, system: str, turns: Sequence[Turn], tools: Sequence[Tool]) -> Json:
    body: Json = {"model": model, "input": list(_items(turns)), "store": False}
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


def output(body: Json) -> list[Any]:
    if not isinstance(items := body.get("output"), list):
        raise Malformed("it has no output")
    return [
        item | {"role": "assistant"} if item.get("type") == "message" else item for item in objects(items)
    ]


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
    calls, echo = [], []
    for item in items:
        if item.get("type") == "function_call":
            calls.append(call := own_calls(read_output([item]))[0])
            item = item | {"call_id": call.id, **openai.as_function(call)}
        echo.append(item)
    text = _text(answers, "output_text", "text")
    return Reply(text, stop, tuple(calls), message={"output": echo}, reason=reason)


def tokens(body: Json) -> Tokens | None:
    match body.get("usage"):
        case dict({"output_tokens": int()}) as usage if prompt := token_count(usage, "input_tokens"):
            written, items = token_count(usage, "output_tokens"), objects(body.get("output"))
            counted = openai.with_details(prompt, written, usage.get("input_tokens_details"))
            files = sum(item.get("type") == "file_search_call" for item in items)
            return counted._replace(web_searches=sum(map(_is_search, items)), file_searches=files)
    return None


def _is_search(item: Json) -> bool:
    """Opening a page that was found, or looking within it, costs nothing."""
    match item:
        case {"action": {"type": "open_page" | "find_in_page" | "find"}}:
            return False
    return item.get("type") == "web_search_call"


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
