"""The "Next" line: what to fix, and whether accepting is a way to pass."""

import shlex
from collections import Counter

from agent_eval.core import text
from agent_eval.core.crashes import cause_of
from agent_eval.core.finding import Finding, Gate
from agent_eval.core.text import count, listed, name
from agent_eval.report.findings import changes_a_test, is_stated, open_findings, split_by_old_tests
from agent_eval.report.format import Report

_ADVICE: dict[Gate, str] = {
    "guard": "restore what the guard checks",
    "critical": "change the agent so that its critical cases pass",
    "score": "fix the failing cases",
    "regression": "undo what made the agent worse",
    "cost": "bring the cost down",
    "latency": "bring the latency down",
    "probe": "restore the earlier behaviour",
    "rules": "restore the rules",
    "lint": "fix the broken agent files",
    "coverage": "cover the changed files with cases",
    "permissions": "take back the wider permissions",
}
_IN_A_MESSAGE = "in a commit message, with `--intent`, or in the pull request's description"


def next_steps(report: Report, *, retry: str, accept: str, state: str = _IN_A_MESSAGE) -> list[str]:
    """`retry`, `accept` and `state` say how each is done where the report is read."""
    findings = open_findings(report)
    errors = [finding for finding in findings if finding.gate == "error"]
    if report.mode == "compare":
        return [_error_step(errors, "run again")] if errors else []
    broken = {error.suite for error in errors if error.kind == "trial-errors"}
    if report.accept_token and any(f.kind == "judge-changed" and f.suite in broken for f in findings):
        # Base's judge grades until then, so no edit in the pull request can end its errors.
        clears = _by_gate([finding for finding in findings if finding.acceptable])
        return [
            f"If base's judge no longer answers, {accept}. That clears {clears}, "
            "and the next run uses the new judge.",
            f"If the error has another cause: {_error_step(errors, retry)}",
        ]
    _, others = split_by_old_tests(report)
    # A changed test or a stated change needs only a review.
    to_fix = [finding for finding in others if not (changes_a_test(finding) or is_stated(finding))]
    gates = {finding.gate: None for finding in to_fix if finding.gate != "error"}
    if "critical" in gates:
        gates.pop("regression", None)
    advice = listed([_ADVICE[gate] for gate in gates]) if len(gates) <= 2 else "fix the findings"
    steps = [f"{advice.capitalize()}, then {retry}."] if gates else []
    if errors:
        steps.append(f"For the error: {_error_step(errors)}" if gates else _error_step(errors, retry))
    if findings and not to_fix:
        what = "the changed tests" if any(map(changes_a_test, findings)) else "the stated changes"
        return [f"Review {what}. If they are right, {accept}."]
    staying = [finding for finding in to_fix if not finding.acceptable]
    offer = report.accept_token and _offer_to_accept(findings, accept)
    if not offer and 0 < len(staying) < len(findings):
        steps[0] += f" Accepting cannot pass this run, because of {_by_gate(staying)}."
    elif not offer and staying and gates:
        steps[0] += f" {'This finding' if len(findings) == 1 else 'These findings'} cannot be accepted."
    # A probe's finding has a fix only where stating the change lets it through.
    if any(finding.gate == "probe" and finding.fix for finding in findings):
        steps.append(f"If the new behaviour is meant, say what it is {state}.")
    return [*steps, offer] if offer else steps


def _error_step(errors: list[Finding], retry: str | None = None) -> str:
    """The first error's own fix, or else where to look for its cause."""
    first = next((error for error in errors if error.fix), errors[0])
    place = first.path and name(text.clip(text.place(first.path, first.line), 120))
    if first.fix:
        fix, example = text.lead_and_rest(first.fix)
        fix = f"{text.clip(fix, 400).rstrip(':')}, as shown below." if example else text.clip(fix, 400)
        step = f"In {place}: {fix}" if place else fix
    else:
        cause = name(text.clip(first.cause or cause_of(first.message), 160))
        step = f"Fix the cause of {cause}" + (f" in {place}." if place else ".")
        if first.case:
            command = name(f"agent-eval run --case {shlex.quote(text.clip(first.case, 200))}")
            step += f" To reproduce it, run {command}."
        if retry:
            step += f" Then {retry}."
    if len(errors) > 1:
        step += f" See also {count(len(errors) - 1, 'other error')} under Findings."
    return step


def _offer_to_accept(findings: list[Finding], accept: str) -> str | None:
    """Only where accepting can make the run pass."""
    acceptable = [finding for finding in findings if finding.acceptable]
    clears = f"That clears {_by_gate(acceptable)}"
    if acceptable and len(acceptable) == len(findings):
        return f"To let it through as it is, {accept}. {clears}, until these files change again."
    if rules := [finding for finding in acceptable if finding.gate == "rules"]:
        what = "changed tests" if all(map(changes_a_test, rules)) else "weaker rules"
        return (
            f"If the {what} are intended, {accept}. {clears}. "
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
