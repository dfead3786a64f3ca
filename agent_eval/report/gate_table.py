"""The rows of the gate table that need no trials."""

from agent_eval.core.finding import Gate
from agent_eval.core.results import GateResult
from agent_eval.plan.plan import Plan
from agent_eval.report.format import Report


def complete_gate_table(report: Report, plan: Plan) -> None:
    """Adds the gates that need no trials, and marks those whose findings are all accepted."""
    found = {finding.gate for finding in report.findings}
    guards = sum(len(selection.suite.config.guards) for selection in plan.selections)
    if "guard" in found or (guards and report.evaluated):
        failed = sum(finding.gate == "guard" for finding in report.findings)
        held = f"{guards - failed} of {guards} hold"
        report.gates.insert(
            0, GateResult(gate="guard", state="fail" if failed else "pass", head=held, limit="all")
        )
    static: tuple[Gate, ...] = ("rules", "coverage", "permissions")
    report.gates += (GateResult(gate=gate, state="fail") for gate in static if gate in found)
    for row in report.gates:
        own = [
            f for f in report.findings if f.gate == row.gate and (row.gate in static or f.suite == row.suite)
        ]
        if own and all(finding.accepted for finding in own):
            row.state = "accepted"
