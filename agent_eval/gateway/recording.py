"""What the gateway saw of one turn of one trial."""

import math
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

from agent_eval.core.errors import FatalError, TrialError
from agent_eval.core.transcript import MessageEvent, ModelCall, Seen, SeenCall, Usage
from agent_eval.models import replay
from agent_eval.models.calls import StandIn
from agent_eval.models.conversation import (
    Item,
    Json,
    Malformed,
    NoOutput,
    Request,
    Text,
    ToolRequest,
    ToolResult,
)
from agent_eval.models.prices import NOTHING
from agent_eval.models.reading import own_calls
from agent_eval.models.routes import APIS
from agent_eval.models.settings import Api


@dataclass(eq=False)
class Exchange:
    """One request of the agent. Times are on the clock of `time.monotonic`."""

    request: int | None = None
    """Equal for requests that ask the same."""
    read: Request | None = None
    at_once: int = 1
    """How many requests were open when it came, with this one."""
    results: Sequence[ToolResult] = ()
    received_at: float = field(default_factory=time.monotonic)
    asked_at: float = field(default_factory=time.time)
    """The same moment on the clock of the fakes, in seconds since 1970."""
    sent_at: float = math.inf
    """When the attempt that counts was sent. The time before it is waiting."""
    call: ModelCall | None = None
    hidden: Sequence[Seen] = ()
    """What a stand-in did before it answered."""
    output: Sequence[Item] = ()
    reply: Json = field(default_factory=dict)
    rejected: str | None = None
    """Why the request was not accepted. The agent may go on with another."""
    failed: str | None = None
    """Why there is no whole reply, through no fault of the agent."""

    def gave_up(self, api: Api) -> str | None:
        """Why the reply is no answer, as when the model refused."""
        with suppress(Malformed, NoOutput):
            return APIS[api].reply(self.reply).gave_up
        return None


class Recording:
    def __init__(self, timeout_s: float, stand_in: StandIn | None = None) -> None:
        self.timeout_s, self.stand_in = timeout_s, stand_in
        self.replay = replay.current.get()
        self.closed = False
        """Once set, calls that are under way are cut off."""
        self.fatal: FatalError | None = None
        self._exchanges: list[Exchange] = []
        self._results: dict[ToolResult, ToolResult] = {}
        self._open, self._stopped_at = 0, math.inf
        self._changed = threading.Condition()

    @contextmanager
    def exchange(self) -> Iterator[Exchange]:
        with self._changed:
            self._open += 1
            self._exchanges.append(exchange := Exchange(at_once=self._open))
            self._changed.notify_all()
        try:
            yield exchange
        finally:
            with self._changed:
                exchange.sent_at = min(exchange.sent_at, time.monotonic())
                self._open -= 1
                self._changed.notify_all()

    def asked(self, exchange: Exchange, request: int, read: Request) -> None:
        # A framework may give calls ids of its own. A new result of such a call goes by the tool's name.
        given = {call.id for each in self._exchanges.copy() for call in own_calls(each.output)}
        names = {call.id: call.name for call in own_calls(read.messages) if call.id not in given}
        # Each request repeats the earlier results, so they share one copy.
        exchange.results = [
            self._results.get(result) or result._replace(name=result.name or names.get(result.id, ""))
            for result in read.results
        ]
        self._results |= {result: result for result in read.results if result not in self._results}
        exchange.request, exchange.read = request, read

    def since_first_call_ms(self) -> float:
        """Latency without a program's start-up, which cannot be told from its work before the first call."""
        first_at = self._exchanges[0].received_at if self._exchanges else math.inf
        return max(0, self._now() - first_at - self.waited_s()) * 1000

    def _now(self) -> float:
        return min(time.monotonic(), self._stopped_at)

    def extra_s(self) -> float:
        """The time to add to the agent's timeout. Raises what should end the agent now."""
        if self.fatal:
            raise self.fatal
        return self.waited_s()

    def waited_s(self) -> float:
        """The time so far in which a call waited for the server."""
        now, total_s, counted_to = self._now(), 0.0, -math.inf
        for exchange in self._exchanges.copy():
            end = min(exchange.sent_at, now)
            total_s += max(0, end - max(exchange.received_at, counted_to))
            counted_to = max(counted_to, end)
        return total_s

    def finish(self, settle_s: float = 0) -> None:
        """Waits for the calls that the agent left, which cost money too, and then until it has made none
        for `settle_s`. Raises if the turn cannot count."""
        self._stopped_at = time.monotonic()
        deadline, seen = self._stopped_at + self.timeout_s, -1
        with self._changed:
            while seen < len(self._exchanges) and not self.fatal:
                left_s = deadline - time.monotonic()
                if left_s <= 0 or not self._changed.wait_for(lambda: not self._open or self.fatal, left_s):
                    raise TrialError("Timed out: the agent went on calling the model after it had answered.")
                seen = len(self._exchanges)
                self._changed.wait(settle_s)
        if self.fatal:
            raise self.fatal
        if problem := self.problem():
            raise TrialError(problem)

    def problem(self) -> str | None:
        """Many agents catch a model's error and apologise. Such an answer must neither pass nor fail."""
        latest = {exchange.request or exchange: exchange for exchange in self._exchanges.copy()}
        failed = next((exchange.failed for exchange in latest.values() if exchange.failed), None)
        # A call after the answer, as for a title, does not make up for one that was rejected before it.
        before = (each for each in self._exchanges if each.received_at <= self._stopped_at)
        ended = [exchange for exchange in before if exchange.call or exchange.rejected]
        return failed or (ended[-1].rejected if ended else None)

    def events(self) -> list[Seen]:
        """The model calls and what each gave. A tool call has the result that was later returned for it."""
        return [event for _, events in self.by_exchange() for event in events]

    def by_exchange(self) -> list[tuple[Exchange, list[Seen]]]:
        waiting: list[SeenCall] = []
        return [(exchange, _events_in(exchange, waiting)) for exchange in self._exchanges.copy()]

    def model_calls(self) -> list[ModelCall]:
        events = (event for each in self._exchanges.copy() for event in (*each.hidden, each.call))
        return [event for event in events if isinstance(event, ModelCall)]

    def usage(self, stated_usd: float | None = None) -> Usage:
        """`stated_usd` is the agent's own figure. It may know a price that the list lacks."""
        usage = Usage.total([NOTHING, *(call.usage for call in self.model_calls())])
        return replace(usage, cost_usd=stated_usd) if usage.cost_usd is None else usage


def _events_in(exchange: Exchange, waiting: list[SeenCall]) -> list[Seen]:
    """`waiting` holds the calls so far that have no result."""
    _fill_in(exchange.results, waiting, exchange.asked_at)
    events: list[Seen] = [*exchange.hidden, *filter(None, [exchange.call])]
    earlier = {call.id: call for call in waiting}
    for item in exchange.output:
        if isinstance(item, ToolResult):
            _fill_in([item], waiting, exchange.asked_at)
        elif isinstance(item, Text):
            _add_text(item.text, events)
        # A call that was approved is already there.
        elif isinstance(item, ToolRequest) and not (item.is_built_in and item.id in earlier):
            # Where a server repeats its ids, a later result is not the earlier call's.
            if earlier.get(item.id) in waiting:
                waiting.remove(earlier[item.id])
            waiting.append(call := _asked_for(item))
            events.append(call)
    for event in events:
        if isinstance(event, SeenCall):
            event.started_at = event.ended_at = exchange.asked_at
    return events


def _asked_for(call: ToolRequest) -> SeenCall:
    """Until its result is seen, it is only known that the model asked for it."""
    args = {"arguments": call.unreadable} if call.args is None else call.args
    return SeenCall(call.name, args, "unknown", id=call.id, unreadable=call.unreadable)


def _add_text(text: str, events: list[Seen]) -> None:
    """One text may come in several blocks."""
    if events and isinstance(last := events[-1], MessageEvent):
        events[-1] = replace(last, text=last.text + text)
    else:
        events.append(MessageEvent("assistant", text, "model"))


def _fill_in(results: Sequence[ToolResult], waiting: list[SeenCall], now: float) -> None:
    """Calls may share an id or have none, so the last results go to the last calls."""
    left = list(reversed(results))
    for call in waiting[::-1]:
        by_id = [each for each in left if each.id == call.id]
        if matching := by_id or [each for each in left if each.name == call.name]:
            left.remove(result := matching[0])
            waiting.remove(call)
            call.outcome = "denied" if result.is_denied else "run"
            call.result, call.is_error, call.ended_at = result.text, result.is_error, now
