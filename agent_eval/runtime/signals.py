"""Makes every request to stop look like Ctrl-C, so that one path cleans up."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType

from agent_eval.core.errors import FatalError

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Interrupted(FatalError):
    def __init__(self) -> None:
        super().__init__("The run was interrupted before it had a verdict.", fix="Run it again.")


def interruptible() -> AbstractContextManager[None]:
    return _handled_by(signal.default_int_handler)


def uninterrupted() -> AbstractContextManager[None]:
    """For cleaning up: a runner sends SIGTERM soon after SIGINT, and people press Ctrl-C twice."""
    return _handled_by(lambda number, frame: None)


@contextmanager
def _handled_by(handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    numbers = _STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous)
