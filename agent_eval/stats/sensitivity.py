"""How large a drop the run could have seen, for trials that either pass or fail."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cache
from math import floor, log2, sqrt
from random import Random
from statistics import fmean, median_low

from agent_eval.core.results import Sensitivity
from agent_eval.core.trial import Pair, Trial
from agent_eval.stats.betting import Bet
from agent_eval.stats.hypothesis_tests import CaseTest
from agent_eval.stats.measures import SCORE, Comparison, variance
from agent_eval.stats.samples import Sample, SuiteSample
from agent_eval.stats.sequential import SequentialTest

STEPS = 20
SIMULATIONS, MOSTLY = 100, 56
# Beyond this the figure is on the safe side, and the simulations stay quick.
MOST_TRIALS_SIMULATED = 20
# A suite's drop of this many standard errors of the screening round is confirmed in most runs.
SUITE_ERRORS = 1.55
OUTCOMES = Trial(passed=False, score=0), Trial(passed=True, score=1)


def sensitivity(suite: SuiteSample, sequential: SequentialTest) -> Sensitivity:
    compared = [
        sample
        for sample in suite.existing or suite.samples
        if not sample.keeps_erroring and sample.completed("base")
    ]
    rates = [rate for sample in compared if (rate := fmean(SCORE.values(sample.trials("base")))) > 0]
    if not rates:
        return Sensitivity(suite=suite.name, case_drop=None, suite_drop=None)
    alpha = sequential.budget.stake_of_one_more("case" if suite.existing else "added case")
    trials = min(MOST_TRIALS_SIMULATED, median_low(sample.case.trials for sample in compared))
    case_drop = _case_drop(round(fmean(rates) * STEPS), trials, 2.0 ** floor(log2(alpha)))
    together = _suite_drop(compared) if len(suite.existing) > 1 else None
    # Where every case drops, one confirmed case is enough.
    suite_drop = min((drop for drop in (together, case_drop) if drop is not None), default=None)
    return Sensitivity(suite=suite.name, case_drop=case_drop, suite_drop=suite_drop)


def _simulate(base: float, head: float, trials: int, alpha: float, random: Random) -> bool:
    """Puts a simulated case through the real test."""

    def draw(count: int) -> list[Pair]:
        return [
            Pair(OUTCOMES[random.random() < base], OUTCOMES[random.random() < head]) for _ in range(count)
        ]

    test = CaseTest(Comparison(SCORE), trials)
    test.observe(draw(trials))
    if test.suspicious(critical=False):
        test.bet = Bet(alpha)
    while count := test.wanted(critical=False):
        test.observe(draw(count))
    return test.confirmed


@cache
def _case_drop(rate: int, trials: int, alpha: float) -> float | None:
    """`rate` is in steps, and `alpha` a power of two, so that suites can share the work."""

    def mostly_confirmed(drop: int) -> bool:
        random, confirmed, missed = Random(0), 0, 0
        while confirmed < MOSTLY and missed <= SIMULATIONS - MOSTLY:
            won = _simulate(rate / STEPS, (rate - drop) / STEPS, trials, alpha, random)
            confirmed, missed = confirmed + won, missed + (not won)
        return confirmed == MOSTLY

    drop = bisect_left(range(rate + 1), True, lo=1, key=mostly_confirmed)
    return drop / STEPS if drop <= rate else None


def _suite_drop(samples: Sequence[Sample]) -> float | None:
    """By the normal approximation, for a drop that is spread evenly over the cases."""
    weights = [sample.case.weight for sample in samples]
    scores = [SCORE.values(sample.trials("base")) for sample in samples]
    mean = fmean(map(fmean, scores), weights)
    # A case with one trial is taken to be as noisy as the suite's mean allows.
    noise = fmean([variance(each) if len(each) > 1 else mean * (1 - mean) for each in scores], weights)
    pairs = sum(weights) ** 2 / sum(sample.case.weight**2 / sample.case.trials for sample in samples)
    for points in range(1, int(100 * mean) + 1):
        drop = points / 100
        # The mean square of a pair's difference, when head loses a share `drop / mean` of its passes.
        square = drop + 2 * noise * (1 - drop / mean)
        if drop >= SUITE_ERRORS * sqrt(square / pairs):
            return drop
    return None
