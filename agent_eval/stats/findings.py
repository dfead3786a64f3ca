"""The findings about what the trials measured: scores, cost and latency."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from agent_eval.core.finding import Finding
from agent_eval.core.text import count
from agent_eval.core.trial import SideName
from agent_eval.stats import thresholds
from agent_eval.stats.errors import more_errors_on_head
from agent_eval.stats.measures import ABSOLUTE, SCORE, Comparison, UsageGate, typical
from agent_eval.stats.samples import ROUNDING, SIDES, Sample, SuiteSample
from agent_eval.stats.sequential import SequentialTest
from agent_eval.stats.unexercised import unexercised_findings


def suite_findings(suite: SuiteSample, sequential: SequentialTest) -> list[Finding]:
    on_scores = [*_critical(suite, sequential), *_score(suite, sequential), *_regression(suite, sequential)]
    return [
        *(on_scores or _nothing_passed(suite)),
        *_missed_steps(suite),
        *unexercised_findings(suite.samples, sequential.unexercised),
        *more_errors_on_head(suite, sequential.erroring_more(suite)),
        *_usage(suite, sequential, "cost"),
        *_usage(suite, sequential, "latency"),
    ]


def apart(first: float, second: float) -> tuple[str, str]:
    """Two scores, with enough digits to tell them apart."""
    digits = next((n for n in range(2, 7) if f"{first:.{n}f}" != f"{second:.{n}f}"), 2)
    return f"{first:.{digits}f}", f"{second:.{digits}f}"


def _pass_counts(sample: Sample) -> str:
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


def _critical(suite: SuiteSample, sequential: SequentialTest) -> Iterator[Finding]:
    minimum = suite.gates.min_critical_pass_rate
    demand = "every trial" if minimum == 1 else f"{100 * minimum:g}% of its trials"
    fix = (
        f"A critical case must pass {demand} (`min_critical_pass_rate`). "
        "Head is not confirmed worse than base: the case is flaky, or fails there too."
    )
    for sample in suite.samples:
        worse = sequential.confirmed(sample, "regression")
        if not sample.critical or not (worse or sequential.pass_rate_tests[sample].confirmed):
            continue
        acceptable = not sample.errored and not worse
        yield Finding(
            gate="critical",
            kind="critical-fails",
            case=sample.case.key.id,
            message=_pass_counts(sample),
            fix=fix if acceptable else None,
            acceptable=acceptable,
        )


def _missed_steps(suite: SuiteSample) -> Iterator[Finding]:
    """Such a case compares nothing. One that the change adds may need what only head has."""
    for sample in suite.samples:
        if sample.case.known_failing:
            continue
        sides: list[SideName] = ["head"] if sample.case.added else ["head", "base"]
        for side in sides:
            summaries = [trial.summary for trial in sample.completed(side) if trial.summary]
            if summaries and all(each.missed_step for each in summaries):
                message = (
                    f"`{sample.case.key.id}` never got past its `steps` on {side}. {summaries[0].gave_up}"
                )
                yield Finding(
                    gate="regression",
                    kind="step-not-taken",
                    case=sample.case.key.id,
                    message=message[:600],
                    fix="Restore the tool, file or permission that the step needs, or change the case."
                    if side == "head"
                    else "If the change is meant to allow the step, accept this finding.",
                    acceptable=True,
                )
                break


def _regression(suite: SuiteSample, sequential: SequentialTest) -> Iterator[Finding]:
    for sample in suite.samples:
        if sequential.confirmed(sample, "regression"):
            yield Finding(
                gate="regression",
                kind="case-worse",
                case=sample.case.key.id,
                message=_pass_counts(sample),
                acceptable=not sample.critical,
            )
    if not sequential.dropped(suite):
        return
    base, head = thresholds.means(suite.existing)
    tolerance = thresholds.tolerance(suite)
    if base is None or head is None or (tolerance and not tolerance.missed):
        return
    before, after = apart(base, head)
    beyond = (
        f", more than the {suite.gates.max_score_drop:g} that `max_score_drop` allows" if tolerance else ""
    )
    message = f"The mean score of {count(len(suite.existing), 'case')} fell from {before} to {after}{beyond}."
    yield Finding(gate="regression", kind="score-drop", message=message, acceptable=True)


def _score(suite: SuiteSample, sequential: SequentialTest) -> Iterator[Finding]:
    floor = _under_floor(suite, worse=sequential.worse(suite))
    if no_gain := _no_gain(suite):
        message = f"{floor.message} {no_gain}" if floor else no_gain
        yield Finding(gate="score", kind="no-gain", message=message)
    elif floor:
        yield floor
    for sample in suite.samples:
        failures = thresholds.added_failures(sample)
        if 2 * failures >= len(sample.pairs):
            yield _added_finding(sample, failures)


def _nothing_passed(suite: SuiteSample) -> Iterator[Finding]:
    if not thresholds.nothing_passed(suite):
        return
    samples = suite.with_results
    trials = count(sum(len(sample.completed("head")) for sample in samples), "trial")
    on_base = any(trial.passed for sample in samples for trial in sample.trials("base"))
    yield Finding(
        gate="score",
        kind="nothing-passed",
        message=f"Head passed none of its {trials}{'' if on_base else ', and neither did base'}.",
        fix="Read the answers: the agent may not work here at all. "
        "Mark a case that it cannot pass yet `known_failing: REASON`.",
        acceptable=True,
    )


def _under_floor(suite: SuiteSample, *, worse: bool) -> Finding | None:
    """Noise alone neither fails the floor, nor makes the finding one that cannot be accepted."""
    least, on_head = suite.gates.min_score, thresholds.floor(suite)
    if not on_head or not on_head.missed or not (on_head.clear or worse):
        return None
    base, head = (thresholds.mean_score(thresholds.scored(suite), side) for side in SIDES)
    if head is None:
        return None
    message = "Head's mean score is {}, under the `min_score` of {}.".format(*apart(head, least))
    if len(suite.sampled) < len(suite.skipped):
        message += f" It is estimated with {len(suite.sampled):,} of {len(suite.skipped):,} skipped cases."
    on_base = thresholds.base_floor(suite)
    if base is None or not on_base or (on_head.clear and on_base.clear and not on_base.missed):
        return Finding(gate="score", kind="under-min-score", message=message)
    message += f" Base is {'under it too, ' if on_base.missed else ''}at {apart(base, least)[0]}."
    fix = "Fix the failing cases, mark them `known_failing: REASON`, or lower `min_score`."
    return Finding(gate="score", kind="under-min-score", message=message, fix=fix, acceptable=True)


def _no_gain(suite: SuiteSample) -> str | None:
    samples, gain = thresholds.gaining(suite), thresholds.gain(suite)
    if not gain or not gain.missed:
        return None
    demand = f"`min_score_gain` demands a gain of {suite.gates.min_score_gain:g}"
    if not samples:
        return f"{demand}, and no case counts towards the mean score."
    base, head = thresholds.means(samples)
    if base is None or head is None:
        return None
    before, after = apart(base, head)
    return f"The mean score went from {before} to {after}, and {demand}."


def _added_finding(sample: Sample, failures: int) -> Finding:
    key, head = sample.case.key, [pair for pair in sample.pairs if pair.head.error is None]
    record = f"passed {len(head) - failures} of {count(len(head), 'trial')} on head"
    if sample.case.added:
        message = f"The new or edited case `{key.id}` {record}, and must pass most."
        fix = "Make the agent pass it, or give the case `known_failing: REASON`."
    else:
        message = f"The checks added to `{key.id}` {record}, and must pass most."
        fix = "Make the agent pass them, or move them to a new case with `known_failing: REASON`."
    return Finding(gate="score", kind="added-case-fails", case=key.id, message=message, fix=fix)


def _rise(samples: Sequence[Sample], comparison: Comparison) -> str:
    measure = comparison.measure
    base, head = (typical(samples, measure, side) or 0 for side in SIDES)
    share = f" ({head / base - 1:+.0%})" if base else ""
    return (
        f"went from {measure.show(base)} to {measure.show(head)} a trial{share}, "
        f"and `max_{measure.gate}_increase` allows {comparison.limit:+.0%}."
    )


def _case_messages(
    sample: Sample, suite: SuiteSample, sequential: SequentialTest, gate: UsageGate
) -> Iterator[str]:
    subject = f"The median {gate} of `{sample.case.key.id}`"
    if test := sequential.confirmed(sample, gate):
        yield f"{subject} {_rise([sample], test.comparison)}"
    measure, key = ABSOLUTE[gate]
    if (limit := getattr(suite.gates, key)) is None:
        return
    head = measure.median(sample.trials("head"))
    if head is not None and head > limit * (1 + ROUNDING):
        yield f"{subject} is {measure.show(head)} on head, above the `{key}` of {measure.show(limit)}."


def _suite_messages(suite: SuiteSample, sequential: SequentialTest, gate: UsageGate) -> Iterator[str]:
    for measure, test in sequential.suite_tests[suite].items():
        if measure.gate == gate and test.confirmed:
            samples = sequential.compared(suite, measure)
            over = test.comparison.over_limit(samples) or samples
            where = f"In {len(over):,} of {count(len(samples), 'case')}"
            yield f"{where}, {gate} {_rise(over, test.comparison)}"


def _usage(suite: SuiteSample, sequential: SequentialTest, gate: UsageGate) -> Iterator[Finding]:
    for sample in suite.samples:
        if message := " ".join(_case_messages(sample, suite, sequential, gate)):
            yield Finding(
                gate=gate, kind=f"more-{gate}", case=sample.case.key.id, message=message, acceptable=True
            )
    if message := " ".join(_suite_messages(suite, sequential, gate)):
        yield Finding(gate=gate, kind=f"more-{gate}", message=message, acceptable=True)
