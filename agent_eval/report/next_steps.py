"""The "Next" line: what to fix, and whether accepting is a way to pass."""

import re
import shlex
from collections import Counter

from agent_eval.core import text
from agent_eval.core.finding import Finding, Gate
from agent_eval.core.text import count, listed, name
from agent_eval.report.format import Report
from agent_eval.report.wording import open_findings

_ADVICE: dict[Gate, str] = {
    "guard": "restore what the guard checks",
    "critical": "change the agent so that its critical cases pass",
    "score": "fix the failing cases",
    "regression": "undo what made the agent worse",
    "cost": "bring the cost down",
    "latency": "bring the latency down",
    "probe": "restore the behaviour that the probe tests",
    "rules": "restore the rules",
    "lint": "fix the broken agent files",
    "coverage": "cover the changed files with cases",
    "permissions": "take back the wider permissions",
}
_ERRORED_ON = re.compile(r" errored on (?:base|head): ")
_SAYS_RETRY = re.compile(r"\b(?:again|re-run)\b", re.IGNORECASE)


def next_steps(report: Report, *, retry: str, accept: str) -> list[str]:
    """`retry` and `accept` say how each is done where the report is read."""
    findings = open_findings(report)
    errors = [finding for finding in findings if finding.gate == "error"]
    gates = {finding.gate: None for finding in findings if finding.gate != "error"}
    if "critical" in gates:
        gates.pop("regression", None)
    advice = listed([_ADVICE[gate] for gate in gates]) if len(gates) <= 2 else "fix the findings"
    steps = [f"{advice.capitalize()}, then {retry}."] if gates else []
    if errors:
        steps.append(f"For the error: {_error_step(errors)}" if gates else _error_step(errors, retry))
    staying = [finding for finding in findings if not finding.acceptable]
    if offer := report.accept_token and _offer_to_accept(findings, accept):
        steps.append(offer)
    elif 0 < len(staying) < len(findings):
        steps[0] += f" Accepting cannot pass this run, because of {_by_gate(staying)}."
    elif staying and gates:
        steps[0] += f" {'This finding' if len(findings) == 1 else 'These findings'} cannot be accepted."
    return steps


def _error_step(errors: list[Finding], retry: str | None = None) -> str:
    """The first error's own fix, or else where to look for its cause."""
    first = next((error for error in errors if error.fix), errors[0])
    place = first.path and name(text.clip(text.place(first.path, first.line), 120))
    if first.fix:
        fix, example = text.lead_and_rest(first.fix)
        fix = f"{text.clip(fix, 400).rstrip(':')}, as shown below." if example else text.clip(fix, 400)
        step = f"In {place}: {fix}" if place else fix
    else:
        # A traceback names its cause last.
        last_line = first.message.strip().rpartition("\n")[2].strip()
        cause = name(text.clip(_ERRORED_ON.split(last_line, maxsplit=1)[-1], 160))
        step = f"Fix the cause of {cause}" + (f" in {place}." if place else ".")
        if first.case:
            command = name(f"agent-eval run --case {shlex.quote(text.clip(first.case, 200))}")
            step += f" To reproduce it, run {command}."
    if len(errors) > 1:
        step += f" See also {count(len(errors) - 1, 'other error')} under Findings."
    return f"{step} Then {retry}." if retry and not _SAYS_RETRY.search(step) else step


def _offer_to_accept(findings: list[Finding], accept: str) -> str | None:
    """Only where accepting can make the run pass."""
    acceptable = [finding for finding in findings if finding.acceptable]
    clears = f"That clears {_by_gate(acceptable)}"
    if acceptable and len(acceptable) == len(findings):
        return f"To let it through as it is, {accept}. {clears}, until these files change again."
    if any(finding.gate == "rules" for finding in acceptable):
        return (
            f"If the weaker rules are intended, {accept}. {clears}. "
            "The next run then uses head's rules, and fails if the rest still applies under them."
        )
    return None


def next_steps_for_file(report: Report) -> list[str]:
    """For a saved report, which may come from a pull request or from a local run."""
    option = name(f"--accept {report.accept_token}")
    command = name(f"/agent-eval accept {report.accept_token}")
    accept = (
        f"run again with {option} or, on a pull request, "
        f"have someone with write access comment {command} and re-run the job"
    )
    return next_steps(report, retry="run again", accept=accept)


def _by_gate(findings: list[Finding]) -> str:
    tally = Counter(finding.gate for finding in findings)
    return listed([count(number, f"{gate} finding") for gate, number in tally.items()])
