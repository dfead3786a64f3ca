"""Starts threads where memory or processes are limited."""

import ctypes
import resource
import sys
import threading
from collections.abc import Callable

from agent_eval.core import limits
from agent_eval.core.errors import FatalError

_STACK_BYTES = 2 * limits.MIB
# A job may use several threads, and needs room for its data.
_BYTES_PER_JOB = 16 * limits.MIB
_M_ARENA_MAX = -8


class NoThread(FatalError):
    """The system gives no more threads. A caller that can do the work itself catches this."""


def start(target: Callable[[], object], user: str) -> threading.Thread:
    """`user` is what needs the thread, in the error's words. The thread never holds up the program's end."""
    thread = threading.Thread(target=target, name=user, daemon=True)
    try:
        thread.start()
    except RuntimeError:
        raise NoThread(
            f"{user} needs a thread, and the system does not let one start.",
            fix="Raise the limit on memory (`ulimit -v`) or on processes (`ulimit -u`), "
            "or lower `concurrency`.",
        ) from None
    return thread


def most_jobs() -> int:
    """How many may run at once under `ulimit -v`."""
    return (_address_space() or sys.maxsize) // _BYTES_PER_JOB


def fit_into_address_space() -> None:
    """With glibc each thread reserves a stack of 8 MiB and a heap of 64 MiB, which `ulimit -v` counts."""
    if _address_space():
        threading.stack_size(_STACK_BYTES)
        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            mallopt(_M_ARENA_MAX, 1)


def _address_space() -> int | None:
    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    return None if limit == resource.RLIM_INFINITY else limit
