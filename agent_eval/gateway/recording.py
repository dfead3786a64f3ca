"""What the gateway saw of one turn of one trial."""

import math
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from agent_eval.core.errors import FatalError, TrialError
from agent_eval.core.transcript import Event, MessageEvent, ModelCall, ToolCall, Transcript, Usage
from agent_eval.models.conversation import ToolResult
from agent_eval.models.prices import NOTHING


@dataclass(eq=False)
class Exchange:
    """One request of the agent. Times are on the clock of `time.monotonic`."""

    request: int
    """Equal for requests that ask the same."""
    results: Sequence[ToolResult] = ()
    received_at: float = field(default_factory=time.monotonic)
    sent_at: float = math.inf
    """When the attempt that counts was sent. The time before it is waiting."""
    events: Sequence[Event] = ()
    rejected: str | None = None
    """Why the request was not accepted. The agent may go on with another."""
    failed: str | None = None
    """Why there is no whole reply, through no fault of the agent."""


class Recording:
    def __init__(self, timeout_s: float) -> None:
        self.timeout_s = timeout_s
        self.closed = False
        """Once set, calls that are under way are cut off."""
        self.fatal: FatalError | None = None
        self._exchanges: list[Exchange] = []
        self._results: dict[ToolResult, ToolResult] = {}
        self._open, self._stopped_at = 0, math.inf
        self._changed = threading.Condition()

    @contextmanager
    def exchange(self, request: int, results: Sequence[ToolResult]) -> Iterator[Exchange]:
        with self._changed:
            # Each request repeats the earlier results, so they share one copy.
            exchange = Exchange(request, [self._results.setdefault(result, result) for result in results])
            self._exchanges.append(exchange)
            self._open += 1
            self._changed.notify_all()
        try:
            yield exchange
        finally:
            with self._changed:
                exchange.sent_at = min(exchange.sent_at, time.monotonic())
                self._open -= 1
                self._changed.notify_all()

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
        latest = {exchange.request: exchange for exchange in self._exchanges.copy()}
        failed = next((exchange.failed for exchange in latest.values() if exchange.failed), None)
        # A call after the answer, as for a title, does not make up for one that was rejected before it.
        before = (each for each in self._exchanges if each.received_at <= self._stopped_at)
        ended = [exchange for exchange in before if exchange.events or exchange.rejected]
        return failed or (ended[-1].rejected if ended else None)

    def added_to(self, own: Transcript) -> Transcript:
        """`own` is what the agent itself gave: its answer, and whatever it reported."""
        asked = [event for event in own.events if isinstance(event, MessageEvent) and event.origin == "case"]
        seen, rest = self._events(), list(own.events[len(asked) :])
        for index, event in enumerate(seen):
            if isinstance(event, ToolCall) and (reported := _take_call(rest, event.name)):
                # Only the agent knows whether it ran the tool.
                result = reported.result if event.result is None else event.result
                seen[index] = replace(event, outcome=reported.outcome, result=result)
        for index, event in reversed(list(enumerate(seen))):
            if isinstance(event, MessageEvent) and event.text.strip() == own.answer.strip():
                del seen[index]
                break
        usage = self.usage()
        if usage.cost_usd is None:
            usage = replace(usage, cost_usd=own.usage.cost_usd)
        unobserved = tuple(kind for kind in own.unobserved if kind == "skills")
        return replace(own, events=(*asked, *seen, *rest), unobserved=unobserved, reported_usage=usage)

    def _events(self) -> list[Event]:
        """Each tool call gets the result that a later request returned for it."""
        events: list[Event] = []
        waiting: dict[str, tuple[int, ToolCall]] = {}
        for exchange in self._exchanges.copy():
            # Where a server repeats its ids, the last result is the new one.
            for result in reversed(exchange.results):
                if result.id in waiting:
                    index, call = waiting.pop(result.id)
                    events[index] = replace(call, outcome="run", result=result.text, is_error=result.is_error)
            for event in exchange.events:
                if isinstance(event, ToolCall) and event.result is None:
                    waiting[event.id] = len(events), event
                events.append(event)
        return events

    def usage(self) -> Usage:
        calls = (event for each in self._exchanges for event in each.events if isinstance(event, ModelCall))
        return Usage.total([NOTHING, *(call.usage for call in calls)])


def _take_call(events: list[Event], name: str) -> ToolCall | None:
    for index, event in enumerate(events):
        if isinstance(event, ToolCall) and event.name == name:
            del events[index]
            return event
    return None
