"""Shows on stderr how far the trials have come."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from rich.console import Console

from agent_eval.core.options import Progress

SECONDS_BETWEEN_LINES = 15


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Until the function that it gives is called, nothing is shown or imported."""
    with ExitStack() as stack:
        shown: Progress | None = None

        def update(done: int, total: int, waiting: str | None = None) -> None:
            nonlocal shown
            if not shown:
                lines = ProgressLines(partial(print, file=sys.stderr, flush=True))
                shown = stack.enter_context(_bar()) if sys.stderr.isatty() else lines
            shown(done, total, waiting)

        yield update


@contextmanager
def _bar() -> Iterator[Progress]:
    # Slow to load, and a run in CI has no terminal.
    from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeElapsedColumn
    from rich.progress import Progress as Bar

    reason = TextColumn("{task.description}", markup=False)
    columns = ("Trials", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), reason)
    with Bar(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("")

        def update(done: int, total: int, waiting: str | None = None) -> None:
            bar.update(task, completed=done, total=total, description=waiting and f"waiting for {waiting}")

        yield update


class ProgressLines:
    """For a log: a line now and then. The start of a wait is shown without that delay."""

    def __init__(self, write: Callable[[str], None], *, first_after_s: float = 0) -> None:
        self._write, self._waiting = write, ""
        self._due, self._wait_due = time.monotonic() + first_after_s, time.monotonic()

    def __call__(self, done: int, total: int, waiting: str | None = None) -> None:
        now = time.monotonic()
        self._waiting = self._waiting if waiting is None else waiting
        if now < (self._wait_due if self._waiting else self._due):
            return
        self._due, line = now + SECONDS_BETWEEN_LINES, f"Trials: {done:,} of {total:,} done"
        if self._waiting:
            self._wait_due, line = self._due, f"{line}, waiting for {self._waiting}"
        self._write(line)
