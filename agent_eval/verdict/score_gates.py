"""The findings of the gates `critical`, `score` and `regression`."""

from collections.abc import Iterator
from statistics import fmean

from agent_eval.reports.report import Finding
from agent_eval.reports.wording import count
from agent_eval.verdict import standards
from agent_eval.verdict.inquiry import Inquiry
from agent_eval.verdict.measures import SCORE
from agent_eval.verdict.samples import Sample, Suite
from agent_eval.verdict.wording import apart


def _record(sample: Sample) -> str:
    base, head = sample.completed("base"), sample.completed("head")
    passed = sum(trial.passed for trial in head)
    on_head = f"`{sample.case.key.id}` passed {passed} of {count(len(head), 'trial')} on head"
    if not base:
        return f"{on_head}, and no trial completed on base."
    record = f"{on_head} and {sum(trial.passed for trial in base)} of {len(base)} on base"
    if all(trial.score == trial.passed for trial in base + head):
        return f"{record}."
    after, before = apart(fmean(SCORE.values(head)), fmean(SCORE.values(base)))
    return f"{record}, with a mean score of {after} against {before}."


def critical(suite: Suite, inquiry: Inquiry) -> Iterator[Finding]:
    for sample in suite.samples:
        if not sample.fails_critical:
            continue
        acceptable = not sample.errored and not inquiry.confirmed(sample, "regression")
        flaky = "Head is not confirmed worse than base: the case is flaky, or fails there too."
        yield Finding(
            gate="critical",
            suite=suite.name,
            case=sample.case.key.id,
            message=_record(sample),
            fix=f"A critical case must pass every trial. {flaky}" if acceptable else None,
            acceptable=acceptable,
        )


def regression(suite: Suite, inquiry: Inquiry) -> Iterator[Finding]:
    for sample in suite.samples:
        if inquiry.confirmed(sample, "regression"):
            yield Finding(
                gate="regression",
                suite=suite.name,
                case=sample.case.key.id,
                message=_record(sample),
                acceptable=not sample.critical,
            )
    if not inquiry.dropped(suite):
        return
    base, head = standards.means(suite.existing)
    tolerance = standards.tolerance(suite)
    if base is None or head is None or (tolerance and not tolerance.missed):
        return
    before, after = apart(base, head)
    beyond = (
        f", more than the {suite.gates.max_score_drop:g} that `max_score_drop` allows" if tolerance else ""
    )
    message = f"The mean score of {count(len(suite.existing), 'case')} fell from {before} to {after}{beyond}."
    yield Finding(gate="regression", suite=suite.name, message=message, acceptable=True)


def score(suite: Suite) -> Iterator[Finding]:
    if shortfalls := list(_shortfalls(suite)):
        yield Finding(gate="score", suite=suite.name, message=" ".join(shortfalls))
    for sample in suite.samples:
        failures = standards.added_failures(sample)
        if 2 * failures >= len(sample.pairs):
            yield _added_finding(sample, failures)


def _shortfalls(suite: Suite) -> Iterator[str]:
    samples = standards.scored(suite)
    head = standards.mean_score(samples, "head")
    floor, gain = standards.floor(suite), standards.gain(suite)
    if floor and floor.missed and head is not None:
        reached, least = apart(head, suite.gates.min_score)
        yield f"Head's mean score is {reached}, under the `min_score` of {least}."
    if not gain or not gain.missed:
        return
    demand = f"`min_score_gain` demands a gain of {suite.gates.min_score_gain:g}"
    base, head = standards.means(samples)
    if not samples:
        yield f"{demand}, and no case counts towards the mean score."
    elif base is not None and head is not None:
        before, after = apart(base, head)
        yield f"The mean score went from {before} to {after}, and {demand}."


def _added_finding(sample: Sample, failures: int) -> Finding:
    key, head = sample.case.key, sample.completed("head")
    record = f"passed {len(head) - failures} of {count(len(head), 'trial')} on head"
    if sample.case.added:
        message = f"The added case `{key.id}` {record}, and must pass most."
        fix = "Make the agent pass it, or give the case `known_failing: REASON`."
    else:
        message = f"The checks added to `{key.id}` {record}, and must pass most."
        fix = "Make the agent pass them, or move them to a new case with `known_failing: REASON`."
    return Finding(gate="score", suite=key.suite, case=key.id, message=message, fix=fix)
