"""Spreads the rows of a simulation over the cores."""

from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any, TypeVar

Result = TypeVar("Result")


def on_all_cores(function: Callable[..., Result], calls: Iterable[tuple[Any, ...]]) -> list[Result]:
    """The results, in order. Each call seeds itself, so they are the same on any number of cores."""
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        futures = [pool.submit(function, *arguments) for arguments in calls]
        return [future.result() for future in futures]
