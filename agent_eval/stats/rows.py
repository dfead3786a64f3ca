"""The rows of the gate table."""

from collections.abc import Sequence
from typing import Literal

from agent_eval.core.finding import Gate
from agent_eval.core.results import GateResult
from agent_eval.core.trial import SideName
from agent_eval.stats import thresholds as standards
from agent_eval.stats.measures import COST, LATENCY, PASSED, SCORE, TOKENS, Measure
from agent_eval.stats.samples import Sample, Suite
from agent_eval.stats.usage_gates import ABSOLUTE, UsageGate, typical

Idle = Literal["not measured", "off"]
SIDES: tuple[SideName, SideName] = ("base", "head")


def rows(suite: Suite, failed: set[Gate], *, cost_unknown: bool) -> list[GateResult]:
    cost = _usage(suite, "cost")
    if cost_unknown:
        cost.state = "error"
    table = [_critical(suite), _score(suite), _regression(suite), cost, _usage(suite, "latency")]
    for row in table:
        row.suite = suite.name
        if row.gate in failed:
            row.state = "fail"
    return table


def _row(
    gate: Gate,
    measure: Measure,
    values: Sequence[float | None],
    limit: str,
    limits: dict[str, float | None],
    *,
    errored: bool,
    idle: Idle | None,
) -> GateResult:
    base, head = ("" if value is None else measure.show(value) for value in values)
    row = GateResult(
        gate=gate,
        state="off",
        base=base,
        head=head,
        base_value=values[0],
        head_value=values[1],
        unit=measure.unit,
    )
    if idle != "off":
        row.state, row.limit = "error" if errored else idle or "pass", limit
        row.limits = {key: value for key, value in limits.items() if value is not None}
    return row


def _head_errored(samples: Sequence[Sample]) -> bool:
    return any(sample.head_stalled for sample in samples)


def _critical(suite: Suite) -> GateResult:
    samples = [sample for sample in suite.samples if sample.critical]
    sides = [[trial.passed for sample in samples for trial in sample.trials(side)] for side in SIDES]
    minimum = suite.gates.min_critical_pass_rate
    row = _row(
        "critical",
        PASSED,
        [sum(passes) / len(passes) if passes else None for passes in sides],
        "all pass" if minimum == 1 else f"no case worse, or under {100 * minimum:g}%",
        {"min_critical_pass_rate": minimum},
        errored=_head_errored(samples),
        idle=None if samples else "off",
    )
    row.base, row.head = (f"{sum(passes)}/{len(passes)} trials" if passes else "" for passes in sides)
    return row


def _score(suite: Suite) -> GateResult:
    samples, gates = standards.scored(suite), suite.gates
    limit, errored = f"at least {gates.min_score:g}", _head_errored(samples)
    if gates.min_score_gain is not None:
        limit += f", gain of {gates.min_score_gain:g}"
        errored = any(sample.errored for sample in samples)
    limits = {"min_score": gates.min_score, "min_score_gain": gates.min_score_gain}
    idle: Idle | None = None if samples else "not measured"
    return _row("score", SCORE, standards.means(samples), limit, limits, errored=errored, idle=idle)


def _regression(suite: Suite) -> GateResult:
    drop = suite.gates.max_score_drop
    limit = f"no case worse, mean down at most {drop:g}" if drop else "no confirmed drop"
    errored = any(sample.errored for sample in suite.samples)
    means = standards.means(suite.existing or suite.samples)
    return _row("regression", SCORE, means, limit, {"max_score_drop": drop}, errored=errored, idle=None)


def _shown_measure(samples: Sequence[Sample]) -> Measure:
    for measure in (COST, TOKENS):
        if any(measure.paired(sample.pairs) for sample in samples):
            return measure
    priced = any(COST.values(pair) for sample in samples for pair in sample.pairs)
    return COST if priced else TOKENS


def _usage(suite: Suite, gate: UsageGate) -> GateResult:
    samples = suite.existing or suite.samples
    measure = _shown_measure(samples) if gate == "cost" else LATENCY
    absolute_measure, key = ABSOLUTE[gate]
    relative, absolute = getattr(suite.gates, f"max_{gate}_increase"), getattr(suite.gates, key)
    limits = [] if relative is None else [f"{relative:+.0%}"]
    if absolute is not None:
        limits.append(f"{absolute_measure.show(absolute)} a case")
    compared = [sample for sample in suite.existing if measure.paired(sample.pairs)]
    values = [typical(compared or samples, measure, side) for side in SIDES]
    errored = any(sample.errored for sample in samples) if relative is not None else _head_errored(samples)
    idle: Idle | None = None
    if not limits:
        idle = "off"
    elif not compared and absolute is None:
        idle = "not measured"
    by_key = {f"max_{gate}_increase": relative, key: absolute}
    return _row(gate, measure, values, ", ".join(limits), by_key, errored=errored, idle=idle)
