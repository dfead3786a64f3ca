"""Repeats an attempt for as long as the rate limiter asks for it. `pacing` does the waiting."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from agent_eval.core.errors import TrialError

T = TypeVar("T")

MOST_ATTEMPTS = 50


class TryAgain(TrialError):
    pass


def with_retries(attempt: Callable[[], T], stopping: threading.Event) -> T:
    """Never raises TryAgain, so that an outer `with_retries` does not start over."""
    # Nearly every attempt is the only one, and is then not worth the library's set-up.
    with suppress(TryAgain):
        return attempt()
    import tenacity

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(TryAgain),
        stop=tenacity.stop_after_attempt(MOST_ATTEMPTS - 1) | tenacity.stop_when_event_set(stopping),
    )
    try:
        return retrying(attempt)
    except tenacity.RetryError as error:
        last = error.last_attempt
        raise TrialError(f"{last.exception()} Tried {last.attempt_number + 1} times.") from None
