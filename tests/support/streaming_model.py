"""The scripted model of `fake_model`, which also streams its reply in small pieces when it is asked to."""

import json

from tests.support.fake_model import APIS, FakeModel
from tests.support.scripted.server import stream


class StreamingModel(FakeModel):
    def respond(self, request):
        response = super().respond(request)
        if (
            response
            and response.status == 200
            and isinstance(response.body, dict)
            and request.json.get("stream")
        ):
            api = APIS[request.path]
            response = stream(EVENTS[api](response.body, request.json))
            response.body += b"data: [DONE]\n\n" if api == "openai" else b""
        return response


def pieces(text):
    return [text[start : start + 3] for start in range(0, len(text), 3)]


def _chat_events(body, request):
    [choice] = body["choices"]
    deltas = [
        {"role": "assistant"},
        *({"content": text} for text in pieces(choice["message"]["content"] or "")),
    ]
    for index, call in enumerate(choice["message"].get("tool_calls", [])):
        parts = [call | {"function": {"name": call["function"]["name"], "arguments": ""}}]
        parts += [{"function": {"arguments": text}} for text in pieces(call["function"]["arguments"])]
        deltas += [{"tool_calls": [{"index": index, **part}]} for part in parts]
    chunk = {"id": body["id"], "object": "chat.completion.chunk", "created": 0, "model": body["model"]}
    for delta in deltas:
        yield chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    if (request.get("stream_options") or {}).get("include_usage"):
        yield chunk | {"choices": [], "usage": body["usage"]}


def _responses_events(body, request):
    yield {
        "type": "response.created",
        "response": body | {"output": [], "usage": None, "status": "in_progress"},
    }
    for index, item in enumerate(body["output"]):
        yield {"type": "response.output_item.added", "output_index": index, "item": item}
        for number, part in enumerate(item.get("content", [])):
            place = {
                "item_id": item.get("id"),
                "output_index": index,
                "content_index": number,
                "logprobs": [],
            }
            for text in pieces(part.get("text", "")):
                yield {"type": "response.output_text.delta", **place, "delta": text}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{body['status']}", "response": body}


def _messages_events(body, request):
    usage = body["usage"] | {"output_tokens": 1}
    yield {"type": "message_start", "message": body | {"content": [], "stop_reason": None, "usage": usage}}
    for index, block in enumerate(body["content"]):
        start, deltas = block, []
        if block["type"] == "text":
            start, deltas = (
                block | {"text": ""},
                [{"type": "text_delta", "text": t} for t in pieces(block["text"])],
            )
        elif block["type"] == "thinking":
            start = block | {"thinking": "", "signature": ""}
            deltas = [{"type": f"{key}_delta", key: block[key]} for key in ("thinking", "signature")]
        elif block["type"] == "tool_use":
            start, texts = block | {"input": {}}, pieces(json.dumps(block["input"]))
            deltas = [{"type": "input_json_delta", "partial_json": text} for text in texts]
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    usage = {"input_tokens": None, "output_tokens": body["usage"]["output_tokens"]}
    yield {"type": "message_delta", "delta": {"stop_reason": body["stop_reason"]}, "usage": usage}
    yield {"type": "message_stop"}


EVENTS = {"openai": _chat_events, "openai-responses": _responses_events, "anthropic": _messages_events}
