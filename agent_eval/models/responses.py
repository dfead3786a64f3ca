"""OpenAI's Responses API. Nothing is stored on the server: each request carries the whole conversation."""

from collections.abc import Callable, Iterator, Sequence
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
    ToolResult,
    Turn,
    messages_for,
    objects,
    token_count,
    with_default,
)
from agent_eval.models.reading import own_calls, read_output
from agent_eval.models.streams import StreamedReply

BASE_URL = openai.BASE_URL
headers, root = openai.headers, openai.root

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


def route(model: str) -> str:
    return "responses"


def request(model: str, system: str, turns: Sequence[Turn], tools: Sequence[Tool]) -> Json:
    body: Json = {"model": model, "input": messages_for(turns, returned), "store": False}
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


said = output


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
    return Reply(text, stop, tuple(calls), echo, reason)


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


def tokens(body: Json) -> Tokens | None:
    match body.get("usage"):
        case dict({"output_tokens": int()}) as usage if prompt := token_count(usage, "input_tokens"):
            written, items = token_count(usage, "output_tokens"), objects(body.get("output"))
            counted = openai.with_details(prompt, written, usage.get("input_tokens_details"))
            kinds = [item.get("type") for item in items]
            return counted._replace(
                web_searches=sum(map(_is_search, items)),
                file_searches=kinds.count("file_search_call"),
                images=kinds.count("image_generation_call"),
            )
    return None


def _is_search(item: Json) -> bool:
    """Opening a page that was found, or looking within it, costs nothing."""
    match item:
        case {"action": {"type": "open_page" | "find_in_page" | "find"}}:
            return False
    return item.get("type") == "web_search_call"


class Stream(StreamedReply[Json]):
    def _add(self, event: Json) -> None:
        match event:
            case {"type": "response.output_item.done", "item": dict(item)}:
                self._parts[len(self._parts)] = item
            case {"type": kind, "response": dict(response)} if kind in _LAST_EVENTS:
                # The agent may act on each item as it comes, and some servers do not repeat them all here.
                items = max(objects(response.get("output")), list(self._parts.values()), key=len)
                self._body = response | {"output": items}
                self.ended = True


def returned(reply: list[Json], results: Sequence[ToolResult]) -> list[Json]:
    custom = [item.get("call_id") for item in reply if item.get("type") == "custom_tool_call"]
    return [
        {
            "type": "custom_tool_call_output" if each.id in custom else "function_call_output",
            "call_id": each.id,
            "output": each.text,
        }
        for each in results
    ]


def keeping(body: Json, is_kept: Callable[[Json], bool]) -> Json:
    return body | {"output": list(filter(is_kept, said(body)))}


def reply_body(asked: Json, name: str, text: str, calls: Sequence[ToolRequest]) -> Json:
    content = [{"type": "output_text", "text": text, "annotations": [], "logprobs": []}]
    message = {"type": "message", "id": f"msg_{name}", "role": "assistant", "content": content}
    added = (each.get("tools") for each in objects(asked.get("input")))
    offered = dict(_declared([asked.get("tools"), *added]))
    items = [message] * bool(text or not calls) + [_call_item(each, offered) for each in calls]
    return {
        "id": f"resp_{name}",
        "object": "response",
        "created_at": 0,
        "status": "completed",
        "model": asked["model"],
        "output": [item | {"status": "completed"} for item in items],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            **dict.fromkeys(("input_tokens", "output_tokens", "total_tokens"), 0),
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        },
    }


def _declared(groups: list[Any], namespace: str = "") -> Iterator[tuple[str, Json]]:
    """Each tool's name, and the fields by which a call names it."""
    for tool in (tool for group in groups for tool in objects(group)):
        if tool.get("type") == "namespace":
            yield from _declared([tool.get("tools")], str(tool.get("name")))
        else:
            kind = "custom_tool_call" if tool.get("type") == "custom" else "function_call"
            yield str(tool.get("name")), {"type": kind} | ({"namespace": namespace} if namespace else {})


def _call_item(call: ToolRequest, offered: dict[str, Json]) -> Json:
    item = offered.get(call.name, {"type": "function_call"}) | {"call_id": call.id, "name": call.name}
    if item["type"] == "custom_tool_call":
        return item | {"id": f"ctc_{call.id}", "input": str((call.args or {}).get("input", ""))}
    return item | {"id": f"fc_{call.id}", **openai.as_function(call)}


def events(body: Json) -> Iterator[Json]:
    return (event | {"sequence_number": number} for number, event in enumerate(_events(body)))


def _events(body: Json) -> Iterator[Json]:
    begun: Json = body | {"status": "in_progress", "output": [], "usage": None}
    yield from ({"type": f"response.{kind}", "response": begun} for kind in ("created", "in_progress"))
    for index, item in enumerate(body["output"]):
        place = {"output_index": index, "item_id": item.get("id")}
        kind = str(item.get("type"))
        key = {"function_call": "arguments", "custom_tool_call": "input"}.get(kind)
        parts = objects(item.get("content")) if kind == "message" else []
        start = item | ({key: ""} if key else {}) | ({"content": []} if parts else {})
        yield {"type": "response.output_item.added", "output_index": index, "item": start}
        if key:
            written = item.get(key, "")
            yield {"type": f"response.{kind}_{key}.delta", **place, "delta": written}
            yield {"type": f"response.{kind}_{key}.done", **place, "name": item.get("name"), key: written}
        for number, part in enumerate(parts):
            at, text = place | {"content_index": number}, part.get("text", "")
            yield {"type": "response.content_part.added", **at, "part": part | {"text": ""}}
            yield {"type": "response.output_text.delta", **at, "delta": text, "logprobs": []}
            yield {"type": "response.output_text.done", **at, "text": text, "logprobs": []}
            yield {"type": "response.content_part.done", **at, "part": part}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{body.get('status', 'completed')}", "response": body}
