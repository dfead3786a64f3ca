"""Builds the report from what the stages returned."""

from dataclasses import dataclass, field

from agent_eval.core.finding import Finding, Gate
from agent_eval.core.options import Options
from agent_eval.core.results import GateResult, Measurement
from agent_eval.plan.plan import Plan
from agent_eval.report.format import Report
from agent_eval.run.stored.shards import Shard

_GATES_WITHOUT_TRIALS: tuple[Gate, ...] = ("rules", "lint", "coverage", "permissions")


@dataclass(frozen=True)
class Stages:
    """What the stages returned. Those that a run did not reach keep their defaults."""

    base: str | None = None
    head: str | None = None
    plan: Plan | None = None
    plan_findings: list[Finding] = field(default_factory=list)
    measurement: Measurement = field(default_factory=Measurement)
    shard: Shard | None = None
    accept_token: str | None = None
    reused_trials: int = 0


def build_report(
    options: Options,
    stages: Stages,
    errors: list[Finding],
    *,
    agent_calls: int,
    spend_usd: float | None,
    duration_s: float,
) -> Report:
    """`errors` are what stopped the run."""
    plan, measurement = stages.plan, stages.measurement
    findings = [*errors, *stages.plan_findings, *measurement.findings]
    suites, selections, changes = (plan.suites, plan.selections, plan.changes) if plan else ([], [], [])
    guards = sum(len(selection.suite.config.guards) for selection in selections)
    report = Report(
        mode=options.mode,
        evaluated=measurement.evaluated,
        base=stages.base,
        head=stages.head,
        working_tree=options.working_tree,
        changed=[change.path for change in changes if change.is_behaviour],
        findings=findings,
        accept_token=stages.accept_token,
        gates=_gate_table(measurement, findings, guards),
        cases=measurement.cases,
        sensitivity=measurement.sensitivity,
        files=measurement.files,
        probes=measurement.probes,
        request_changes=measurement.request_changes,
        permissions=plan.permissions if plan else [],
        watched=list(dict.fromkeys(line for suite in suites for line in suite.config.paths)),
        suites=measurement.priced or [selection.summary() for selection in selections],
        history=measurement.history,
        notes=[*plan.notes, *measurement.notes, *plan.acceptances.notes] if plan else [],
        agent_calls=agent_calls,
        reused_trials=stages.reused_trials,
        spend_usd=spend_usd,
        duration_s=round(duration_s, 2),
        shard=stages.shard,
    )
    if report.mode == "compare" and report.verdict != "error":
        report.difference = "worse" if findings else "better" if measurement.gained else "none"
    return report


def _gate_table(measurement: Measurement, findings: list[Finding], guards: int) -> list[GateResult]:
    found = [finding.gate for finding in findings]
    guards_ran = "guard" in found or (guards and measurement.evaluated)
    rows = [
        *([_guard_row(guards, found.count("guard"))] if guards_ran else []),
        *measurement.gates,
        *(GateResult(gate=gate, state="fail") for gate in _GATES_WITHOUT_TRIALS if gate in found),
    ]
    return [_with_findings(row, findings) for row in rows]


def _guard_row(guards: int, failed: int) -> GateResult:
    return GateResult(
        gate="guard",
        state="fail" if failed else "pass",
        head=f"{guards - failed} of {guards} hold",
        head_value=guards - failed,
        unit="guards",
        limit="all",
    )


def _with_findings(row: GateResult, findings: list[Finding]) -> GateResult:
    of_any_suite = row.gate in _GATES_WITHOUT_TRIALS
    own = [each for each in findings if each.gate == row.gate and (of_any_suite or each.suite == row.suite)]
    if not own:
        return row
    state = "accepted" if all(finding.accepted for finding in own) else "fail"
    cases = list(dict.fromkeys(finding.case for finding in own if finding.case))
    return row.model_copy(update={"state": state, "cases": cases})
