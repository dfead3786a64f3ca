"""Checks remembered trials against new trials of base, and drops them where the two disagree.

The new trials take the place of memory: they screen, and no bet is placed on them. Base runs alone, so a
run that drops its memory costs about as much as one that had none.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean, median
from zlib import crc32

from agent_eval.core.gates import Gates
from agent_eval.core.trial import Pair, Trial
from agent_eval.stats.betting import z_score
from agent_eval.stats.design import DrawAlone
from agent_eval.stats.measures import COST, LATENCY, SCORE, TOKENS, Comparison
from agent_eval.stats.samples import ROUNDING, Batch, Sample

# So many cases are checked in every run, and so many before cost or latency can drop a suite's memory.
FIRST_CASES, MOST_CASES = 3, 9
# Base must beat head and its own record so many times in a row, since a flaky case often does so twice.
TRIALS_TO_BE_BETTER = 4
# Head is this far from memory as a whole, or this many cases and this share of those checked disagree.
Z_SCORE, STALE_CASES, STALE_SHARE = 2.5, 3, 0.25
# Memory may be off by this share of a limit on cost or latency, or by the least difference.
SHARE_OF_LIMIT, LEAST_DIFFERENCE = 0.5, 0.1


@dataclass(eq=False)
class _Case:
    sample: Sample
    head: list[float]
    limits: Sequence[Comparison]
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

    def usage_shift(self, limit: Comparison) -> int:
        """1 if base now takes more than is remembered, and -1 if less."""
        old, new = limit.measure.values(self.old), limit.measure.values(self.fresh)
        if not old or not new:
            return 0
        return (median(new) > limit.allowed(median(old))) - (median(old) > limit.allowed(median(new)))

    def to_disagree(self) -> int:
        """If the new trials contradict memory so far: how many of them it takes to drop it. Otherwise 0."""
        old, new = SCORE.values(self.old), SCORE.values(self.fresh)
        if not new:
            return 0
        if min(new) > max(fmean(old), fmean(self.head)) + ROUNDING:
            return max(TRIALS_TO_BE_BETTER, self.enough)
        if max(new) < min(old) - ROUNDING or any(map(self.usage_shift, self.limits)):
            return self.enough
        return 0

    @property
    def disagrees(self) -> bool:
        return 0 < self.to_disagree() <= len(self.fresh)

    def wanted(self, least: int) -> int:
        if self.errored:
            return 0
        # Memory alone does not excuse a case that never passes.
        least = max(least, self.enough if max(self.head) < 1 and self._never_better else 0)
        return max(least - len(self.fresh), len(self.fresh) < self.to_disagree())

    @property
    def _never_better(self) -> bool:
        return max(SCORE.values(self.old)) <= max(self.head) + ROUNDING


def check_memory(batches: Mapping[Sample, Batch], gates: Gates, draw_base: DrawAlone) -> None:
    """Takes one suite's first round, and updates what its samples remember and its pairs' stand-ins."""
    cases = [
        _Case(sample, head, _limits(gates, 1))
        for sample, batch in batches.items()
        if (head := SCORE.values(pair.head for pair in batch.pairs if pair.base.remembered))
    ]
    # Those with the fewest trials come first, so that each has its turn. The order does not depend on
    # the other cases, so a merge asks for those that its shards ran.
    order = sorted(cases, key=lambda case: (len(case.old), crc32(ascii(case.sample.case.key.id).encode())))
    missed = [case for case in cases if min(case.head) < 1 - ROUNDING]
    _draw(dict.fromkeys(missed + order[:FIRST_CASES], 1), draw_base)
    if _usage_moved(cases, gates):
        _draw(dict.fromkeys(order[:MOST_CASES], 1), draw_base)
    if moved := _usage_moved(cases, gates) or _scores_moved(cases):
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


def _limits(gates: Gates, share: float) -> list[Comparison]:
    cost, latency = gates.max_cost_increase, gates.max_latency_increase
    return [
        Comparison(measure, max(LEAST_DIFFERENCE, share * limit))
        for measure, limit in ((COST, cost), (TOKENS, cost), (LATENCY, latency))
        if limit is not None
    ]


def _usage_moved(cases: Sequence[_Case], gates: Gates) -> bool:
    """Whether most of the checked cases moved the same way."""
    checked = [case for case in cases if case.fresh]
    shifts = ([case.usage_shift(limit) for case in checked] for limit in _limits(gates, SHARE_OF_LIMIT))
    return any(2 * max(each.count(1), each.count(-1)) > len(checked) for each in shifts)


def _scores_moved(cases: Sequence[_Case]) -> bool:
    checked = [case for case in cases if case.fresh]
    if sum(case.disagrees for case in checked) >= max(STALE_CASES, STALE_SHARE * len(checked)):
        return True
    # Head has far more trials than the check. Where it left memory, it is enough that base leans its way.
    on_head = z_score([gap for case in cases for gap in case.shift(case.head)])
    on_base = sum(case.shift([case.fresh[0].score])[0] for case in checked)
    return abs(on_head) >= Z_SCORE and on_head * on_base > 0
