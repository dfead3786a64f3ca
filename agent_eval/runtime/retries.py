"""Repeats an attempt for as long as the rate limiter asks for it. `pacing` does the waiting."""

import threading
from collections.abc import Callable
from typing import TypeVar

from agent_eval.core.errors import TrialError

T = TypeVar("T")

MOST_ATTEMPTS = 50


class TryAgain(TrialError):
    pass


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
