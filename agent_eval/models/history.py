"""Edits a conversation in an API's wire form, where the agent and the model are to see different ones."""

from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from typing import Any

from agent_eval.models.calls import Answer, Call
from agent_eval.models.conversation import Json, Other, Text, ToolRequest, ToolResult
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
    assert answer.route.api
    return answer.route.api.said(answer.fields)


def without_calls(answer: Answer, names: Collection[str]) -> Json:
    """The body of a reply that has other calls too."""

    def is_kept(part: Json) -> bool:
        return not any(call.name in names for call in calls_in(part))

    assert answer.route.api
    return answer.route.api.keeping(answer.fields, is_kept)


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
