"""Runs jobs on threads that never hold up the end of the program."""

import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from agent_eval.session import Session

T = TypeVar("T")


class Pool:
    """`ThreadPoolExecutor` waits at exit for a request that hangs, which would stall Ctrl-C."""

    def __init__(self, size: int, session: Session) -> None:
        self._size, self._session = size, session
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._threads = 0
        session.cleanup.callback(self._dismiss)

    def run(self, jobs: Sequence[Callable[[], T]]) -> Iterator[tuple[int, T]]:
        """Each job's index and result, as it ends. A job that raises stops the whole session."""
        results: queue.SimpleQueue[tuple[int, Any]] = queue.SimpleQueue()

        def report(index: int) -> Callable[[], None]:
            def job() -> None:
                try:
                    results.put((index, jobs[index]()))
                except BaseException as error:
                    results.put((index, error))
                    self._session.stopping.set()

            return job

        for index in range(len(jobs)):
            self._jobs.put(report(index))
        while self._threads < min(self._size, len(jobs)):
            threading.Thread(target=self._work, daemon=True).start()
            self._threads += 1
        for _ in jobs:
            index, result = _next(results)
            if isinstance(result, BaseException):
                raise result
            yield index, result

    def _work(self) -> None:
        while (job := self._jobs.get()) and not self._session.stopping.is_set():
            job()

    def _dismiss(self) -> None:
        for _ in range(self._threads):
            self._jobs.put(None)


def _next(results: queue.SimpleQueue[T]) -> T:
    """A signal that the system hands to another thread is seen only when this one wakes."""
    while True:
        with suppress(queue.Empty):
            return results.get(timeout=0.1)
