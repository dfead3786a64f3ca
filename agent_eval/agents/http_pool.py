"""Shares a side's servers among its trials, and decides when another one is worth its start."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Generic, TypeVar

Instance = TypeVar("Instance")

MOST_BY_DEFAULT = 4
# A suite that is done sooner gains little from a second server.
_LEAST_WORK_S = 10.0


class Pool(Generic[Instance]):
    """Each instance takes one turn at a time. Of those that are free, the first in the list is taken."""

    def __init__(self, instances: Sequence[Instance], *, grows: bool) -> None:
        """One that `grows` begins with one instance."""
        self._instances = instances
        self._busy: list[Instance] = []
        self._allowed = 1 if grows else len(instances)
        self._worked_s = 0.0
        self._changed = threading.Condition()

    @contextmanager
    def taken(self, wanted: Instance | None) -> Iterator[Instance]:
        def free() -> list[Instance]:
            usable = self._instances[: self._allowed] if wanted is None else [wanted]
            return [each for each in usable if each not in self._busy]

        with self._changed:
            self._busy.append(instance := self._changed.wait_for(free)[0])
        try:
            yield instance
        finally:
            with self._changed:
                self._busy.remove(instance)
                self._changed.notify_all()

    def note_turn(self, turn_s: float, start_s: float) -> None:
        """Allows one more instance each time that the turns have taken as long as a start."""
        with self._changed:
            self._worked_s += turn_s
            if self._worked_s >= max(start_s, _LEAST_WORK_S):
                self._allowed, self._worked_s = self._allowed + 1, 0
                self._changed.notify_all()
