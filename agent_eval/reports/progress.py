"""Shows on stderr how far the trials have come."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from agent_eval.options import Progress

SECONDS_BETWEEN_LINES = 15


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Gives a function of (done, total). Until that is called, nothing is shown or imported."""
    with ExitStack() as stack:
        shown: Progress | None = None

        def update(done: int, total: int) -> None:
            nonlocal shown
            shown = shown or (stack.enter_context(_bar()) if sys.stderr.isatty() else _lines())
            shown(done, total)

        yield update


@contextmanager
def _bar() -> Iterator[Progress]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, TimeElapsedColumn
    from rich.progress import Progress as Bar

    columns = ("Trials", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Bar(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("")
        yield lambda done, total: bar.update(task, completed=done, total=total)


def _lines() -> Progress:
    due = time.monotonic()

    def update(done: int, total: int) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + SECONDS_BETWEEN_LINES
            print(f"Trials: {done:,} of {total:,} done", file=sys.stderr, flush=True)

    return update
