"""One rate limiter for each model server, shared by every thread that calls it.

    def attempt():
        with session.rate_limiter(url).call(request, timeout_s) as call:
            ...  # raises TransientError, or a TrialError at `call.deadline`

    with_retries(attempt, session.stopping)

All waiting is done before the block starts, so it is part of neither latency nor the timeout.
"""

import math
import random
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar
from urllib.parse import urlsplit

from agent_eval.core.errors import TransientError, TrialError
from agent_eval.runtime.queueing import QueueDetector

T = TypeVar("T")

BACKOFF_S = (0.25, 0.5, 1.0, 2.0, 4.0)
# How long a server may go without any answer before the waiting ends.
FIRST_ANSWER_S = 20.0
OUTAGE_S = 60.0
RATE_LIMIT_S = 90.0
LONGEST_STATED_WAIT_S = 300.0
# For a request that fails while the server answers others.
MOST_FAILURES = 5
FAILURES_TO_STOP = 8
MOST_ATTEMPTS = 50
# After so many waits that did not help, an answer no longer brings the waiting back.
MOST_FAILED_WAITS = 3
# A server that has held a call for this long may be working on it.
SLOW_CALL_S = 5.0
SHORTEST_SHOWN_WAIT_S = 0.75

# A server that is full may also drop the connection, which has no status.
_BUSY = (None, 409, 429, 503, 529)


class TryAgain(TrialError):
    """The rate limiter does the waiting, when the next attempt starts."""


def with_retries(attempt: Callable[[], T], stopping: threading.Event) -> T:
    """Never raises TryAgain, so that an outer `with_retries` does not start over."""
    tries = 0
    while True:
        tries += 1
        try:
            return attempt()
        except TryAgain as error:
            if tries == MOST_ATTEMPTS or stopping.is_set():
                raise TrialError(f"{error} Tried {tries} times.") from None


class Clock:
    """Tests replace it, so as not to wait."""

    def now(self) -> float:
        return time.monotonic()

    def wait(self, changed: threading.Condition, seconds: float) -> None:
        # In short steps, so that the end of the run is seen.
        changed.wait(min(seconds, 0.1))


@dataclass(eq=False)
class Call:
    request: int
    timeout_s: float
    sent_at: float
    answers_before: int
    """How many calls the server had answered when this one was sent."""
    timed_from: float
    """Moves on with each answer to an earlier call, behind which the server may have queued this one."""
    most_in_flight: int = 1
    others_rejected: bool = False
    queued_s: float = 0.0
    """Once it is answered: the time that it is known to have spent in the server's queue."""

    @property
    def deadline(self) -> float:
        """On the clock of `time.monotonic`. It can move later while the call runs."""
        return self.timed_from + self.timeout_s


@dataclass
class _Failures:
    """Of one request, since it was last answered."""

    first_at: float
    last_at: float
    count: int = 1


class RateLimiter:
    def __init__(
        self, host: str, stopping: threading.Event, on_wait: Callable[[str], None], clock: Clock
    ) -> None:
        self.host, self._stopping, self._on_wait, self._clock = host, stopping, on_wait, clock
        self._changed = threading.Condition()
        self._waiting: deque[object] = deque()
        self._in_flight: list[Call] = []
        self._queue = QueueDetector()
        self._limit, self._limited_at = math.inf, -math.inf
        self._resume_at = self._paused_at = -math.inf
        self._answers = 0
        self._longest_timeout_s = 0.0
        """A whole trial's. A later turn has only what is left of it."""
        self._answered_at = self._newest_answered_call = -math.inf
        self._failures: dict[int, _Failures] = {}
        self._failing_since = math.inf
        self._failures_in_a_row = self._pauses_in_a_row = 0
        self._waits = True
        """False after a wait that did not help. That bounds the run, however many trials are repeated."""
        self._failed_waits = 0
        self._stopped_by: str | None = None

    @contextmanager
    def call(
        self,
        request: Hashable,
        timeout_s: float = math.inf,
        require_wanted: Callable[[], None] = lambda: None,
    ) -> Iterator[Call]:
        """Waits for this call's turn. `request` is equal for calls that ask the same.

        A TransientError leaves the block as TryAgain, or as a TrialError if another try is of no use.
        `require_wanted` raises to end the waiting.
        """
        call = self._start(hash(request), timeout_s, require_wanted)
        try:
            yield call
        except TransientError as error:
            with self._changed:
                raise self._after_error(call, error) from error
        except TrialError as error:
            if self._clock.now() >= call.sent_at + timeout_s:
                with self._changed:
                    self._after_timeout(call, str(error))
            raise
        else:
            with self._changed:
                self._after_answer(call)
        finally:
            with self._changed:
                self._in_flight.remove(call)
                self._changed.notify_all()

    @contextmanager
    def paused(self, call: Call) -> Iterator[None]:
        """Frees the place of a program that waits for us, and so does not use the server."""
        with self._changed:
            self._in_flight.remove(call)
            self._changed.notify_all()
        started = self._clock.now()
        try:
            yield
        finally:
            with self._changed:
                call.sent_at += self._clock.now() - started
                call.timed_from += self._clock.now() - started
                self._in_flight.append(call)

    def _start(self, request: int, timeout_s: float, require_wanted: Callable[[], None]) -> Call:
        with self._changed:
            self._waiting.append(place := object())
            try:
                while wait_s := self._wait_s(place):
                    self._clock.wait(self._changed, wait_s)
                    require_wanted()
            finally:
                self._waiting.remove(place)
                self._changed.notify_all()
            now = self._clock.now()
            if timeout_s < math.inf:
                self._longest_timeout_s = max(self._longest_timeout_s, timeout_s)
            self._in_flight.append(call := Call(request, timeout_s, now, self._answers, now))
            for each in self._in_flight:
                each.most_in_flight = max(each.most_in_flight, len(self._in_flight))
            return call

    @property
    def _most_at_once(self) -> float:
        return min(self._limit, self._queue.most_at_once)

    def _wait_s(self, place: object) -> float:
        if self._stopping.is_set():
            raise TrialError("The run was stopped.")
        if self._stopped_by:
            raise TrialError(self._stopped_by)
        if self._waiting[0] is not place or len(self._in_flight) + 1 > self._most_at_once:
            return math.inf
        return max(0, self._resume_at - self._clock.now())

    def _after_answer(self, call: Call) -> None:
        now = self._clock.now()
        latency_s, gap_s = now - call.sent_at, now - max(call.sent_at, self._answered_at)
        overdue = latency_s > call.timeout_s
        self._queue.note(latency_s, gap_s, alone=call.most_in_flight == 1, overdue=overdue)
        if overdue or self._queue.one_at_a_time:
            call.queued_s = call.timed_from - call.sent_at
        for other in self._in_flight:
            if other.answers_before >= call.answers_before:
                other.timed_from = now
        if not call.others_rejected:
            self._limit += 1 / (2 * self._limit)
        elif call.sent_at >= self._limited_at:
            # The server works, but not for so many at once.
            self._limit, self._limited_at = max(1, call.most_in_flight // 2), now
        self._answers, self._answered_at = self._answers + 1, now
        self._newest_answered_call = max(self._newest_answered_call, call.sent_at)
        self._failures.pop(call.request, None)
        self._failing_since, self._failures_in_a_row, self._pauses_in_a_row = math.inf, 0, 0
        self._waits = self._failed_waits < MOST_FAILED_WAITS
        if now >= self._resume_at:
            self._on_wait(self._why_one_at_a_time())

    def _why_one_at_a_time(self) -> str:
        if self._queue.most_at_once < 2:
            return f"{self.host}, which takes one call at a time"
        return f"{self.host}, which rejects calls" if self._limit < 2 else ""

    def _after_error(self, call: Call, error: TransientError) -> TrialError:
        now, limited, busy = self._clock.now(), error.status == 429, error.status in _BUSY
        for other in self._in_flight:
            other.others_rejected |= busy
        max_wait_s = RATE_LIMIT_S if limited else self._max_wait_s
        failing_s = self._count_failure(str(error), max_wait_s)
        # The server may be busy with a call that it took before the failures began.
        others = [other for other in self._in_flight if other is not call]
        overloaded = busy and any(other.sent_at < self._failing_since for other in others)
        own_failures = 0 if limited or overloaded else self._count_own_failure(call)
        if own_failures >= MOST_FAILURES:
            return TrialError(f"{error} It answers other requests.")
        if (error.retry_after_s or 0) > LONGEST_STATED_WAIT_S:
            return TrialError(f"{error} It asks for a wait of over {LONGEST_STATED_WAIT_S / 60:g} minutes.")
        may_answer = overloaded or any(now - other.sent_at > SLOW_CALL_S for other in others)
        if self._waits and failing_s > max_wait_s and not may_answer:
            self._waits, self._failed_waits, self._resume_at = False, self._failed_waits + 1, now
        if not self._waits:
            return TrialError(f"{error} It did not recover in time.")
        if own_failures:
            # The server works, so the others need no long pause.
            self._pauses_in_a_row = 0
        self._pause(call, error)
        return TryAgain(str(error))

    def _after_timeout(self, call: Call, cause: str) -> None:
        """It is not tried again here: that would hide a change that makes the agent hang."""
        if call.most_in_flight > 1:
            self._queue.missed_timeout_s = self._longest_timeout_s
        self._count_failure(cause, self._max_wait_s)

    @property
    def _max_wait_s(self) -> float:
        return OUTAGE_S if self._answers else FIRST_ANSWER_S

    def _count_failure(self, cause: str, max_wait_s: float) -> float:
        """Gives the time without an answer. After too much of it, no call is sent any more."""
        now = self._clock.now()
        self._failing_since = min(self._failing_since, now)
        self._failures_in_a_row += 1
        failing_s = now - self._failing_since
        if failing_s > 2 * max_wait_s and self._failures_in_a_row >= FAILURES_TO_STOP:
            self._stopped_by = f"{cause} It did not recover in time."
        return failing_s

    def _count_own_failure(self, call: Call) -> int:
        """Gives this request's failures, or 0 if no later call was answered either."""
        now = self._clock.now()
        failures = self._failures.setdefault(call.request, _Failures(now, now))
        if call.sent_at > failures.last_at:
            failures.count, failures.last_at = failures.count + 1, now
        return failures.count if self._newest_answered_call > failures.first_at else 0

    def _pause(self, call: Call, error: TransientError) -> None:
        now, wait_s = self._clock.now(), error.retry_after_s or 0
        # Calls that were sent together and fail together make one pause.
        if call.sent_at >= self._paused_at:
            if error.retry_after_s is None or self._pauses_in_a_row:
                backoff_s = BACKOFF_S[min(self._pauses_in_a_row, len(BACKOFF_S) - 1)]
                # With jitter, so that the shards of a run do not come back together.
                wait_s = max(wait_s, backoff_s * random.uniform(1, 1.25))
            self._paused_at, self._pauses_in_a_row = now, self._pauses_in_a_row + 1
        self._resume_at = max(self._resume_at, now + wait_s)
        if wait_s >= SHORTEST_SHOWN_WAIT_S:
            what = f"the rate limit of {self.host}" if error.status == 429 else f"{self.host} to recover"
            self._on_wait(f"{what} (next try in {wait_s:.0f} s)")


class RateLimiters:
    """The rate limiters of one run."""

    def __init__(self) -> None:
        self.on_wait: Callable[[str], None] = lambda reason: None
        """Is told what the run waits for, and "" when the wait is over."""
        self.clock = Clock()
        self._lock = threading.Lock()
        self._paces: dict[str, RateLimiter] = {}
        self._reasons: dict[str, str] = {}

    def of(self, url: str, stopping: threading.Event) -> RateLimiter:
        host = (urlsplit(url).netloc or url).lower()
        with self._lock:
            if host not in self._paces:
                rate_limiter = RateLimiter(
                    host, stopping, lambda reason: self._report_wait(host, reason), self.clock
                )
                self._paces[host] = rate_limiter
            return self._paces[host]

    def _report_wait(self, host: str, reason: str) -> None:
        with self._lock:
            if reason or self._reasons.get(host):
                self._reasons[host] = reason
                self.on_wait(" and ".join(filter(None, self._reasons.values())))
