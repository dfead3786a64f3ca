"""Each case's counts, medians, outcomes and status."""

from collections import defaultdict
from collections.abc import Hashable
from math import sqrt
from statistics import fmean

from agent_eval.core.results import CaseStats, SideStats, Status, TrialGroup
from agent_eval.core.trial import SideName, Trial
from agent_eval.stats.measures import COST, LATENCY, SCORE, TOKENS
from agent_eval.stats.samples import ROUNDING, Sample
from agent_eval.stats.sequential import SequentialTest

# Four pairs won outright just reach this many standard errors.
CLEAR_GAIN = 2.6
NOTABLE_DROP = 0.2


def case_result(sample: Sample, inquiry: SequentialTest) -> CaseStats:
    case, base, head = sample.case, _side(sample, "base"), _side(sample, "head")
    return CaseStats(
        id=case.key.id,
        suite=case.key.suite,
        critical=case.critical,
        added=case.added,
        known_failing=case.known_failing,
        status=_status(sample, inquiry, base, head),
        base=base,
        head=head,
    )


def _example(trials: list[Trial], side: SideName) -> Trial:
    if side == "base":
        return max(trials, key=lambda trial: (trial.passed, trial.error is None, trial.score))
    return min(trials, key=lambda trial: (trial.passed, trial.error is not None, trial.score))


def _ending(trial: Trial) -> Hashable:
    """The same for trials that ended in the same way. A pass in other words is the same way."""
    summary = trial.summary
    if trial.error is not None or summary is None:
        return trial.error, trial.passed, trial.score
    if trial.passed:
        return summary.tools_digest, summary.skills
    checks = tuple(grade.passed for grade in trial.grades)
    return checks, trial.score, summary.answer_digest, summary.calls_digest, summary.skills, summary.gave_up


def _outcomes(trials: list[Trial], example: Trial) -> tuple[TrialGroup, ...]:
    """The example's first, and then the most frequent."""
    groups: dict[Hashable, list[Trial]] = defaultdict(list)
    for trial in trials:
        groups[_ending(trial)].append(trial)
    first = _group(groups.pop(_ending(example)), example)
    return first, *(_group(alike, alike[0]) for alike in sorted(groups.values(), key=len, reverse=True))


def _group(alike: list[Trial], shown: Trial) -> TrialGroup:
    answers = {trial.summary.answer_digest for trial in alike if trial.summary}
    return TrialGroup(
        len(alike),
        len(answers),
        shown.passed,
        shown.score,
        shown.grades,
        shown.error,
        shown.reused,
        shown.transcript,
    )


def _side(sample: Sample, side: SideName) -> SideStats:
    trials, completed = sample.trials(side), sample.completed(side)
    redrawn = [] if sample.has_errors(side) else [trial.error for trial in trials if trial.error is not None]
    shown = completed if redrawn and completed else trials
    return SideStats(
        trials=len(trials),
        passed=sum(trial.passed for trial in completed),
        errors=len(trials) - len(completed),
        redrawn=len(redrawn),
        redrawn_error=redrawn[0] if redrawn else None,
        score=fmean(SCORE.values(completed)) if completed else None,
        cost_usd=COST.median(completed),
        tokens=TOKENS.median(completed),
        latency_ms=LATENCY.median(completed),
        outcomes=_outcomes(trials, _example(shown, side)) if shown else (),
    )


def _improved(sample: Sample) -> bool:
    """Whether head's lead is large beside what dealing the same scores to the two sides at random gives."""
    gain = fmean([pair.head.score - pair.base.score for pair in sample.pairs])
    if gain <= ROUNDING:
        return False
    scores = [trial.score for pair in sample.pairs for trial in pair]
    centre = fmean(scores)
    variance = sum((score - centre) ** 2 for score in scores) / (len(scores) - 1)
    return gain >= CLEAR_GAIN * sqrt(2 * variance / len(sample.pairs))


def _status(sample: Sample, inquiry: SequentialTest, base: SideStats, head: SideStats) -> Status:
    if inquiry.confirmed(sample, "regression"):
        return "regressed"
    if sample.errored:
        return "error"
    if _improved(sample):
        return "improved"
    test = inquiry.case_tests[sample][SCORE]
    if test.bet and (test.exhausted or test.deficit >= NOTABLE_DROP * head.trials):
        return "unstable"
    completed = head.trials - head.errors
    if 3 * max(base.passed, head.passed) < completed:
        return "failing"
    failures = completed - head.passed
    flaky = failures >= 2 and 5 * failures >= completed
    return "unstable" if flaky or sample.fails_critical else "same"
