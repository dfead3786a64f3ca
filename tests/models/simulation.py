"""Real workers and a real pace against a described server, on a clock that jumps while all of them wait."""

import threading
from concurrent.futures import ThreadPoolExecutor

from agent_eval.core.errors import TrialError
from agent_eval.runtime.pacing import Clock, RateLimiters, with_retries

STEP_S = 0.05


class TakingTurns(Clock):
    """Only one worker runs at a time, so each run is the same."""

    def __init__(self, workers):
        self.time, self._turns, self._own = 0.0, 0, threading.local()
        self._wake_at = dict.fromkeys(range(workers), (0.0, 0))
        self._may_run = [threading.Semaphore(worker == 0) for worker in range(workers)]

    def now(self):
        return self.time

    def wait(self, changed, seconds):
        changed.release()
        self.sleep(min(seconds, STEP_S * 4))
        changed.acquire()

    def begin(self, worker):
        self._own.worker = worker
        self._may_run[worker].acquire()

    def sleep(self, seconds):
        self._turns += 1
        self._wake_at[self._own.worker] = (self.time + max(seconds, 1e-6), self._turns)
        self._hand_over()
        self._may_run[self._own.worker].acquire()

    def end(self):
        del self._wake_at[self._own.worker]
        self._hand_over()

    def _hand_over(self):
        if self._wake_at:
            worker = min(self._wake_at, key=self._wake_at.get)
            self.time = self._wake_at[worker][0]
            self._may_run[worker].release()


class Run:
    """`server(request, now)` gives the time at which it answers, or raises. It gives a time and an error
    for a call that fails late."""

    def __init__(self, server, requests, *, workers=8, timeout_s=300, moving_deadline=True):
        self.errors, self.latencies, self.reasons, self.sent = {}, [], [], 0
        self._server, self._timeout_s, self._moving = server, timeout_s, moving_deadline
        self._left, self._stopping = list(enumerate(requests))[::-1], threading.Event()
        rate_limiters = RateLimiters()
        self._clock = rate_limiters.clock = TakingTurns(workers)
        rate_limiters.on_wait = self.reasons.append
        self._rate_limiter = rate_limiters.of("http://models.test/v1", self._stopping)
        with ThreadPoolExecutor(workers) as pool:
            list(pool.map(self._work, range(workers)))
        self.seconds = self._clock.time

    def _work(self, worker):
        self._clock.begin(worker)
        try:
            while self._left:
                number, request = self._left.pop()
                try:
                    with_retries(lambda request=request: self._attempt(request), self._stopping)
                except TrialError as error:
                    self.errors[number] = str(error)
        finally:
            self._clock.end()

    def _attempt(self, request):
        clock = self._clock
        with self._rate_limiter.call(request, self._timeout_s) as call:
            self.sent += 1
            clock.sleep(STEP_S)
            result = self._server(request, clock.time)
            answer_at, error = result if isinstance(result, tuple) else (result, None)
            while clock.time < answer_at:
                deadline = call.deadline if self._moving else call.sent_at + self._timeout_s
                if clock.time >= deadline:
                    raise TrialError("Timed out.")
                clock.sleep(min(answer_at, deadline) - clock.time)
            if error:
                raise error
        self.latencies.append(clock.time - call.sent_at - call.queued_s)
