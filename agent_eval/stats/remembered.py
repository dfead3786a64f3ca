"""Screening against remembered trials of base: when a miss on head is news, and how far to follow it.

All of this only decides where trials are spent. A bet is never placed on a remembered trial.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from math import ceil, exp, log, sqrt

from agent_eval.core.trial import Pair
from agent_eval.stats.betting import z_score
from agent_eval.stats.hypothesis_tests import BEST_GAIN_PER_PAIR, CaseTest, SuiteTest
from agent_eval.stats.measures import COST, TOKENS
from agent_eval.stats.samples import ROUNDING, Sample, is_complete

# How common each pass rate is taken to be, before any trial.
RATES = {0.99: 0.6, 0.9: 0.18, 0.75: 0.03, 0.6: 0.13, 0.45: 0.02, 0.25: 0.02, 0.02: 0.02}
# Two changes are looked for: a fall to this pass rate, and a drop that gets smaller with more `trials`.
BROKEN, DROP_AT_ONE_TRIAL = 0.02, 0.7
# Odds of a drop against no change: to follow a case at all, to give it pairs, and to give it up.
NEWS, WORTH_PAIRS, GIVE_UP = 1.2, 6, 0.1
# Pairs go on while the odds stay above a bar that rises with each.
FIRST_BAR, RISE_AT_ONE_TRIAL = 0.6, 0.15
# Head runs alone for at most so many times `trials`.
MOST_ALONE = 6
# Logarithms of odds are cut off here, so that nothing overflows.
CERTAIN = 100
# A suite is also a suspect at these odds of this drop in every case, unless its z-score speaks against it.
SUITE_ODDS, SUITE_DROP, LEAST_Z_SCORE = 1, 0.1, 0.6
CLEAR_Z_SCORE = 2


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

    def log_odds(self, drop: float) -> float:
        """Of this drop against no change. The best score seen counts as a pass, and the worst as a miss."""
        top, bottom = max(self.base + self.head), min(self.base + self.head)
        if top - bottom <= ROUNDING:
            top, bottom = 1, 0
        base, head = (sum(top - each for each in side) / (top - bottom) for side in (self.base, self.head))
        counts = len(self.base) - base, base, len(self.head) - head, head
        return _log_chance(*counts, drop) - _log_chance(*counts, 0)

    def _odds(self) -> float:
        if not self.head or min(self.head) + ROUNDING >= max(self.base):
            return 0
        broken, lower = (self.log_odds(drop) for drop in (1, DROP_AT_ONE_TRIAL / sqrt(self.trials)))
        return (exp(min(broken, CERTAIN)) + 3 * exp(min(lower, CERTAIN))) / 4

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
        if (odds := self._odds()) <= FIRST_BAR * (1 + RISE_AT_ONE_TRIAL / self.trials) ** self.drawn:
            return 0
        # While the odds are in doubt, one miss on base may settle it.
        soonest = ceil(self.bet.to_go / BEST_GAIN_PER_PAIR) if odds > WORTH_PAIRS**3 else 1
        return max(soonest, self.trials // 2, self.drawn // 4)


@dataclass
class RememberedSuiteTest(SuiteTest):
    """Also weighs the trials that head ran alone after a miss, which a z-score cannot use."""

    cases: Mapping[Sample, RememberedCaseTest] = field(default_factory=dict)
    regressed: bool = False
    """A case is confirmed, so the verdict is certain. Only a clear drop of the others is worth rounds."""

    def suspicious(self, samples: Sequence[Sample]) -> bool:
        if self.regressed:
            return z_score(self._gaps(samples)) >= CLEAR_Z_SCORE
        return super().suspicious(samples) or self._many_missed(samples, 1)

    def _still_suspicious(self, samples: Sequence[Sample], size: float) -> bool:
        return super()._still_suspicious(samples, size) or self._many_missed(samples, size)

    def _many_missed(self, samples: Sequence[Sample], size: float) -> bool:
        if z_score(self._gaps(samples)) < LEAST_Z_SCORE * sqrt(size):
            return False
        tests = (self.cases[sample] for sample in samples if sample in self.cases)
        return sum(test.log_odds(SUITE_DROP) for test in tests) >= log(SUITE_ODDS)


@lru_cache(maxsize=4096)
def _log_chance(passed: float, missed: float, head_passed: float, head_missed: float, drop: float) -> float:
    def fit(rate: float, passes: float, misses: float) -> float:
        return passes * log(rate) + misses * log(1 - rate)

    fits = [
        log(share) + fit(rate, passed, missed) + fit(max(BROKEN, rate - drop), head_passed, head_missed)
        for rate, share in RATES.items()
    ]
    return max(fits) + log(sum(exp(each - max(fits)) for each in fits))


def needs_fresh_base(sample: Sample) -> bool:
    """Memory that could not be checked is not believed. Nor is it the reason for an error about costs
    that one side does not report."""
    if not sample.rests_on_memory:
        return False
    base, head = sample.completed("base"), sample.completed("head")
    return sample.check_failed or any(m.share_known(base) != m.share_known(head) for m in (COST, TOKENS))
