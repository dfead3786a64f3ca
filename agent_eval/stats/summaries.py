"""The figures of a run: each case's counts, medians, outcomes and status, and the rows of the gate table."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from math import sqrt
from statistics import fmean

from agent_eval.core.finding import Finding, Gate
from agent_eval.core.results import CaseResult, GateResult, Outcome, SideResult, Status
from agent_eval.core.trial import SideName, Trial, events_digest
from agent_eval.stats import thresholds
from agent_eval.stats.measures import (
    ABSOLUTE,
    COST,
    LATENCY,
    PASSED,
    SCORE,
    TOKENS,
    Measure,
    UsageGate,
    typical,
    variance,
)
from agent_eval.stats.samples import ROUNDING, SIDES, Sample, SuiteSample
from agent_eval.stats.sequential import SequentialTest

# Four pairs won outright just reach this many standard errors.
CLEAR_GAIN = 2.6
NOTABLE_DROP = 0.2


def case_result(sample: Sample, sequential: SequentialTest) -> CaseResult:
    case, base, head = sample.case, _side(sample, "base"), _side(sample, "head")
    return CaseResult(
        id=case.key.id,
        suite=case.key.suite,
        critical=case.critical,
        added=case.added,
        known_failing=case.known_failing,
        status=_status(sample, sequential, base, head),
        base=base,
        head=head,
    )


def _example(trials: list[Trial], side: SideName) -> Trial:
    if side == "base":
        return max(trials, key=lambda trial: (trial.passed, trial.error is None, trial.score))
    return min(trials, key=lambda trial: (trial.passed, trial.error is not None, trial.score))


def _ending(trial: Trial) -> Hashable:
    """The same only for trials of which one can stand for all, so that the report loses nothing."""
    summary = trial.summary
    if trial.error is not None or summary is None:
        seen = trial.transcript and events_digest(trial.transcript.load())
        return trial.error, trial.passed, trial.score, seen
    checks = tuple(grade.passed or grade.reason for grade in trial.grades)
    return checks, trial.score, summary.answer_digest, summary.events_digest, summary.skills, summary.gave_up


def _outcomes(trials: list[Trial], example: Trial) -> list[Outcome]:
    """The example's first, and then the most frequent."""
    groups: dict[Hashable, list[Trial]] = defaultdict(list)
    for trial in trials:
        groups[_ending(trial)].append(trial)
    first = _outcome(example, len(groups.pop(_ending(example))))
    others = sorted(groups.values(), key=len, reverse=True)
    return [first, *(_outcome(alike[0], len(alike)) for alike in others)]


def _outcome(trial: Trial, count: int) -> Outcome:
    outcome = Outcome.model_validate(trial)
    outcome.count, outcome.distinct_answers = count, 1 if trial.summary else 0
    return outcome


def _side(sample: Sample, side: SideName) -> SideResult:
    trials = sample.trials(side)
    if sample.drift is not None:  # All that is left of memory ran now.
        trials = [replace(trial, remembered=False) for trial in trials]
    completed = [trial for trial in trials if trial.error is None]
    redrawn = [] if sample.has_errors(side) else [trial.error for trial in trials if trial.error is not None]
    shown = completed if redrawn and completed else trials
    return SideResult(
        trials=len(trials),
        passed=sum(trial.passed for trial in completed),
        remembered=sum(trial.remembered for trial in trials),
        errors=len(trials) - len(completed),
        redrawn=len(redrawn),
        redrawn_error=redrawn[0] if redrawn else None,
        score=fmean(SCORE.values(completed)) if completed else None,
        cost_usd=COST.median(completed),
        tokens=TOKENS.median(completed),
        latency_ms=LATENCY.median(completed),
        outcomes=_outcomes(trials, _example(shown, side)) if shown else [],
    )


def _improved(sample: Sample) -> bool:
    """Whether head's gain is larger than a random split of the same scores would give."""
    pairs = sample.fresh
    gain = fmean([pair.head.score - pair.base.score for pair in pairs] or [0])
    if gain <= ROUNDING:
        return False
    scores = [trial.score for pair in pairs for trial in pair]
    return gain >= CLEAR_GAIN * sqrt(2 * variance(scores) / len(pairs))


def _status(sample: Sample, sequential: SequentialTest, base: SideResult, head: SideResult) -> Status:
    if sequential.confirmed(sample, "regression"):
        return "regressed"
    if sample.errored:
        return "error"
    if _improved(sample):
        return "improved"
    test = sequential.case_tests[sample].get(SCORE)
    if test and test.bet and (test.exhausted or test.deficit >= NOTABLE_DROP * head.trials):
        return "unstable"
    if 3 * head.passed < head.completed and 3 * base.passed < base.completed:
        return "failing"
    failures = head.completed - head.passed
    flaky = failures >= 2 and 5 * failures >= head.completed
    return "unstable" if flaky or sample.fails_critical else "same"


def gate_rows(suite: SuiteSample, findings: Sequence[Finding]) -> list[GateResult]:
    cost, latency = _usage_row(suite, "cost"), _usage_row(suite, "latency")
    if any(finding.kind == "cost-unknown" for finding in findings):
        cost.state = "error"
    table = [_critical_row(suite), _score_row(suite), _regression_row(suite), cost, latency]
    for row in table:
        row.suite = suite.name
        if any(finding.gate == row.gate for finding in findings):
            row.state = "fail"
    return table


def _row(
    gate: Gate,
    measure: Measure,
    values: Sequence[float | None],
    limit: str,
    limits: Mapping[str, float | None],
    *,
    errored: bool,
    measured: bool = True,
) -> GateResult:
    """A gate none of whose `limits` is set is off."""
    row = GateResult(gate=gate, state="pass" if measured else "not measured", limit=limit, unit=measure.unit)
    row.base_value, row.head_value = values
    row.base, row.head = ("" if value is None else measure.show(value) for value in values)
    row.limits = {key: value for key, value in limits.items() if value is not None}
    if not row.limits:
        row.state = "off"
    elif errored:
        row.state = "error"
    return row


def _any_head_errored(samples: Iterable[Sample]) -> bool:
    return any(sample.head_errored for sample in samples)


def _critical_row(suite: SuiteSample) -> GateResult:
    samples = [sample for sample in suite.samples + suite.unchanged if sample.critical]
    if not samples:
        return GateResult(gate="critical", state="off", unit=PASSED.unit)
    sides = [[trial.passed for sample in samples for trial in sample.completed(side)] for side in SIDES]
    minimum = suite.gates.min_critical_pass_rate
    rates = [sum(passes) / len(passes) if passes else None for passes in sides]
    limit = "all pass" if minimum == 1 else f"no case worse, or under {100 * minimum:g}%"
    limits = {"min_critical_pass_rate": minimum}
    row = _row("critical", PASSED, rates, limit, limits, errored=_any_head_errored(samples))
    row.base, row.head = (f"{sum(passes)}/{len(passes)} trials" if passes else "" for passes in sides)
    return row


def _score_row(suite: SuiteSample) -> GateResult:
    samples, gates = thresholds.scored(suite), suite.gates
    must_complete = set(thresholds.must_complete(suite)).intersection(samples)
    limit, errored = f"at least {gates.min_score:g}", _any_head_errored(must_complete)
    if (floor := thresholds.floor(suite)) and floor.missed and not floor.clear:
        limit += " (within noise)"
    if samples and not suite.samples:
        limit += " (not applied: all cases replayed unchanged)"
    if gates.min_score_gain is not None:
        limit += f", gain of {gates.min_score_gain:g}"
        errored = any(sample.errored for sample in must_complete)
    limits = {"min_score": gates.min_score, "min_score_gain": gates.min_score_gain}
    measured = bool(samples)
    return _row("score", SCORE, thresholds.means(samples), limit, limits, errored=errored, measured=measured)


def _regression_row(suite: SuiteSample) -> GateResult:
    drop = suite.gates.max_score_drop
    limit = f"no case worse, mean down at most {drop:g}" if drop else "no confirmed drop"
    errored = any(sample.errored for sample in suite.samples)
    means = thresholds.means(suite.existing + suite.unchanged or suite.samples)
    return _row("regression", SCORE, means, limit, {"max_score_drop": drop}, errored=errored)


def _shown_measure(samples: Sequence[Sample]) -> Measure:
    for measure in (COST, TOKENS):
        if any(measure.paired(sample.pairs) for sample in samples):
            return measure
    priced = any(COST.values(pair) for sample in samples for pair in sample.pairs)
    return COST if priced else TOKENS


def _usage_row(suite: SuiteSample, gate: UsageGate) -> GateResult:
    samples = suite.existing or suite.samples
    measure = _shown_measure(samples) if gate == "cost" else LATENCY
    absolute_measure, key = ABSOLUTE[gate]
    relative, absolute = getattr(suite.gates, f"max_{gate}_increase"), getattr(suite.gates, key)
    limits = [] if relative is None else [f"{relative:+.0%}"]
    if absolute is not None:
        limits.append(f"{absolute_measure.show(absolute)} a case")
    compared = [sample for sample in suite.existing if measure.paired(sample.pairs)]
    values = [typical(compared or samples, measure, side) for side in SIDES]
    errored = (
        any(sample.errored for sample in samples) if relative is not None else _any_head_errored(samples)
    )
    measured = bool(compared) or absolute is not None
    by_key = {f"max_{gate}_increase": relative, key: absolute}
    return _row(gate, measure, values, ", ".join(limits), by_key, errored=errored, measured=measured)
