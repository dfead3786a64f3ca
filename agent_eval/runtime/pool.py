"""Runs jobs on threads that never hold up the end of the program."""

import queue
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from agent_eval.core.errors import TrialError
from agent_eval.runtime import threads
from agent_eval.runtime.session import Session

T = TypeVar("T")


class Pool:
    """`ThreadPoolExecutor` waits at exit for a request that hangs, which would stall Ctrl-C."""

    def __init__(self, size: int, session: Session) -> None:
        self._size, self._stopping = size, session.stopping

    def run(self, jobs: Sequence[Callable[[], T]]) -> Iterator[tuple[int, T]]:
        """Each job's index and result, as it ends. A job that raises stops the whole session.

        Where no thread can start, the caller's own runs the jobs in turn."""
        if jobs and self._stopping.is_set():
            raise TrialError("The run was stopped.")  # No thread would take them.
        waiting = deque(enumerate(jobs))
        results: queue.SimpleQueue[tuple[int, Any]] = queue.SimpleQueue()
        # The threads end with the jobs, so that many suites need no more of them than one.
        started = []
        with suppress(threads.NoThread):
            for _ in range(min(self._size, len(jobs), threads.most_jobs())):
                started.append(threads.start(partial(self._work, waiting, results), "A job"))
        for _ in jobs:
            if not started:
                self._do(*waiting.popleft(), results)
            index, result = _next(results)
            if isinstance(result, BaseException):
                raise result
            yield index, result

    def _work(
        self, waiting: deque[tuple[int, Callable[[], T]]], results: queue.SimpleQueue[tuple[int, Any]]
    ) -> None:
        with suppress(IndexError):
            while not self._stopping.is_set():
                self._do(*waiting.popleft(), results)

    def _do(self, index: int, job: Callable[[], T], results: queue.SimpleQueue[tuple[int, Any]]) -> None:
        try:
            results.put((index, job()))
        except BaseException as error:
            results.put((index, error))
            self._stopping.set()


def _next(results: queue.SimpleQueue[T]) -> T:
    """A signal that the system hands to another thread is seen only when this one wakes."""
    while True:
        with suppress(queue.Empty):
            return results.get(timeout=0.1)
