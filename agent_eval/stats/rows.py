"""The rows of the gate table."""

from collections.abc import Sequence
from typing import Literal

from agent_eval.core.finding import Gate
from agent_eval.core.results import GateResult
from agent_eval.core.trial import SideName
from agent_eval.stats import thresholds as standards
from agent_eval.stats.measures import COST, LATENCY, SCORE, TOKENS, Measure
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


def _row(gate: Gate, figures: Sequence[str], limit: str, *, errored: bool, idle: Idle | None) -> GateResult:
    base, head = figures
    if idle == "off":
        return GateResult(gate=gate, state="off", base=base, head=head)
    return GateResult(
        gate=gate, state="error" if errored else idle or "pass", base=base, head=head, limit=limit
    )


def _head_errored(samples: Sequence[Sample]) -> bool:
    return any(sample.head_stalled for sample in samples)


def _means(samples: Sequence[Sample]) -> list[str]:
    return ["" if mean is None else SCORE.show(mean) for mean in standards.means(samples)]


def _critical(suite: Suite) -> GateResult:
    samples = [sample for sample in suite.samples if sample.critical]
    sides = ([trial for sample in samples for trial in sample.trials(side)] for side in SIDES)
    figures = [f"{sum(t.passed for t in trials)}/{len(trials)} trials" if trials else "" for trials in sides]
    minimum = suite.gates.min_critical_pass_rate
    limit = "all pass" if minimum == 1 else f"no case worse, or under {100 * minimum:g}%"
    return _row("critical", figures, limit, errored=_head_errored(samples), idle=None if samples else "off")


def _score(suite: Suite) -> GateResult:
    samples, gates = standards.scored(suite), suite.gates
    limit, errored = f"at least {gates.min_score:g}", _head_errored(samples)
    if gates.min_score_gain is not None:
        limit += f", gain of {gates.min_score_gain:g}"
        errored = any(sample.errored for sample in samples)
    return _row("score", _means(samples), limit, errored=errored, idle=None if samples else "not measured")


def _regression(suite: Suite) -> GateResult:
    drop = suite.gates.max_score_drop
    limit = f"no case worse, mean down at most {drop:g}" if drop else "no confirmed drop"
    errored = any(sample.errored for sample in suite.samples)
    return _row("regression", _means(suite.existing or suite.samples), limit, errored=errored, idle=None)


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
    values = (typical(compared or samples, measure, side) for side in SIDES)
    figures = ["" if value is None else measure.show(value) for value in values]
    errored = any(sample.errored for sample in samples) if relative is not None else _head_errored(samples)
    idle: Idle | None = None
    if not limits:
        idle = "off"
    elif not compared and absolute is None:
        idle = "not measured"
    return _row(gate, figures, ", ".join(limits), errored=errored, idle=idle)
