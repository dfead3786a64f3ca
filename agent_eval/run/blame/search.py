"""Bisects a change with an agent that does not always do the same. No IO."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil, log, log2

Subset = frozenset[int]
Draw = Callable[[Subset, int], Sequence[bool | None]]
"""Runs so many trials on base plus these hunks. Each is True if as good as base, and None if it errored."""

# A subset is called broken, or working, once that is this many times likelier than the other.
ODDS = 50
EVIDENCE_TRIALS = 5
CALLS_FOR_EIGHT_HUNKS, CALLS_PER_DOUBLING = 50, 10


class Undetermined(Exception):
    """Says why."""


@dataclass
class Tally:
    good: int = 0
    trials: int = 0
    """Completed ones."""
    errors: int = 0

    @property
    def rate(self) -> float:
        """Kept away from 0 and 1, which a few trials cannot show."""
        return min(0.95, max(0.05, (self.good + 0.5) / (self.trials + 1)))


class Search:
    def __init__(self, hunks: int, base: Tally, head: Tally, draw: Draw) -> None:
        self.everything = frozenset(range(hunks))
        self.tallies: dict[Subset, Tally] = defaultdict(Tally)
        self.calls = 0
        self._most_calls = CALLS_FOR_EIGHT_HUNKS + CALLS_PER_DOUBLING * max(0, ceil(log2(hunks / 8)))
        self._if_good = log(head.rate / base.rate)
        self._if_bad = log((1 - head.rate) / (1 - base.rate))
        self._draw = draw

    def causes(self) -> list[Subset]:
        """Sets of hunks, each of which breaks the case by itself. Without them all, the case works."""
        if self._if_bad <= 0:
            raise Undetermined("base and head are too alike on this case")
        found: list[Subset] = []
        rest = self.everything
        while not found or self._breaks(rest, EVIDENCE_TRIALS):
            if not rest:
                raise Undetermined("the case now fails on base as well")
            found.append(self._cause_among(sorted(rest)))
            rest -= found[-1]
        # Half of a moved rule breaks the case alone, but not beside its other half.
        if len(found) > 1:
            for cause in found:
                others = self.everything - cause
                if not self._breaks(others) and not self._breaks(others, EVIDENCE_TRIALS):
                    return [cause]
        return found

    def _cause_among(self, hunks: list[int]) -> Subset:
        """The shortest prefix that breaks ends in a hunk that is needed. Any other lies before it."""
        needed: Subset = frozenset()
        while not needed or not self._breaks(needed, EVIDENCE_TRIALS):
            if not hunks:
                raise Undetermined("no set of hunks broke the case every time")
            last = self._first_that_breaks(needed, hunks)
            needed, hunks = needed | {hunks[last]}, hunks[:last]
        # One misleading trial on the way can have added a harmless hunk.
        for hunk in sorted(needed, reverse=True):
            if len(needed) > 1 and self._breaks(needed - {hunk}, EVIDENCE_TRIALS):
                needed -= {hunk}
        return needed

    def _first_that_breaks(self, needed: Subset, hunks: list[int]) -> int:
        ends = range(len(hunks) - 1)
        return bisect_left(ends, True, key=lambda end: self._breaks(needed.union(hunks[: end + 1])))

    def _breaks(self, subset: Subset, least_trials: int = 0) -> bool:
        """A sequential likelihood-ratio test between base's rate and head's."""
        tally = self.tallies[subset]
        while True:
            # Hunks that cannot run without others show nothing, so the search goes on to add those.
            if tally.errors > max(1, tally.trials):
                return False
            weight = tally.good * self._if_good + (tally.trials - tally.good) * self._if_bad
            soonest = min((log(ODDS) - weight) / self._if_bad, (-log(ODDS) - weight) / self._if_good)
            wanted = ceil(max(soonest, least_trials - tally.trials))
            if wanted <= 0:
                return weight > 0
            if self.calls + wanted > self._most_calls:
                raise Undetermined(f"{self.calls} more trials left it open")
            self.calls += wanted
            for good in self._draw(subset, wanted):
                tally.errors += good is None
                tally.trials += good is not None
                tally.good += bool(good)
