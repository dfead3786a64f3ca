"""What head must reach whatever base does: the score floor, a demanded gain, and added cases and checks.

An errored trial counts in head's favour here, so that a shortfall rests on completed trials alone.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import sqrt

from agent_eval.trials.trial import Pair, SideName, Trial
from agent_eval.verdict.measures import SCORE
from agent_eval.verdict.samples import ROUNDING, Sample, Suite, round_size, rounds_exhausted

CLEAR_ERRORS = 2.5
CLEAR_LEAD = 4
MOST_TRIALS_FOR_MAJORITY = 25


def mean_score(samples: Sequence[Sample], side: SideName) -> float | None:
    """The weighted mean over completed trials, each case counted once."""
    total = weights = 0.0
    for sample in samples:
        if scores := SCORE.values(getattr(pair, side) for pair in sample.rounds):
            total += sample.case.weight * sum(scores) / len(scores)
            weights += sample.case.weight
    return total / weights if weights else None


def scored(suite: Suite) -> list[Sample]:
    """The cases that the floor and the gain are judged on."""
    counted = [s for s in suite.samples if s.case.known_failing is None and s.case.weight > 0]
    return [sample for sample in counted if not sample.case.added] or counted


@dataclass(frozen=True)
class Standing:
    """A weighted mean over cases, against the least that it must be."""

    missed: bool
    within_noise: bool


def _standing(samples: Sequence[Sample], value: Callable[[Pair], float], least: float) -> Standing:
    weights = sum(sample.case.weight for sample in samples)
    cases = [(sample.case.weight / weights, [value(pair) for pair in sample.rounds]) for sample in samples]
    mean = sum(share * sum(values) / len(values) for share, values in cases)
    missed = mean < least - ROUNDING
    variance = 0.0
    for share, values in cases:
        count = len(values)
        centre = sum(values) / count if count > 1 else mean
        spread = sum((each - centre) ** 2 for each in values) / max(1, count - 1)
        # A few equal results do not show that a case is steady, and a red cannot be accepted.
        doubt = 0.5 / count if missed else 0
        variance += share**2 * (spread + doubt) / count
    return Standing(missed, abs(mean - least) + ROUNDING < CLEAR_ERRORS * sqrt(variance))


def _best_head(pair: Pair) -> float:
    return pair.head.score if pair.head.error is None else 1


def _best_gain(pair: Pair) -> float:
    return _best_head(pair) - (pair.base.score if pair.base.error is None else 0)


def floor(suite: Suite) -> Standing | None:
    samples = scored(suite)
    if not samples or not suite.gates.min_score:
        return None
    return _standing(samples, _best_head, suite.gates.min_score)


def gain(suite: Suite) -> Standing | None:
    if suite.gates.min_score_gain is None:
        return None
    if samples := scored(suite):
        return _standing(samples, _best_gain, suite.gates.min_score_gain)
    return Standing(missed=True, within_noise=False)


def rounds_wanted(suite: Suite) -> dict[Sample, int]:
    samples = [sample for sample in scored(suite) if not sample.stalled]
    if not samples or rounds_exhausted(samples):
        return {}
    if any(standing and standing.within_noise for standing in (floor(suite), gain(suite))):
        return dict.fromkeys(samples, round_size(samples))
    return {}


def _passes_added_checks(trial: Trial) -> bool:
    added = [grade.passed for grade in trial.grades if grade.added]
    return all(added) if added else trial.passed


def added_failures(sample: Sample) -> int:
    """The head trials that failed what the pull request adds: the whole case, or some of its checks."""
    if sample.case.known_failing is not None:
        return 0
    if sample.case.added:
        return sum(not trial.passed for trial in sample.completed("head"))
    if any(grade.added for pair in sample.pairs for trial in pair for grade in trial.grades):
        return sum(not _passes_added_checks(trial) for trial in sample.completed("head"))
    return 0


def added_wanted(sample: Sample) -> int:
    """Pairs until passes or failures could lead clearly."""
    failures, trials = added_failures(sample), len(sample.pairs)
    if not failures or trials >= MOST_TRIALS_FOR_MAJORITY:
        return 0
    return max(0, min(CLEAR_LEAD - abs(trials - 2 * failures), MOST_TRIALS_FOR_MAJORITY - trials))
