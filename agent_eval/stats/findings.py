"""The findings of the gates that need trials."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean

from agent_eval.core.crashes import cause_of, signature
from agent_eval.core.finding import Finding
from agent_eval.core.text import count
from agent_eval.core.trial import NOT_RUN, SideName
from agent_eval.stats import thresholds
from agent_eval.stats.measures import (
    ABSOLUTE,
    COST,
    SCORE,
    TOKENS,
    Comparison,
    Measure,
    UsageGate,
    cost_measure,
    typical,
)
from agent_eval.stats.samples import ROUNDING, SIDES, Sample, SuiteSample
from agent_eval.stats.sequential import SequentialTest
from agent_eval.stats.unexercised import unexercised_findings

MOST_NAMED = 3
BASE_ALONE = "Where base alone is broken, this can be accepted, and head is then judged by itself."
REPORT_COST = "Have the agent report `cost_usd`, or give its model a `price`."


def suite_findings(suite: SuiteSample, sequential: SequentialTest, *, head_completed: bool) -> list[Finding]:
    """`head_completed` says that no suite has an error on head which redraws could not replace."""
    on_scores = [*_critical(suite, sequential), *_score(suite, sequential), *_regression(suite, sequential)]
    return [
        *(on_scores or _nothing_passed(suite)),
        *_missed_steps(suite),
        *unexercised_findings(suite.samples, sequential.unexercised),
        *_more_errors_on_head(suite, sequential.erroring_more(suite)),
        *_usage(suite, sequential, "cost"),
        *_usage(suite, sequential, "latency"),
        *_errors(suite, head_completed=head_completed),
    ]


def _named(samples: Sequence[Sample]) -> str:
    names = ", ".join(f"`{sample.case.key.id}`" for sample in samples[:MOST_NAMED])
    more = len(samples) - MOST_NAMED
    return f"{names} and {more:,} more" if more > 0 else names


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
    for sample, rate_test in sequential.pass_rate_tests.items():
        worse = sequential.confirmed(sample, "regression")
        if sample.case.key.suite != suite.name or not (worse or rate_test.confirmed):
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
    for sample in (each for each in suite.samples if not each.case.known_failing):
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
    floor, no_gain = _under_floor(suite, worse=sequential.worse(suite)), list(_no_gain(suite))
    if no_gain:
        yield Finding(
            gate="score", kind="no-gain", message=" ".join([floor.message, *no_gain] if floor else no_gain)
        )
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
    (base, head), least = (
        (thresholds.mean_score(thresholds.scored(suite), s) for s in SIDES),
        suite.gates.min_score,
    )
    on_head, on_base = thresholds.floor(suite), thresholds.base_floor(suite)
    if head is None or not on_head or not on_head.missed or not (on_head.clear or worse):
        return None
    message = "Head's mean score is {}, under the `min_score` of {}.".format(*apart(head, least))
    if len(suite.sampled) < len(suite.skipped):
        message += f" It is estimated with {len(suite.sampled):,} of {len(suite.skipped):,} skipped cases."
    if base is None or not on_base or (on_head.clear and on_base.clear and not on_base.missed):
        return Finding(gate="score", kind="under-min-score", message=message)
    message += f" Base is {'under it too, ' if on_base.missed else ''}at {apart(base, least)[0]}."
    fix = "Fix the failing cases, mark them `known_failing: REASON`, or lower `min_score`."
    return Finding(gate="score", kind="under-min-score", message=message, fix=fix, acceptable=True)


def _no_gain(suite: SuiteSample) -> Iterator[str]:
    samples, gain = thresholds.gaining(suite), thresholds.gain(suite)
    if not gain or not gain.missed:
        return
    demand = f"`min_score_gain` demands a gain of {suite.gates.min_score_gain:g}"
    base, head = thresholds.means(samples)
    if not samples:
        yield f"{demand}, and no case counts towards the mean score."
    elif base is not None and head is not None:
        before, after = apart(base, head)
        yield f"The mean score went from {before} to {after}, and {demand}."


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


def error_causes(suite: SuiteSample, side: SideName) -> dict[str, Counter[Sample]]:
    """The first text of each distinct error, with the trials of each case that it ended. Redrawn errors
    are left out where the case was completed in the end."""
    found: dict[str, Counter[Sample]] = defaultdict(Counter)
    first: dict[str, str] = {}
    for sample in thresholds.must_complete(suite):
        if not sample.has_errors(side):
            continue
        for trial in sample.trials(side):
            if trial.error is not None:
                found[first.setdefault(signature(trial.error), trial.error)][sample] += 1
    return found


def _describe(side: SideName, cause: str, trials: Counter[Sample]) -> str:
    return f"{count(trials.total(), 'trial')} of {_named(list(trials))} errored on {side}: {cause}"


def _more_errors_on_head(suite: SuiteSample, samples: Sequence[Sample]) -> Iterator[Finding]:
    """Redraws must not hide a change that makes the agent crash or hang now and then."""
    base, head = (
        [(s, trial.error) for s in samples for trial in s.trials(side) if trial.error is not None]
        for side in SIDES
    )
    if not head:
        return
    trials = count(sum(len(sample.trials("head")) for sample in samples), "trial")
    affected = [sample for sample, _ in Counter(sample for sample, _ in head).most_common()]
    commonest = Counter(cause for _, cause in head).most_common(1)[0][0]
    yield Finding(
        gate="regression",
        kind="more-errors",
        message=f"Head errors more often than base: {len(head):,} of {trials}, "
        f"against {len(base):,} on base, in {_named(affected)}. The most common error:\n{commonest}",
        fix="Find what in this change makes the agent crash or time out.",
        acceptable=not any(sample.critical for sample in affected),
    )


def _errors(suite: SuiteSample, *, head_completed: bool) -> Iterator[Finding]:
    if unfinished := [
        s for s in suite.with_results if s.errored and any(NOT_RUN in pair for pair in s.pairs)
    ]:
        message = f"The run stopped before it finished {_named(unfinished)}."
        yield Finding(gate="error", kind="unfinished", message=message)
    for cause, trials in error_causes(suite, "head").items():
        case = next(iter(trials)).case.key.id if len(trials) == 1 else None
        yield Finding(
            gate="error",
            kind="trial-errors",
            case=case,
            message=_describe("head", cause, trials),
            cause=cause_of(cause),
        )
    # One finding without a case, so that its acceptance holds whichever trials break on the next run.
    on_base = [_describe("base", cause, trials) for cause, trials in error_causes(suite, "base").items()]
    if len(on_base) > MOST_NAMED:
        on_base[MOST_NAMED:] = [f"Base had {count(len(on_base) - MOST_NAMED, 'other error')}."]
    if on_base:
        yield Finding(
            gate="error",
            kind="base-errors",
            message="\n".join(on_base),
            cause=cause_of(next(iter(error_causes(suite, "base")))),
            fix=BASE_ALONE if head_completed else None,
            acceptable=head_completed,
        )


def _rise(samples: Sequence[Sample], comparison: Comparison) -> str:
    measure = comparison.measure
    base, head = (typical(samples, measure, side) or 0 for side in ("base", "head"))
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
    limit = getattr(suite.gates, key)
    if limit is None:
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


def _lost(samples: Sequence[Sample], measure: Measure) -> list[Sample]:
    """The cases for which head has stopped reporting what base reports."""

    def share(sample: Sample, side: SideName) -> float:
        trials = sample.completed(side)
        return len(measure.values(trials)) / len(trials)

    shares = {s: (share(s, "base"), share(s, "head")) for s in samples}
    base_total, head_total = (sum(pair[side] for pair in shares.values()) for side in (0, 1))
    # Where base leaves gaps too, a gap on head is chance, unless most of the figures are gone.
    if any(0 < base < 1 for base, _ in shares.values()) and head_total > base_total / 2:
        return []
    return [sample for sample, (base, head) in shares.items() if head < base / 2]


def unknown_cost(suite: SuiteSample, *, head_completed: bool) -> Finding | None:
    """An error where the cost gate has been asked for, or used to work, and cannot be judged."""
    gates = suite.gates

    def error(cause: str, samples: Sequence[Sample], fix: str) -> Finding:
        return Finding(gate="error", kind="cost-unknown", message=f"{cause} {_named(samples)}.", fix=fix)

    if gates.max_cost_usd is not None:
        heads = {sample: sample.completed("head") for sample in suite.samples}
        if unknown := [s for s, head in heads.items() if head and 2 * len(COST.values(head)) <= len(head)]:
            return error("`max_cost_usd` is set, but head's cost is unknown for", unknown, REPORT_COST)
    if gates.max_cost_increase is None:
        return None
    ran = [sample for sample in suite.existing if sample.completed("base") and sample.completed("head")]
    if lost := _lost(ran, COST):
        return error("Base reports a cost and head does not, for", lost, REPORT_COST)
    unpriced = [sample for sample in ran if cost_measure(sample) is TOKENS]
    if lost := _lost(unpriced, TOKENS):
        return error("Base reports tokens and head does not, for", lost, "Have the agent report its tokens.")
    unknown = [sample for sample in unpriced if not sample.errored and not TOKENS.paired(sample.pairs)]
    if not unknown or "max_cost_increase" not in gates.model_fields_set:
        return None
    if on_head := [s for s in unknown if not any(m.values(s.trials("head")) for m in (COST, TOKENS))]:
        return error(
            "`max_cost_increase` is set, but neither cost nor tokens are known for", on_head, REPORT_COST
        )
    finding = error("`max_cost_increase` is set, but base's cost is unknown for", unknown, BASE_ALONE)
    finding.acceptable = head_completed
    return finding
