"""Holds head to the best level that the default branch has had, so that small losses cannot add up.

History only says which commit to compare with. The bet is on fresh pairs of that commit and head."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import log, sqrt

from agent_eval.core.finding import Finding
from agent_eval.core.text import count
from agent_eval.core.trial import Pair, SideName, Trial
from agent_eval.stats import thresholds
from agent_eval.stats.betting import Budget, z_score
from agent_eval.stats.design import Level
from agent_eval.stats.findings import apart
from agent_eval.stats.hypothesis_tests import SuiteTest
from agent_eval.stats.measures import SCORE, Comparison
from agent_eval.stats.samples import SIDES, Redraws, Sample, SuiteSample

# The best of many levels is partly luck, so the z-score that makes head a suspect grows with their number.
Z_SCORE, Z_SCORE_GROWTH = 1.4, 0.4
# Base must seem lower too. A drop from base to head is for the suite's own test.
BASE_ALLOWANCE = 0.5
STALE_Z_SCORE = 2


def suspected_levels(
    levels: Sequence[Level], samples: Sequence[Sample]
) -> Iterator[tuple[Level, list[Sample]]]:
    """Those that head seems to be under, the clearest first. Each comes with its cases, in which its
    recorded scores stand in for base."""
    distinct = {tuple(level.scores.get(sample.case.key) for sample in samples) for level in levels}
    least = Z_SCORE + Z_SCORE_GROWTH * sqrt(2 * log(len(distinct) or 1))
    scores = {side: {sample: SCORE.values(sample.in_rounds(side)) for sample in samples} for side in SIDES}

    def lead(level: Level, side: SideName) -> float:
        known = [
            (s.case.weight, level.scores[s.case.key], scores[side][s]) for s in _cases_of(level, samples)
        ]
        return z_score([weight * (recorded - score) for weight, recorded, own in known for score in own])

    for z, _, level in sorted(((lead(each, "head"), n, each) for n, each in enumerate(levels)), reverse=True):
        if z >= least and lead(level, "base") >= least - BASE_ALLOWANCE:
            yield level, [_against(level, sample) for sample in _cases_of(level, samples)]


def _cases_of(level: Level, samples: Sequence[Sample]) -> list[Sample]:
    return [sample for sample in samples if sample.case.key in level.scores]


def _against(level: Level, sample: Sample) -> Sample:
    recorded = Trial(score=level.scores[sample.case.key], remembered=True)
    pairs = [Pair(recorded, pair.head) for pair in sample.rounds if pair.head.error is None]
    return Sample(replace(sample.case, trials=len(pairs) or 1, remembered=()), pairs, list(pairs))


def decline(suite: SuiteSample, samples: Sequence[Sample], budget: Budget) -> Finding | str | None:
    """A finding, or a note on why a suspicion could not be checked. `samples` are the cases that count."""
    unchecked = None
    for level, cases in suspected_levels(suite.levels, samples):
        commit = f"`{level.commit[:7]}`"
        if unchecked is None:
            unchecked = f"Head looks worse than the default branch at {commit}, which could not be run."
        if not (draw := level.open()):
            continue
        test, redraws = SuiteTest(Comparison(SCORE)), Redraws(draw)
        budget.stake([(test, "suite")])
        while pairs := test.wanted(live := [case for case in cases if not case.keeps_erroring]):
            batches = redraws.draw(dict.fromkeys(live, pairs))
            test.observe({case: batch.pairs for case, batch in batches.items()})
            for batch in batches.values():
                batch.join_sample(in_rounds=True)
            if _under_its_record(level, cases):
                cases = list(map(_fresh, cases))
        if test.confirmed:
            return _finding(suite, cases, commit)
        return None if live else unchecked
    return unchecked


def _under_its_record(level: Level, cases: Sequence[Sample]) -> bool:
    """The record then keeps no suspicion alive. Only the trials that ran now do."""
    scores = ((case, score) for case in cases for score in SCORE.values(pair.base for pair in case.fresh))
    return z_score([level.scores[case.case.key] - score for case, score in scores]) >= STALE_Z_SCORE


def _fresh(case: Sample) -> Sample:
    return replace(case, pairs=case.fresh, rounds=case.fresh)


def _finding(suite: SuiteSample, cases: Sequence[Sample], commit: str) -> Finding | None:
    best, head = thresholds.means(list(map(_fresh, cases)))
    if best is None or head is None or best - head <= suite.gates.max_score_drop:
        return None
    before, after = apart(best, head)
    return Finding(
        gate="regression",
        kind="slow-decline",
        suite=suite.name,
        message="Head is under the best level of the default branch: "
        f"the mean score of {count(len(cases), 'case')} is {after} on head, "
        f"and {before} at {commit}. Both were run now.",
        fix=f"The loss may come from earlier changes: see what changed since {commit}. "
        "Accepting this makes head's level the new one.",
        acceptable=True,
    )
