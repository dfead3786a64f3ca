"""Checks remembered trials against new trials of base, and drops them where the two disagree.

The new trials take the place of memory: they screen, and no bet is placed on them. Base runs alone, so a
run that drops its memory costs about as much as one that had none.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from math import sqrt
from statistics import fmean, median
from zlib import crc32

from agent_eval.core.gates import Gates
from agent_eval.core.trial import Pair, Trial
from agent_eval.stats.betting import z_score
from agent_eval.stats.design import DrawAlone
from agent_eval.stats.measures import COST, LATENCY, SCORE, TOKENS, Comparison, Measure
from agent_eval.stats.samples import ROUNDING, Batch, Sample

# At least so many cases are checked in every run, and so many if cost or latency seem to have moved.
FIRST_CASES, MOST_CASES = 3, 9
# Base must beat head and its own record so many times in a row, since a flaky case often does so twice.
TRIALS_TO_BE_BETTER = 4
# A difference from memory counts from so many standard errors.
Z_SCORE = 2.5
# A suite's memory is dropped if so many cases disagree, and this share of those checked.
STALE_CASES, STALE_SHARE = 4, 0.25
# Memory may be off by this share of a limit on cost or latency, or by the least difference.
SHARE_OF_LIMIT, LEAST_DIFFERENCE = 0.5, 0.1
DEVIATIONS_PER_MEDIAN = 1.5


@dataclass(frozen=True)
class _Usage:
    """Cost, tokens or latency, with its limit."""

    measure: Measure
    limit: float
    noise: float
    """The usual gap between two remembered trials of one case."""

    def shift(self, case: "_Case", share: float) -> float:
        """The gap from memory to the new trials, or 0 if it is within this share of the limit."""
        old, new = self.measure.median(case.old), self.measure.median(case.fresh)
        if old is None or new is None:
            return 0
        allowed = Comparison(self.measure, max(LEAST_DIFFERENCE, share * self.limit)).allowed(min(old, new))
        return _gap(old, new) if max(old, new) > allowed else 0

    def moved(self, cases: Sequence["_Case"], share: float, z: float) -> bool:
        """Whether most of the cases moved the same way, and by so many standard errors."""
        shifts = [self.shift(case, share) for case in cases if case.fresh]
        typical = abs(median(shifts or [0]))
        return typical > 0 and typical * sqrt(len(shifts)) >= z * self.noise


@dataclass(eq=False)
class _Case:
    sample: Sample
    head: list[float]
    usages: Sequence[_Usage]
    fresh: list[Trial] = field(default_factory=list)
    errored: bool = False

    @property
    def old(self) -> Sequence[Trial]:
        return self.sample.case.remembered

    @property
    def enough(self) -> int:
        """Trials to screen with, once memory is dropped."""
        return max(2, min(self.sample.case.trials, len(self.old)))

    def shift(self, scores: Sequence[float]) -> list[float]:
        usual = fmean(SCORE.values(self.old))
        return [score - usual if abs(score - usual) > ROUNDING else 0 for score in scores]

    def to_disagree(self) -> int:
        """If the new trials contradict memory so far: how many of them it takes to drop it. Otherwise 0."""
        old, new = SCORE.values(self.old), SCORE.values(self.fresh)
        if not new:
            return 0
        if min(new) > max(fmean(old), fmean(self.head)) + ROUNDING:
            return max(TRIALS_TO_BE_BETTER, self.enough)
        if max(new) < min(old) - ROUNDING or any(each.moved([self], 1, Z_SCORE) for each in self.usages):
            return self.enough
        return 0

    @property
    def disagrees(self) -> bool:
        return 0 < self.to_disagree() <= len(self.fresh)

    def wanted(self, least: int) -> int:
        if self.errored:
            return 0
        # Memory alone does not excuse a case that never passes.
        if max(SCORE.values(self.old)) <= max(self.head) < 1:
            least = max(least, self.enough)
        return max(least - len(self.fresh), len(self.fresh) < self.to_disagree())


def check_memory(batches: Mapping[Sample, Batch], gates: Gates, draw_base: DrawAlone) -> None:
    """Takes one suite's first round, and updates what its samples remember and its pairs' stand-ins."""
    usages = _usages([sample.case.remembered for sample in batches], gates)
    cases = [
        _Case(sample, head, usages)
        for sample, batch in batches.items()
        if (head := SCORE.values(pair.head for pair in batch.pairs if pair.base.remembered))
    ]
    # Those with the fewest trials come first, so that each has its turn. The order does not depend on
    # the other cases, so a merge asks for those that its shards ran.
    order = sorted(cases, key=lambda case: (len(case.old), crc32(ascii(case.sample.case.key.id).encode())))
    missed = [case for case in cases if min(case.head) < 1 - ROUNDING]
    first = list(dict.fromkeys(missed + order))[: max(FIRST_CASES, len(missed))]
    _draw(dict.fromkeys(first, 1), draw_base)
    if any(each.moved(cases, SHARE_OF_LIMIT, 1) for each in usages):
        _draw(dict.fromkeys(order[:MOST_CASES], 1), draw_base)
    if moved := any(each.moved(cases, SHARE_OF_LIMIT, Z_SCORE) for each in usages) or _scores_moved(cases):
        _draw({case: case.enough for case in cases}, draw_base)
    for case in cases:
        sample, batch = case.sample, batches[case.sample]
        sample.check_failed = case.errored
        kept = case.old
        if not case.errored and (moved or case.disagrees):
            sample.drift, kept = fmean(case.shift(SCORE.values(case.fresh))), []
        sample.case = replace(sample.case, remembered=[*case.fresh, *kept])
        batch.pairs = [
            Pair(sample.stand_in(number), pair.head) if pair.base.remembered else pair
            for number, pair in enumerate(batch.pairs)
        ]


def _draw(least: Mapping[_Case, int], draw_base: DrawAlone) -> None:
    """At least so many trials of each case, and more while they contradict its memory."""
    while wanted := {case: count for case in least if (count := case.wanted(least[case]))}:
        drawn = draw_base({case.sample.case.key: count for case, count in wanted.items()})
        for case in wanted:
            trials = drawn[case.sample.case.key]
            case.fresh += [replace(trial, remembered=True) for trial in trials if trial.error is None]
            case.errored = any(trial.error is not None for trial in trials)


def _gap(old: float, new: float) -> float:
    """Between -1 and 1, so that an outlier counts once."""
    return (new - old) / (new + old) if new + old else 0


def _usages(memories: Sequence[Sequence[Trial]], gates: Gates) -> list[_Usage]:
    cost, latency = gates.max_cost_increase, gates.max_latency_increase
    usages = []
    for measure, limit in ((COST, cost), (TOKENS, cost), (LATENCY, latency)):
        if limit is not None:
            gaps = [abs(_gap(*two)) for trials in memories for two in pairwise(measure.values(trials))]
            usages.append(_Usage(measure, limit, DEVIATIONS_PER_MEDIAN * median(gaps or [0])))
    return usages


def _scores_moved(cases: Sequence[_Case]) -> bool:
    checked = [case for case in cases if case.fresh]
    if sum(case.disagrees for case in checked) >= max(STALE_CASES, STALE_SHARE * len(checked)):
        return True
    # Head has far more trials than the check. Where it left memory, it is enough that base leans its way.
    on_head = z_score([gap for case in cases for gap in case.shift(case.head)])
    on_base = sum(case.shift([case.fresh[0].score])[0] for case in checked)
    return abs(on_head) >= Z_SCORE and on_head * on_base > 0
