"""Screening against remembered trials of base: when a miss on head is news, and how far to follow it.

All of this only decides where trials are spent. A bet is never placed on a remembered trial.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from math import ceil, exp, inf, log, sqrt

from agent_eval.core.trial import Pair
from agent_eval.stats.hypothesis_tests import BEST_GAIN_PER_PAIR, CaseTest
from agent_eval.stats.measures import COST, TOKENS
from agent_eval.stats.samples import ROUNDING, Sample, is_complete

# How common each pass rate is taken to be, before any trial.
RATES = {0.99: 0.6, 0.9: 0.18, 0.75: 0.03, 0.6: 0.13, 0.45: 0.02, 0.25: 0.04}
# Two changes are looked for: a fall to this pass rate, and a drop that gets smaller with more `trials`.
BROKEN, DROP_AT_ONE_TRIAL = 0.02, 0.7
# Odds of a drop against no change: to follow a case at all, to give it pairs, and to give it up.
NEWS, WORTH_PAIRS, GIVE_UP = 1.5, 10, 0.1
# Pairs go on while the odds stay above a bar that rises with each.
FIRST_BAR, RISE_AT_ONE_TRIAL = 0.3, 0.3
# Head runs alone for at most so many times `trials`.
MOST_ALONE = 6


@dataclass
class RememberedCaseTest(CaseTest):
    """The score test of a case that was screened against memory. It weighs every trial that is known of
    either side, so that the misses of a case that is flaky on base too are soon put aside."""

    base: list[float] = field(default_factory=list)
    head: list[float] = field(default_factory=list)

    def observe(self, pairs: Sequence[Pair]) -> None:
        super().observe(pairs)
        for pair in filter(is_complete, pairs):
            self.head.append(pair.head.score)
            if not pair.base.remembered:
                self.base.append(pair.base.score)

    def _odds(self) -> float:
        """The best score seen is a pass, and the worst a miss."""
        top, bottom = max(self.base + self.head), min(self.base + self.head)
        if top - bottom <= ROUNDING or not self.head:
            return 0
        base, head = (sum(top - each for each in side) / (top - bottom) for side in (self.base, self.head))
        return _odds_of_a_drop(len(self.base) - base, base, len(self.head) - head, head, self.trials)

    def is_news(self) -> bool:
        return self._odds() > NEWS

    def wanted_alone(self) -> int:
        if not GIVE_UP < self._odds() < WORTH_PAIRS:
            return 0
        return min(max(1, self.trials // 2), MOST_ALONE * self.trials - len(self.head))

    def suspicious(self, *, critical: bool) -> bool:
        return self._odds() > NEWS

    def wanted(self, *, critical: bool) -> int:
        if not self.bet or self.bet.won or self.exhausted:
            return 0
        if self._odds() <= FIRST_BAR * (1 + RISE_AT_ONE_TRIAL / self.trials) ** self.drawn:
            return 0
        # While the odds are in doubt, one miss on base may settle it.
        soonest = ceil(self.bet.to_go / BEST_GAIN_PER_PAIR) if self._odds() > WORTH_PAIRS**3 else 1
        return max(soonest, self.trials // 2, self.drawn // 4)


@lru_cache(maxsize=4096)
def _odds_of_a_drop(
    passed: float, missed: float, head_passed: float, head_missed: float, trials: int
) -> float:
    def fit(base: float, head: float) -> float:
        on_base = passed * log(base) + missed * log(1 - base)
        return on_base + head_passed * log(head) + head_missed * log(1 - head)

    fits = [
        [log(share) + fit(rate, max(BROKEN, rate - drop)) for rate, share in RATES.items()]
        for drop in (0, 1, DROP_AT_ONE_TRIAL / sqrt(trials))
    ]
    best = max(map(max, fits))
    same, broken, lower = (sum(exp(each - best) for each in row) for row in fits)
    return (broken + 3 * lower) / 4 / same if same else inf


def needs_fresh_base(sample: Sample) -> bool:
    """Memory may be out of date. So it does not excuse a case that never passes, and it is not the
    reason for an error about costs that one side does not report."""
    if not sample.rests_on_memory:
        return False
    base, head = sample.completed("base"), sample.completed("head")
    if not any(trial.passed for trial in head):
        return True
    reported = (
        (len(each.values(base)) / len(base), len(each.values(head)) / len(head)) for each in (COST, TOKENS)
    )
    return any(on_base != on_head for on_base, on_head in reported)
