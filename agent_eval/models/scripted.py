"""Writes a reply in the wire form of the API that was called, for a stand-in to give in the model's place."""

import json
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import parse_qs

from agent_eval.models import anthropic, gemini, openai, responses
from agent_eval.models.calls import Answer, Call, StandIn
from agent_eval.models.conversation import Json, ToolRequest, objects
from agent_eval.models.prices import NOTHING

# Gemini refuses a later request unless each function call has a signature. This one is documented for
# calls that no model wrote.
_NO_SIGNATURE = "skip_thought_signature_validator"
_JSON, _EVENTS = {"content-type": "application/json"}, {"content-type": "text/event-stream"}


def scripted(call: Call, text: str = "", calls: Sequence[ToolRequest] = ()) -> Answer:
    """A finished reply that costs nothing. A tool that takes free text gets its argument `input`.

    Its ids depend only on the request and on `calls`, so that later requests repeat."""
    name = calls[0].id if calls else f"scripted{len(call.request.messages)}"
    write = {anthropic: _message, openai: _completion, responses: _response, gemini: _candidate}
    body = next(each for api, each in write.items() if api is call.route.api)(call, name, text, calls)
    answer = as_answer(call, body)
    answer.usage, answer.is_scripted = NOTHING, True
    return answer


def without_a_model(stand_in: StandIn | None = None, text: str = "ok") -> StandIn:
    """Whatever `stand_in` would ask the real model gets `text`. No call leaves, so no key is needed."""

    def answer(call: Call) -> Answer:
        if call.route.api:
            return scripted(call, text)
        body = {"error": {"type": "not_found_error", "message": "A scripted model does not have this call."}}
        return Answer(call.route, 404, _JSON, json.dumps(body).encode(), NOTHING, is_scripted=True)

    return lambda call, send: stand_in(call, answer) if stand_in else answer(call)


def as_answer(call: Call, body: Json) -> Answer:
    """`body` is a whole reply. It is streamed if the call asks for that."""
    api, events = call.route.api, list[Any]()
    if api is gemini and call.path.endswith(":streamGenerateContent"):
        if parse_qs(call.query).get("alt") != ["sse"]:
            return Answer(call.route, 200, _JSON, json.dumps([body]).encode())
        events = [body]
    elif call.request.settings.get("stream"):
        write = _message_events if api is anthropic else _chunks if api is openai else _response_events
        events = list(write(body))
    if not events:
        return Answer(call.route, 200, _JSON, json.dumps(body).encode())
    if api is responses:
        events = [event | {"sequence_number": number} for number, event in enumerate(events)]
    frames = [
        (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
        for event in events
    ]
    return Answer(call.route, 200, _EVENTS, "".join(frames).encode() + b"data: [DONE]\n\n" * (api is openai))


def _message(call: Call, name: str, text: str, calls: Sequence[ToolRequest]) -> Json:
    blocks: list[Json] = [{"type": "text", "text": text}] if text else []
    blocks += [{"type": "tool_use", "id": each.id, "name": each.name, "input": each.args} for each in calls]
    return {
        "id": f"msg_{name}",
        "type": "message",
        "role": "assistant",
        "model": call.request.model,
        "content": blocks,
        "stop_reason": "tool_use" if calls else "end_turn",
        "stop_sequence": None,
        "usage": {"input_tokens": 0, "output_tokens": 0},
    }


def _message_events(body: Json) -> Iterator[Json]:
    yield {"type": "message_start", "message": body | {"content": [], "stop_reason": None}}
    for index, block in enumerate(body["content"]):
        deltas = [
            {"type": f"{key}_delta", key: block[key]}
            for key in ("text", "thinking", "signature")
            if key in block
        ]
        start = block | {key: "" for key in ("text", "thinking", "signature") if key in block}
        if "input" in block:
            deltas.append({"type": "input_json_delta", "partial_json": json.dumps(block["input"])})
            start["input"] = {}
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    end = {"stop_reason": body.get("stop_reason"), "stop_sequence": None}
    yield {"type": "message_delta", "delta": end, "usage": body.get("usage") or {"output_tokens": 0}}
    yield {"type": "message_stop"}


def _completion(call: Call, name: str, text: str, calls: Sequence[ToolRequest]) -> Json:
    message: Json = {"role": "assistant", "content": text or (None if calls else "")}
    signed = {"extra_content": {"google": {"thought_signature": _NO_SIGNATURE}}}
    if calls:
        message["tool_calls"] = [
            {"id": each.id, "type": "function", "function": openai.as_function(each)}
            | (signed if "gemini" in call.request.model else {})
            for each in calls
        ]
    return {
        "id": f"chatcmpl-{name}",
        "object": "chat.completion",
        "created": 0,
        "model": call.request.model,
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}],
        "usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0},
    }


def _chunks(body: Json) -> Iterator[Json]:
    head = {"id": body.get("id", ""), "object": "chat.completion.chunk", "created": body.get("created", 0)}
    head["model"] = body.get("model", "")
    for index, choice in enumerate(body["choices"]):
        delta = choice["message"] | {"role": "assistant"}
        if calls := objects(delta.pop("tool_calls", None)):
            delta["tool_calls"] = [each | {"index": number} for number, each in enumerate(calls)]
        yield head | {"choices": [{"index": index, "delta": delta, "finish_reason": None}]}
        yield head | {
            "choices": [{"index": index, "delta": {}, "finish_reason": choice.get("finish_reason")}]
        }
    if body.get("usage"):
        yield head | {"choices": [], "usage": body["usage"]}


def _response(call: Call, name: str, text: str, calls: Sequence[ToolRequest]) -> Json:
    content = [{"type": "output_text", "text": text, "annotations": [], "logprobs": []}]
    message = {"type": "message", "id": f"msg_{name}", "role": "assistant", "content": content}
    added = (each.get("tools") for each in objects(call.body.get("input")))
    offered = dict(_declared([call.body.get("tools"), *added]))
    items = [message] * bool(text or not calls) + [_call_item(each, offered) for each in calls]
    return {
        "id": f"resp_{name}",
        "object": "response",
        "created_at": 0,
        "status": "completed",
        "model": call.request.model,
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


def _response_events(body: Json) -> Iterator[Json]:
    begun: Json = body | {"status": "in_progress", "output": [], "usage": None}
    yield from ({"type": f"response.{kind}", "response": begun} for kind in ("created", "in_progress"))
    for index, item in enumerate(body["output"]):
        place = {"output_index": index, "item_id": item.get("id")}
        key = {"function_call": "arguments", "custom_tool_call": "input"}.get(item["type"])
        parts = objects(item.get("content")) if item["type"] == "message" else []
        start = item | ({key: ""} if key else {}) | ({"content": []} if parts else {})
        yield {"type": "response.output_item.added", "output_index": index, "item": start}
        if key:
            kind = f"response.{item['type']}_{key}"
            yield {"type": f"{kind}.delta", **place, "delta": item[key]}
            yield {"type": f"{kind}.done", **place, "name": item["name"], key: item[key]}
        for number, part in enumerate(parts):
            at, text = place | {"content_index": number}, part.get("text", "")
            yield {"type": "response.content_part.added", **at, "part": part | {"text": ""}}
            yield {"type": "response.output_text.delta", **at, "delta": text, "logprobs": []}
            yield {"type": "response.output_text.done", **at, "text": text, "logprobs": []}
            yield {"type": "response.content_part.done", **at, "part": part}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{body.get('status', 'completed')}", "response": body}


def _candidate(call: Call, name: str, text: str, calls: Sequence[ToolRequest]) -> Json:
    parts: list[Json] = [{"text": text}] if text or not calls else []
    parts += [
        {
            "functionCall": {"id": each.id, "name": each.name, "args": each.args},
            "thoughtSignature": _NO_SIGNATURE,
        }
        for each in calls
    ]
    return {
        "candidates": [{"index": 0, "content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
        "usageMetadata": dict.fromkeys(("promptTokenCount", "candidatesTokenCount", "totalTokenCount"), 0),
        "modelVersion": call.request.model,
        "responseId": name,
    }
