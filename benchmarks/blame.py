"""How often blame names the guilty hunks of eight, and in how many calls.

Usage: python -m benchmarks.blame [RUNS]
"""

import sys
from collections.abc import Callable, Iterable
from random import Random
from statistics import fmean

from agent_eval.run.blame.search import Search, Subset, Tally, Undetermined
from benchmarks.cores import on_all_cores
from benchmarks.tables import print_header, print_row

HUNKS, TRIALS_BEFORE = 8, 10
Guilt = Callable[[Iterable[bool]], bool]
CHANGES: dict[str, tuple[int, Guilt, float]] = {
    "One hunk, errs 5%": (1, all, 0.05),
    "Two only together, errs 5%": (2, all, 0.05),
    "Two each alone, errs 5%": (2, any, 0.05),
    "One hunk, errs 20%": (1, all, 0.2),
}


def attempt(guilty_hunks: int, breaks: Guilt, noise: float, random: Random) -> tuple[str, int]:
    """The outcome, and the calls. The agent does the opposite of its usual in a share `noise` of trials."""
    guilty = frozenset(random.sample(range(HUNKS), guilty_hunks))

    def draw(subset: Subset, count: int) -> list[bool]:
        return [breaks(hunk in subset for hunk in guilty) == (random.random() < noise) for _ in range(count)]

    base, head = (Tally(sum(draw(side, TRIALS_BEFORE)), TRIALS_BEFORE) for side in (frozenset(), guilty))
    search = Search(HUNKS, base, head, draw)
    try:
        found = frozenset().union(*search.causes())
    except Undetermined:
        return "undetermined", search.calls
    return "right" if found == guilty else "wrong", search.calls


def row(name: str, runs: int) -> list[str]:
    random = Random(name)
    outcomes, calls = zip(*(attempt(*CHANGES[name], random) for _ in range(runs)), strict=True)
    shares = (f"{outcomes.count(kind) / runs:.1%}" for kind in ("right", "undetermined", "wrong"))
    return [name, *shares, f"{fmean(calls):.0f}", str(max(calls))]


def main(runs: int = 2000) -> None:
    print_header("Guilty of 8 hunks", "Right", "Undetermined", "Wrong", "Mean calls", "Most calls", runs=runs)
    for cells in on_all_cores(row, [(name, runs) for name in CHANGES]):
        print_row(*cells)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
