"""Answers the model's calls of fake tools at the gateway. The agent never gets them, so no real tool runs."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from agent_eval.agents.fakes.settings import Fakes
from agent_eval.agents.toolbox import Toolbox, fake_tools
from agent_eval.core.errors import TrialError
from agent_eval.core.transcript import MessageEvent, Seen
from agent_eval.models import history
from agent_eval.models.calls import Answer, Call, Send
from agent_eval.models.conversation import Json, Malformed, Text, ToolResult, objects
from agent_eval.models.reading import items
from agent_eval.models.scripted import as_answer

MOST_ROUNDS = 50


@dataclass
class _Hidden:
    """What the model saw and said for one request, and the agent did not."""

    asked: list[Any]
    """The messages of the agent's request."""
    rounds: list[Json] = field(default_factory=list)
    """The replies that had only faked calls, and their results."""
    reply: list[Json] = field(default_factory=list)
    """The last reply, whole."""
    results: list[Json] = field(default_factory=list)
    """Of the faked calls in that reply."""
    given: object = None
    """The `_gist` of the part that the agent got."""

    def place_in(self, messages: list[Any]) -> slice | None:
        """Where the agent repeats the reply. It may have reworded it, or changed what came before."""
        replies, count = list(history.replies_in(messages)), len(self.asked)
        for place in replies:
            if place.start == count and messages[:count] == self.asked:
                return place
        earlier = sum(_gist(self.asked[place]) == self.given for place in history.replies_in(self.asked))
        alike = [place for place in replies if _gist(messages[place]) == self.given]
        return next(iter(alike[earlier:]), None)


class FakeTools:
    """A stand-in for one trial."""

    def __init__(self, fakes: Fakes, is_left_to_the_agent: Callable[[], bool]) -> None:
        self._tools = fake_tools(Fakes.model_construct(tools=fakes.tools), ())
        self._is_left_to_the_agent = is_left_to_the_agent
        self._hidden: list[_Hidden] = []

    def __call__(self, call: Call, send: Send) -> Answer:
        if not call.route.api or self._is_left_to_the_agent():
            return send(call)
        body = call.body
        hidden, events, used_s = _Hidden(history.messages_in(body)), list[Seen](), 0.0
        messages = self._as_the_model_knows(hidden.asked, body)
        for _ in range(MOST_ROUNDS):
            # A stream is held back until it is known what it calls.
            sent = replace(call, listener=None, used_s=used_s)
            if messages != hidden.asked:
                sent = history.with_messages(sent, body, messages)
            answer = send(sent)
            hidden.reply = _said(answer)
            calls = history.calls_in(hidden.reply)
            is_last = not calls or any(each.name not in self._tools for each in calls)
            if not is_last:
                events += [] if answer.is_scripted else [answer.event(sent)]
                events += [MessageEvent("assistant", text, "model") for text in [_text(hidden.reply)] if text]
            results = self._results(call, hidden.reply, events)
            if is_last:
                return replace(self._given(call, answer, hidden, results), hidden=tuple(events))
            hidden.rounds += [*hidden.reply, *results]
            # A `conversation` on the server already has all but the results.
            messages = results if body.get("conversation") else [*messages, *hidden.reply, *results]
            body, used_s = self._unforced(call, body), used_s + answer.latency_ms / 1000
        raise TrialError(f"The model called only fake tools in {MOST_ROUNDS} replies in a row.")

    def _results(self, call: Call, reply: list[Json], events: list[Seen]) -> list[Json]:
        """A fake adds no tool: one that this side does not offer is denied."""
        offered = {tool.name for tool in call.request.tools}
        toolbox = Toolbox({name: tool for name, tool in self._tools.items() if name in offered}, ())
        results: list[ToolResult] = []
        for each in history.calls_in(reply):
            if each.name in self._tools:
                result, event = toolbox.answer(each)
                results.append(result)
                events.append(event)
        assert call.route.api
        return call.route.api.returned(reply, results) if results else []

    def _given(self, call: Call, answer: Answer, hidden: _Hidden, results: list[Json]) -> Answer:
        hidden.results = results
        if results:
            rest = as_answer(call, history.without_calls(answer, self._tools))
            answer = replace(answer, headers=rest.headers, content=rest.content, stream=None)
        if hidden.rounds or results:
            hidden.given = _gist(_said(answer))
            # An agent that asks again has dropped the earlier reply.
            self._hidden = [*(each for each in self._hidden if each.asked != hidden.asked), hidden]
        return answer

    def _as_the_model_knows(self, messages: list[Any], body: Json) -> list[Any]:
        if body.get("conversation") or body.get("previous_response_id"):
            # The server has the earlier rounds, and lacks only the last reply's faked results.
            answered = {item.id for item in items(messages, "user") if isinstance(item, ToolResult)}
            for each in self._hidden:
                if any(call.id in answered for call in history.calls_in(each.reply)):
                    return [*each.results, *messages]
            return messages
        found = {place.start: (place, each) for each in self._hidden if (place := each.place_in(messages))}
        for start in sorted(found, reverse=True):
            place, each = found[start]
            rest = messages[start:]
            if each.results:
                rest = history.restored(each.reply, each.results, messages[place.stop :])
            messages = [*messages[:start], *each.rounds, *rest]
        return messages

    def _unforced(self, call: Call, body: Json) -> Json:
        """A request that leaves the model no choice but a fake would never end."""
        keys = ("tool_choice", "function_call", "toolConfig", "tool_config")
        choice = str([body.get(key) for key in keys])
        offered = [tool.name for tool in call.request.tools]
        allowed = [name for name in offered if repr(name) in choice] or offered
        if all(name in self._tools for name in allowed):
            return {key: value for key, value in body.items() if key not in keys}
        return body


def _said(answer: Answer) -> list[Json]:
    """Nothing for a refusal, or a reply that the gateway goes on to report as unreadable."""
    try:
        assert answer.route.api
        if answer.fault or not answer.route.api.output(answer.fields):
            return []
    except Malformed:
        return []
    if len(objects(answer.fields.get("choices") or answer.fields.get("candidates"))) > 1:
        raise TrialError("Fake tools need one reply for each request, and the agent asks for several.")
    return history.said(answer)


def _text(reply: list[Any]) -> str:
    return "".join(item.text for item in items(reply, "assistant") if isinstance(item, Text))


def _gist(reply: list[Any]) -> object:
    """What stays the same where a framework gives calls ids of its own."""
    return [(call.name, call.args) for call in history.calls_in(reply)] or _text(reply).strip()
