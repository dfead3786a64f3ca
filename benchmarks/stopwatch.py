"""Times whole commands, from their start to their exit."""

import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple, TypeVar

Key = TypeVar("Key")

# A process's peak memory starts at its parent's, so the parent is kept small.
_LAUNCHER = """
import os, sys, time
started = time.perf_counter()
child = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)])
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - started, usage.ru_maxrss, os.waitstatus_to_exitcode(status))
"""
_BYTES_PER_UNIT = 1 if sys.platform == "darwin" else 1024


class Timing(NamedTuple):
    seconds: float
    megabytes: float
    """The peak resident memory of the largest process."""
    latency_ms: float = 0
    """The median that the tool reports for its calls."""
    true_latency_ms: float = 0


def timed(command: Sequence[object], cwd: Path, env: Mapping[str, str], *, exit_code: int = 0) -> Timing:
    done = subprocess.run(
        [sys.executable, "-I", "-S", "-c", _LAUNCHER, *map(str, command)],
        cwd=cwd,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    figures = done.stdout.split()
    if figures[2:] != [str(exit_code)]:
        raise SystemExit(f"`{command[0]}` did not exit with {exit_code}:\n{done.stderr[-4000:]}")
    return Timing(float(figures[0]), int(figures[1]) * _BYTES_PER_UNIT / 1e6)


def in_turns(runs: Mapping[Key, Callable[[], Timing]], repeats: int) -> dict[Key, Timing]:
    """The medians. Taking turns lets a busy spell of the machine fall on all of them."""
    rounds = [{key: run() for key, run in runs.items()} for _ in range(repeats)]
    return {key: Timing(*map(median, zip(*(each[key] for each in rounds), strict=True))) for key in runs}
