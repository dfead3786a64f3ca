"""Edits a conversation in an API's wire form, where the agent and the model are to see different ones."""

from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from typing import Any

from agent_eval.models import anthropic, gemini, openai, responses
from agent_eval.models.calls import Answer, Call
from agent_eval.models.conversation import Json, ModelApi, Other, Text, ToolRequest, ToolResult, objects
from agent_eval.models.faults import json_or_text
from agent_eval.models.reading import MESSAGES, REASONING, items, own_calls


def messages_in(body: Json) -> list[Any]:
    found = body.get(_key(body), [])
    return list(found) if isinstance(found, list) else [{"role": "user", "content": found}]


def with_messages(call: Call, body: Json, messages: list[Any]) -> Call:
    return call.with_body(body | {_key(body): messages})


def _key(body: Json) -> str:
    return next((key for key in MESSAGES if key in body), "input")


def calls_in(part: Any) -> tuple[ToolRequest, ...]:
    return own_calls(list(items(part, "assistant")))


def said(answer: Answer) -> list[Json]:
    """A reply as a later request holds it, with the model's reasoning and its signatures."""
    api, body = answer.route.api, answer.fields
    if api is anthropic:
        blocks = [_block(block) for block in objects(body["content"]) if block.get("text") != ""]
        return [{"role": "assistant", "content": blocks}]
    if api is gemini:
        return [body["candidates"][0]["content"] | {"role": "model"}]
    if api is responses:
        return objects(body["output"])
    message = {key: value for key, value in body["choices"][0]["message"].items() if value}
    if "tool_calls" in message:
        message["tool_calls"] = [_tool_call(*each) for each in enumerate(objects(message["tool_calls"]))]
    return [{"content": None} | message | {"role": "assistant"}]


def _block(block: Json) -> Json:
    """A stream leaves a call's arguments as text."""
    whole = {key: value for key, value in block.items() if key not in ("input", "partial_json")}
    args = json_or_text(args) if isinstance(args := block.get("input"), str) else args
    return whole if args is None else whole | {"input": args if isinstance(args, dict) else {}}


def _tool_call(index: int, call: Json) -> Json:
    kept = {key: value for key, value in call.items() if key != "index"}
    return kept | {
        "id": call.get("id") or f"call{index:05}",
        "type": "custom" if "custom" in call else "function",
    }


def without_calls(answer: Answer, names: Collection[str]) -> Json:
    """The body of a reply that has other calls too."""

    def others(parts: Any) -> list[Json]:
        return [part for part in objects(parts) if not any(call.name in names for call in calls_in(part))]

    api, body, messages = answer.route.api, answer.fields, said(answer)
    if api is anthropic:
        return body | {"content": others(messages[0]["content"]), "stop_reason": "tool_use"}
    if api is responses:
        return body | {"output": others(messages)}
    if api is gemini:
        content = messages[0] | {"parts": others(messages[0]["parts"])}
        return body | {"candidates": [body["candidates"][0] | {"content": content}]}
    pairs = zip(messages[0]["tool_calls"], calls_in(messages), strict=False)
    message = messages[0] | {"tool_calls": [a for a, b in pairs if b.name not in names]}
    return body | {"choices": [body["choices"][0] | {"index": 0, "message": message}]}


def returned(api: ModelApi | None, reply: list[Json], results: Sequence[ToolResult]) -> list[Json]:
    """The messages that give these results for calls in `reply`. Each result has its tool's name."""
    if api is gemini:
        parts = [
            {"name": each.name, "response": {"error" if each.is_error else "output": each.text}}
            | ({"id": each.id} if each.id else {})
            for each in results
        ]
        return [{"role": "user", "parts": [{"functionResponse": part} for part in parts]}]
    if api is responses:
        kinds = {item.get("call_id"): item["type"] for item in reply}
        return [
            {"type": f"{kinds[each.id]}_output", "call_id": each.id, "output": each.text} for each in results
        ]
    if api is openai and "function_call" in reply[0]:
        return [{"role": "function", "name": each.name, "content": each.text} for each in results]
    assert api
    return messages_in(api.request("", "", [list(results)], ()))


def restored(reply: list[Json], results: list[Json], following: list[Any]) -> list[Any]:
    """A reply of whose calls the agent got only some. `following` starts with the agent's results."""
    key = next((key for key in ("parts", "content") if isinstance(results[0].get(key), list)), None)
    if not key or not following or not isinstance(following[0].get(key), list):
        return [*reply, *results, *following]
    # Anthropic and Gemini want all results in one message, and Gemini in the order of the calls.
    waiting, ordered = [*results[0][key], *following[0][key]], []
    for call in calls_in(reply):
        if part := next((part for part in waiting if _answers(part, call)), None):
            waiting.remove(part)
            ordered.append(part)
    return [*reply, following[0] | {key: ordered + waiting}, *following[1:]]


def _answers(part: Any, call: ToolRequest) -> bool:
    results = (item for item in items(part, "user") if isinstance(item, ToolResult))
    return any(each.id == call.id if each.id and call.id else each.name == call.name for each in results)


def replies_in(messages: Sequence[Any]) -> Iterator[slice]:
    """Where each of the model's replies is. One may be several messages."""
    for is_reply, group in groupby(range(len(messages)), lambda index: _is_the_models(messages[index])):
        if is_reply:
            indices = list(group)
            yield slice(indices[0], indices[-1] + 1)


def _is_the_models(message: Any) -> bool:
    match next(items(message, "user"), None):
        case Text(role="assistant") | ToolRequest():
            return True
        case Other(kind):
            return kind == REASONING
    return False
