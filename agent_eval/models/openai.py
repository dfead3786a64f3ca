"""OpenAI's Chat Completions, as many other servers speak it too."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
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
    ToolResult,
    Turn,
    first_object,
    messages_for,
    objects,
    token_count,
)
from agent_eval.models.faults import json_or_text
from agent_eval.models.reading import own_calls, read_output
from agent_eval.models.streams import StreamedReply, append_texts

BASE_URL = "https://api.openai.com/v1"
NO_SIGNATURE = "skip_thought_signature_validator"
"""Gemini, in either API, refuses a later request unless each function call has a signature. This one is
documented for calls that no model wrote."""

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
    body: Json = {"model": model, "messages": [*opening, *messages_for(turns, returned)]}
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
    return Reply(_text(content), stop, calls, [echo] if calls else [], reason)


def _text(content: Any) -> str:
    match content:
        case None | str():
            return content or ""
        case list(parts) if all(isinstance(part, dict) and "type" in part for part in parts):
            return "".join(_text(part.get("text")) for part in parts if part["type"] == "text")
    raise Malformed("its content is not text")


def _echo(sent: Json, call: ToolRequest) -> Json:
    return sent | {"id": call.id, "type": "function", "function": as_function(call)}


def as_function(call: ToolRequest) -> Json:
    """Servers parse earlier calls again, and would reject the request over broken arguments."""
    return {"name": call.name, "arguments": json.dumps(call.args or {}, ensure_ascii=False)}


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


class Stream(StreamedReply["_Choice"]):
    @property
    def is_whole(self) -> bool:
        """Some servers close the stream without `[DONE]`."""
        return self.ended or any(choice.finish_reason for choice in self._parts.values())

    def _add(self, event: Json) -> None:
        self._body |= {key: event[key] for key in ("id", "model", "usage", "service_tier") if event.get(key)}
        for choice in objects(event.get("choices")):
            if (index := str(choice.get("index") or 0)) not in self._parts:
                self._parts[index] = _Choice()
            self._parts[index].add(choice)

    def body(self) -> Json:
        return self._body | {"choices": [choice.whole() for choice in self._parts.values()]}


class _Choice:
    def __init__(self) -> None:
        self.finish_reason: object = None
        self._message: Json = {}
        self._calls: list[Json] = []
        self._at_index: dict[str, Json] = {}

    def add(self, choice: Json) -> None:
        self.finish_reason = choice.get("finish_reason") or self.finish_reason
        delta = first_object(choice.get("delta"))
        append_texts(self._message, delta, "content", "refusal", "reasoning_content")
        _append_function(self._message, delta, "function_call")
        for part in objects(delta.get("tool_calls")):
            call = self._call_for(part)
            if "extra_content" in part:
                call["extra_content"] = part["extra_content"]
            _append_function(call, part, "function")
            _append_function(call, part, "custom")

    def _call_for(self, part: Json) -> Json:
        """Some servers give all calls one index or one id, or none at all."""
        index, call_id = str(part.get("index")), part.get("id")
        known = (
            each
            for each in reversed(self._calls)
            if call_id and (each["id"], each["index"]) == (call_id, index)
        )
        call = next(known, self._at_index.get(index))
        if call is None or _starts_another(call, part):
            # A second call of one tool may have given its name in a piece with no arguments.
            named = call and "function" in call and not _function(part).get("name")
            same = {"function": {"name": _function(call).get("name")}} if call and named else {}
            call = {"id": None, "index": index, **same}
            self._calls.append(call)
        call["id"] = call["id"] or call_id
        self._at_index[index] = call
        return call

    def whole(self) -> Json:
        return {"message": self._message | {"tool_calls": self._calls}, "finish_reason": self.finish_reason}


def _function(call: Json) -> Json:
    return first_object(call.get("function"), call.get("custom"))


def _starts_another(call: Json, part: Json) -> bool:
    so_far, piece = _function(call), _function(part)
    name, written = piece.get("name"), so_far.get("arguments") or so_far.get("input")
    if not so_far.get("name"):
        return False
    if name and part.get("id") and call["id"] not in (None, part["id"]):
        return True
    if name and name != so_far["name"]:
        # A name can also come in pieces, before any argument.
        return bool(written or part.get("id") or part.get("type"))
    # The name may be repeated in every piece, so only arguments after whole ones show a new call.
    more = piece.get("arguments")
    opens = more.lstrip().startswith("{") if isinstance(more, str) else bool(more)
    return opens and isinstance(json_or_text(written) if isinstance(written, str) else written, dict)


def _append_function(target: Json, part: Json, key: str) -> None:
    if not isinstance(piece := part.get(key), dict):
        return
    function = target.setdefault(key, {})
    if isinstance(piece.get("arguments"), dict):
        function["arguments"] = piece["arguments"]
    append_texts(function, piece, "arguments", "input")
    # Some servers repeat the name in every piece.
    if piece.get("name") != function.get("name"):
        append_texts(function, piece, "name")


def said(body: Json) -> list[Json]:
    message = {key: value for key, value in body["choices"][0]["message"].items() if value}
    if "tool_calls" in message:
        message["tool_calls"] = [_tool_call(*each) for each in enumerate(objects(message["tool_calls"]))]
    return [{"content": None} | message | {"role": "assistant"}]


def _tool_call(index: int, call: Json) -> Json:
    kept = {key: value for key, value in call.items() if key != "index"}
    kind = "custom" if "custom" in call else "function"
    return kept | {"id": call.get("id") or f"call{index:05}", "type": kind}


def returned(reply: list[Json], results: Sequence[ToolResult]) -> list[Json]:
    if any("function_call" in message for message in reply):
        return [{"role": "function", "name": each.name, "content": each.text} for each in results]
    return [{"role": "tool", "tool_call_id": each.id, "content": each.text} for each in results]


def keeping(body: Json, is_kept: Callable[[Json], bool]) -> Json:
    [message] = said(body)
    calls = [call for call in message["tool_calls"] if is_kept({"role": "assistant", "tool_calls": [call]})]
    return body | {"choices": [body["choices"][0] | {"index": 0, "message": message | {"tool_calls": calls}}]}


def reply_body(asked: Json, name: str, text: str, calls: Sequence[ToolRequest]) -> Json:
    message: Json = {"role": "assistant", "content": text or (None if calls else "")}
    signed = {"extra_content": {"google": {"thought_signature": NO_SIGNATURE}}}
    if calls:
        message["tool_calls"] = [
            {"id": each.id, "type": "function", "function": as_function(each)}
            | (signed if "gemini" in asked["model"] else {})
            for each in calls
        ]
    return {
        "id": f"chatcmpl-{name}",
        "object": "chat.completion",
        "created": 0,
        "model": asked["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}],
        "usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0},
    }


def events(body: Json) -> Iterator[Json | str]:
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
    yield "[DONE]"
