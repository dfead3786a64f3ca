"""Writes a reply in the wire form of the API that was called, for a stand-in to give in the model's place."""

import json
from collections.abc import Sequence
from urllib.parse import parse_qs

from agent_eval.models.calls import Answer, Call, StandIn
from agent_eval.models.conversation import Json, ToolRequest
from agent_eval.models.prices import NOTHING

_JSON, _EVENTS = {"content-type": "application/json"}, {"content-type": "text/event-stream"}


def scripted(call: Call, text: str = "", calls: Sequence[ToolRequest] = ()) -> Answer:
    """A finished reply that costs nothing. A tool that takes free text gets its argument `input`.

    Its ids depend only on the request and on `calls`, so that later requests repeat."""
    name = calls[0].id if calls else f"scripted{len(call.request.messages)}"
    assert call.route.api
    asked = call.body | {"model": call.request.model}
    answer = as_answer(call, call.route.api.reply_body(asked, name, text, calls))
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
    assert call.route.api
    # Gemini's clients ask for a stream in the address, and without `alt=sse` it is a JSON array.
    in_address = call.path.endswith(":streamGenerateContent")
    if in_address and parse_qs(call.query).get("alt") != ["sse"]:
        return Answer(call.route, 200, _JSON, json.dumps([body]).encode())
    if in_address or call.body.get("stream"):
        return Answer(call.route, 200, _EVENTS, "".join(map(_frame, call.route.api.events(body))).encode())
    return Answer(call.route, 200, _JSON, json.dumps(body).encode())


def _frame(event: Json | str) -> str:
    if isinstance(event, str):
        return f"data: {event}\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"
