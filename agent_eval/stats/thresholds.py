"""Fixed thresholds: the score floor, a demanded gain, a tolerated drop, and added cases and checks.

An errored trial counts in head's favour here, so that a shortfall is shown by completed trials alone.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import sqrt

from agent_eval.core.trial import Pair, SideName, Trial
from agent_eval.stats.measures import SCORE
from agent_eval.stats.samples import ROUNDING, Sample, SuiteSample, round_size, rounds_exhausted

CLEAR_ERRORS = 2.5
CLEAR_LEAD = 4
MOST_TRIALS_FOR_MAJORITY = 25
TRIALS_TO_FIND_A_PASS = 20


def mean_score(samples: Sequence[Sample], side: SideName) -> float | None:
    """The weighted mean over completed trials, each case counted once."""
    total = weights = 0.0
    for sample in samples:
        if scores := SCORE.values(getattr(pair, side) for pair in sample.rounds):
            total += sample.case.weight * sum(scores) / len(scores)
            weights += sample.case.weight
    return total / weights if weights else None


def means(samples: Sequence[Sample]) -> tuple[float | None, float | None]:
    """Base's and head's means, over the cases that completed on both sides if there are any."""
    samples = [sample for sample in samples if SCORE.paired(sample.rounds)] or samples
    return mean_score(samples, "base"), mean_score(samples, "head")


def scored(suite: SuiteSample) -> list[Sample]:
    """The cases that the floor is judged on."""
    counted = [sample for sample in suite.samples if sample.case.known_failing is None]
    return [sample for sample in counted if not sample.case.added] or counted


def gaining(suite: SuiteSample) -> list[Sample]:
    """The cases that a demanded gain is judged on. One that the change does not concern cannot gain."""
    return [sample for sample in scored(suite) if not sample.case.skipped]


@dataclass(frozen=True)
class ThresholdResult:
    """A weighted mean over cases, against the least that it must be."""

    missed: bool
    within_noise: bool


def _against_threshold(
    samples: Sequence[Sample], value: Callable[[Pair], float | None], least: float
) -> ThresholdResult | None:
    cases = [
        (sample.case.weight, values)
        for sample in samples
        if (values := [each for each in map(value, sample.rounds) if each is not None])
    ]
    if not cases:
        return None
    weights = sum(weight for weight, _ in cases)
    mean = sum(weight * sum(values) / len(values) for weight, values in cases) / weights
    missed = mean < least - ROUNDING
    variance = 0.0
    for weight, values in cases:
        count = len(values)
        centre = sum(values) / count if count > 1 else mean
        spread = sum((each - centre) ** 2 for each in values) / max(1, count - 1)
        # A few equal results do not show that a case is steady, and a red here cannot be accepted.
        doubt = 0.5 / count if missed else 0
        variance += (weight / weights) ** 2 * (spread + doubt) / count
    # No further trial can restore a perfect score.
    return ThresholdResult(missed, least < 1 and abs(mean - least) + ROUNDING < CLEAR_ERRORS * sqrt(variance))


def _best_head(pair: Pair) -> float:
    return pair.head.score if pair.head.error is None else 1


def _best_gain(pair: Pair) -> float | None:
    return _best_head(pair) - pair.base.score if pair.base.error is None else None


def floor(suite: SuiteSample) -> ThresholdResult | None:
    return (
        _against_threshold(scored(suite), _best_head, suite.gates.min_score)
        if suite.gates.min_score
        else None
    )


def gain(suite: SuiteSample) -> ThresholdResult | None:
    if suite.gates.min_score_gain is None:
        return None
    if samples := gaining(suite):
        return _against_threshold(samples, _best_gain, suite.gates.min_score_gain)
    return ThresholdResult(missed=True, within_noise=False)


def tolerance(suite: SuiteSample) -> ThresholdResult | None:
    """How a confirmed drop stands against `max_score_drop`."""
    allowed = suite.gates.max_score_drop
    return _against_threshold(suite.existing, _best_gain, -allowed) if allowed else None


def rounds_wanted(suite: SuiteSample, *, drop_confirmed: bool) -> dict[Sample, int]:
    questions = [(floor(suite), scored(suite)), (gain(suite), gaining(suite))]
    if drop_confirmed:
        questions.append((tolerance(suite), suite.existing))
    wanted: dict[Sample, int] = {}
    for result, samples in questions:
        live = [sample for sample in samples if not sample.keeps_erroring]
        newest = [sample for sample in live if sample.case.skipped] or live
        if result and result.within_noise and live and not rounds_exhausted(newest):
            wanted |= dict.fromkeys(live, round_size(live))
    return wanted


def nothing_passed(suite: SuiteSample) -> bool:
    """Whether head failed every trial. Its score may still be high, as negative checks pass on any answer."""
    return bool(scored(suite)) and not any(
        sample.head_errored or any(trial.passed for trial in sample.trials("head"))
        for sample in suite.samples
    )


def rounds_for_a_pass(suite: SuiteSample) -> dict[Sample, int]:
    """A few failed trials do not show that a small suite never passes."""
    if not nothing_passed(suite) or ((result := floor(suite)) and result.missed):
        return {}
    samples = scored(suite)
    if sum(len(sample.pairs) for sample in samples) >= TRIALS_TO_FIND_A_PASS:
        return {}
    return dict.fromkeys(samples, round_size(samples))


def _passes_added_checks(trial: Trial) -> bool:
    added = [grade.passed for grade in trial.grades if grade.added]
    return all(added) if added else trial.passed


def added_failures(sample: Sample) -> int:
    """The head trials that failed what the pull request adds: the whole case, or some of its checks."""
    if sample.case.known_failing is not None:
        return 0
    heads = (pair.head for pair in sample.pairs if pair.head.error is None)
    if sample.case.added:
        return sum(not trial.passed for trial in heads)
    if any(grade.added for pair in sample.pairs for trial in pair for grade in trial.grades):
        return sum(not _passes_added_checks(trial) for trial in heads)
    return 0


def added_wanted(sample: Sample) -> int:
    """Pairs until passes or failures could lead clearly."""
    failures, trials = added_failures(sample), len(sample.pairs)
    if not failures or trials >= MOST_TRIALS_FOR_MAJORITY:
        return 0
    return max(0, min(CLEAR_LEAD - abs(trials - 2 * failures), MOST_TRIALS_FOR_MAJORITY - trials))
