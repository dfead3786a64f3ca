"""The findings of the gates `critical`, `score` and `regression`."""

from collections.abc import Iterator
from statistics import fmean

from agent_eval.core.finding import Finding
from agent_eval.core.text import count
from agent_eval.stats import thresholds as standards
from agent_eval.stats.measures import SCORE
from agent_eval.stats.samples import ROUNDING, Sample, Suite
from agent_eval.stats.sequential import SequentialTest
from agent_eval.stats.wording import apart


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


def critical(suite: Suite, inquiry: SequentialTest) -> Iterator[Finding]:
    minimum = suite.gates.min_critical_pass_rate
    demand = "every trial" if minimum == 1 else f"{100 * minimum:g}% of its trials"
    fix = (
        f"A critical case must pass {demand} (`min_critical_pass_rate`). "
        "Head is not confirmed worse than base: the case is flaky, or fails there too."
    )
    for sample, rate_test in inquiry.pass_rate_tests.items():
        worse = inquiry.confirmed(sample, "regression")
        if sample.case.key.suite != suite.name or not (worse or rate_test.confirmed):
            continue
        acceptable = not sample.errored and not worse
        yield Finding(
            gate="critical",
            suite=suite.name,
            case=sample.case.key.id,
            message=_record(sample),
            fix=fix if acceptable else None,
            acceptable=acceptable,
        )


def regression(suite: Suite, inquiry: SequentialTest) -> Iterator[Finding]:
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
    under_floor, no_gain = list(_under_floor(suite)), list(_no_gain(suite))
    base, least = standards.mean_score(standards.scored(suite), "base"), suite.gates.min_score
    if under_floor and not no_gain and base is not None and base < least - ROUNDING:
        message = f"{under_floor[0]} Base is under it too, at {apart(base, least)[0]}."
        fix = "Fix the failing cases, mark them `known_failing: REASON`, or lower `min_score`."
        yield Finding(gate="score", suite=suite.name, message=message, fix=fix, acceptable=True)
    elif under_floor or no_gain:
        yield Finding(gate="score", suite=suite.name, message=" ".join(under_floor + no_gain))
    for sample in suite.samples:
        failures = standards.added_failures(sample)
        if 2 * failures >= len(sample.pairs):
            yield _added_finding(sample, failures)


def nothing_passed(suite: Suite) -> Iterator[Finding]:
    if not standards.nothing_passed(suite):
        return
    trials = count(sum(len(sample.completed("head")) for sample in suite.samples), "trial")
    on_base = any(trial.passed for sample in suite.samples for trial in sample.trials("base"))
    yield Finding(
        gate="score",
        suite=suite.name,
        message=f"Head passed none of its {trials}{'' if on_base else ', and neither did base'}.",
        fix="Read the answers: the agent may not work here at all. "
        "Mark a case that it cannot pass yet `known_failing: REASON`.",
        acceptable=True,
    )


def _under_floor(suite: Suite) -> Iterator[str]:
    head, floor = standards.mean_score(standards.scored(suite), "head"), standards.floor(suite)
    if floor and floor.missed and head is not None:
        reached, least = apart(head, suite.gates.min_score)
        yield f"Head's mean score is {reached}, under the `min_score` of {least}."


def _no_gain(suite: Suite) -> Iterator[str]:
    samples, gain = standards.gaining(suite), standards.gain(suite)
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
    key, head = sample.case.key, [pair for pair in sample.pairs if pair.head.error is None]
    record = f"passed {len(head) - failures} of {count(len(head), 'trial')} on head"
    if sample.case.added:
        message = f"The added case `{key.id}` {record}, and must pass most."
        fix = "Make the agent pass it, or give the case `known_failing: REASON`."
    else:
        message = f"The checks added to `{key.id}` {record}, and must pass most."
        fix = "Make the agent pass them, or move them to a new case with `known_failing: REASON`."
    return Finding(gate="score", suite=key.suite, case=key.id, message=message, fix=fix)
