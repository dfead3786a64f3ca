"""Tries again after a passing fault."""

import math
import random
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from agent_eval.errors import PassingFault, TrialError

T = TypeVar("T")

BACKOFF_S = (0.5, 1.0, 2.0, 4.0)
# A server that says when to come back is alive, so it gets more attempts.
MOST_ATTEMPTS = 8
LONGEST_WAIT_S = 60.0
PATIENCE_S = 180.0


class OutOfRetries(TrialError):
    """No longer a PassingFault, so that an outer `with_retries` does not start over."""


def with_retries(attempt: Callable[[], T], stopping: threading.Event, *, deadline: float = math.inf) -> T:
    """No wait goes past `deadline`, which is on the clock of `time.monotonic`."""
    attempts, waited_s = 0, 0.0
    while True:
        attempts += 1
        try:
            return attempt()
        except PassingFault as fault:
            wait_s = _wait_s(fault, attempts)
            left_s = min(PATIENCE_S - waited_s, deadline - time.monotonic())
            if wait_s is None or wait_s >= left_s or stopping.wait(wait_s):
                tried = f" Tried {attempts} times." if attempts > 1 else ""
                raise OutOfRetries(f"{fault}{tried}") from fault
            waited_s += wait_s


def _wait_s(fault: PassingFault, attempts: int) -> float | None:
    """With jitter, so that workers that were refused together do not come back together."""
    if fault.retry_after_s is not None and attempts < MOST_ATTEMPTS:
        return min(fault.retry_after_s * random.uniform(1, 1.25), LONGEST_WAIT_S)
    if attempts <= len(BACKOFF_S):
        return BACKOFF_S[attempts - 1] * random.uniform(0.5, 1)
    return None
