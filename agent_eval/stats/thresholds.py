"""Fixed thresholds: the score floor, a demanded gain, a tolerated drop, and added cases and checks.

An errored trial counts in head's favour here, so that a shortfall is shown by completed trials alone.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import sqrt
from statistics import fmean

from agent_eval.core.trial import Pair, SideName, Trial
from agent_eval.stats.measures import SCORE
from agent_eval.stats.samples import ROUNDING, Sample, SuiteSample, round_size, rounds_exhausted

CLEAR_ERRORS = 2.5
CLEAR_LEAD = 4
MOST_TRIALS_FOR_MAJORITY = 25
TRIALS_TO_FIND_A_PASS = 20
# Skipped cases are drawn in doubling numbers. Only a change that is confirmed worse is worth more of them.
FIRST_SKIPPED, MOST_SKIPPED = 10, 40
# The checks that an agent which does nothing passes.
NEGATIVE_CHECK = re.compile(r"max_|(.*_)?not_")


def mean_score(samples: Sequence[Sample], side: SideName) -> float | None:
    """The weighted mean over completed trials, each case counted once."""
    total = weights = 0.0
    for sample in samples:
        if scores := SCORE.values(sample.in_rounds(side)):
            total += sample.weight * sum(scores) / len(scores)
            weights += sample.weight
    return total / weights if weights else None


def means(samples: Sequence[Sample]) -> tuple[float | None, float | None]:
    """Base's and head's means, over the cases that completed on both sides if there are any."""
    samples = [sample for sample in samples if SCORE.paired(sample.rounds)] or samples
    return mean_score(samples, "base"), mean_score(samples, "head")


def _counted(samples: Sequence[Sample]) -> list[Sample]:
    counted = [sample for sample in samples if sample.case.known_failing is None]
    return [sample for sample in counted if not sample.case.added] or counted


def scored(suite: SuiteSample) -> list[Sample]:
    """The cases that the floor is judged on."""
    return _counted(suite.with_results)


def gaining(suite: SuiteSample) -> list[Sample]:
    """The cases that a demanded gain is judged on. One that the change does not concern cannot gain."""
    return _counted(suite.samples + suite.tied)


@dataclass(frozen=True)
class ThresholdResult:
    """A weighted mean over cases, against the least that it must be."""

    missed: bool
    clear: bool
    """The spread of the results does not explain the distance."""
    needs_trials: bool
    """It is not clear, or there are too few results to know their spread."""


def _against_threshold(
    samples: Sequence[Sample], value: Callable[[Pair], float | None], least: float
) -> ThresholdResult | None:
    cases = {
        sample: values
        for sample in samples
        if (values := [each for each in map(value, sample.rounds) if each is not None])
    }
    if not cases:
        return None
    weights = sum(sample.weight for sample in cases)
    mean = sum(sample.weight * fmean(values) for sample, values in cases.items()) / weights
    missed = mean < least - ROUNDING
    variance = doubt = 0.0
    for sample, values in cases.items():
        count, share = len(values), sample.weight / weights
        centre = fmean(values) if count > 1 else mean
        variance += share**2 * sum((each - centre) ** 2 for each in values) / max(1, count - 1) / count
        if count > 1:
            # The cases that it stands for may differ from it. With one result, the spread includes that.
            variance += share**2 * (1 - 1 / sample.stands_for) * (centre - mean) ** 2
        # A few equal results do not show that a case is steady.
        doubt += share**2 * 0.5 / count**2 if missed else 0

    def beyond(variance: float) -> bool:
        # No further trial can restore a perfect score.
        return least >= 1 or abs(mean - least) + ROUNDING >= CLEAR_ERRORS * sqrt(variance)

    return ThresholdResult(missed, clear=beyond(variance), needs_trials=not beyond(variance + doubt))


def _best_head(pair: Pair) -> float:
    return pair.head.score if pair.head.error is None else 1


def _fresh_base(pair: Pair) -> float | None:
    return pair.base.score if pair.base.error is None and not pair.base.remembered else None


def _best_gain(pair: Pair) -> float | None:
    return None if (base := _fresh_base(pair)) is None else _best_head(pair) - base


def floor(suite: SuiteSample, value: Callable[[Pair], float | None] = _best_head) -> ThresholdResult | None:
    least = suite.gates.min_score
    return _against_threshold(scored(suite), value, least) if least and suite.samples else None


def base_floor(suite: SuiteSample) -> ThresholdResult | None:
    return floor(suite, _fresh_base)


def must_complete(suite: SuiteSample) -> list[Sample]:
    """The cases whose errors are findings. A skipped case's are only if the floor depends on them."""
    errored = [sample for sample in suite.unchanged + suite.sampled if sample.head_errored]
    worst = floor(suite, lambda pair: pair.head.score) if errored else None
    return suite.samples + (errored if worst and worst.missed and worst.clear else [])


def skipped_wanted(suite: SuiteSample, *, worse: bool) -> dict[Sample, int]:
    """The floor is the whole suite's, so the selected cases alone cannot fail it."""
    drawn = len(suite.sampled)
    if drawn == len(suite.skipped) or (drawn >= MOST_SKIPPED and not worse):
        return {}
    result = floor(suite)
    undecided = result and (result.needs_trials if drawn else result.missed)
    if not undecided and (worse or not nothing_passed(suite)):
        return {}
    return dict.fromkeys(suite.skipped[drawn : max(FIRST_SKIPPED, 2 * drawn)], 1)


def _change_against(samples: Sequence[Sample], least: float) -> ThresholdResult | None:
    """The cases that tie add nothing, so the others must make up for their weight."""
    reached = [sample for sample in samples if not sample.ties]
    if not reached:
        return ThresholdResult(missed=least > 0, clear=True, needs_trials=False)
    share = sum(sample.weight for sample in reached) / sum(sample.weight for sample in samples)
    return _against_threshold(reached, _best_gain, least / share)


def gain(suite: SuiteSample) -> ThresholdResult | None:
    if suite.gates.min_score_gain is None:
        return None
    if samples := gaining(suite):
        return _change_against(samples, suite.gates.min_score_gain)
    return ThresholdResult(missed=True, clear=True, needs_trials=False)


def tolerance(suite: SuiteSample) -> ThresholdResult | None:
    """How a confirmed drop stands against `max_score_drop`."""
    allowed = suite.gates.max_score_drop
    return _change_against(suite.existing + suite.tied, -allowed) if allowed else None


def rounds_wanted(suite: SuiteSample, *, drop_confirmed: bool) -> dict[Sample, int]:
    questions = [(gain(suite), [sample for sample in gaining(suite) if not sample.ties])]
    # Until then, more cases say more about the whole suite than more rounds of the same ones.
    if len(suite.sampled) == len(suite.skipped):
        questions.append((floor(suite), scored(suite)))
    if drop_confirmed:
        questions.append((tolerance(suite), suite.existing))
    wanted: dict[Sample, int] = {}
    for result, samples in questions:
        live = [sample for sample in samples if not sample.keeps_erroring]
        newest = [sample for sample in live if sample.case.skipped] or live
        if result and result.needs_trials and live and not rounds_exhausted(newest):
            wanted |= dict.fromkeys(live, round_size(live))
    return wanted


def fresh_rounds_wanted(suite: SuiteSample) -> dict[Sample, int]:
    """Base's side of the floor decides whether a finding can be accepted, so memory must not give it."""
    remembered = [s for s in scored(suite) if s.case.remembered and s.in_rounds("base")[0].remembered]
    if not remembered or not (result := floor(suite)) or not result.missed:
        return {}
    return {sample: sample.case.trials for sample in remembered if not sample.keeps_erroring}


def _shows_work(trial: Trial) -> bool:
    """Most of them, and not just one, as a rubric can be negative too."""
    positive = [grade.passed for grade in trial.grades if not NEGATIVE_CHECK.match(grade.check)]
    return trial.passed or 2 * sum(positive) > len(positive)


def nothing_passed(suite: SuiteSample) -> bool:
    """Whether no trial shows that head works. Its score may still be high, from negative checks."""
    return (
        bool(suite.samples and scored(suite))
        and not any(sample.head_errored for sample in suite.samples)
        and not any(_shows_work(trial) for s in suite.with_results for trial in s.trials("head"))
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
