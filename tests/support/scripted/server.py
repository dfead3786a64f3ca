"""What the three protocols share."""

import itertools
import json
from dataclasses import dataclass

from tests.support.fake_model import Say
from tests.support.loopback import Loopback, Response


@dataclass
class Seen:
    model: str
    text: str
    """Every text in the request, the system prompt and the tools' results included."""
    tool_results: list
    body: dict


class Scripted(Loopback):
    def __init__(self, key=None):
        super().__init__()
        self.key, self.seen, self.base_url = key, [], self.url
        self.reply = lambda seen: "ok"
        self._numbers = itertools.count()

    def in_turn(self, *replies):
        """A script that gives one of these after each tool result."""
        return lambda seen: replies[min(len(seen.tool_results), len(replies) - 1)]

    def respond(self, request):
        if request.method != "POST" or not self.serves(request.path):
            return self.error(404, "No such path.")
        if self.key and self.key_in(request.headers) != self.key:
            return self.wrong_key()
        text = "\n".join(texts_in(request.json))
        seen = Seen(self.model_in(request), text, self.results_in(request.json), request.json)
        self.seen.append(seen)
        reply = self.reply(seen)
        if isinstance(reply, int):
            return self.error(reply, "It went wrong.")
        if reply is None or isinstance(reply, Response):
            return reply
        if not isinstance(reply, Say):
            reply = Say(reply) if isinstance(reply, str) else Say(calls=[reply])
        calls = {f"call_{next(self._numbers)}": call for call in reply.calls}
        return self.answer(request, reply, calls)

    def new_id(self, prefix):
        return f"{prefix}_{next(self._numbers)}"

    def wrong_key(self):
        return self.error(401, "Incorrect API key provided.")


def texts_in(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)


def stream(events):
    frames = (
        (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
        for event in events
    )
    return Response("".join(frames).encode(), headers={"Content-Type": "text/event-stream"})
