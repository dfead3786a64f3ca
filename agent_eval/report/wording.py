"""The sentences that every rendering shares. Identifiers stand in `backticks`; nothing is escaped yet."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from typing import get_args

from agent_eval.core import text
from agent_eval.core.finding import MORE_ERRORS, Finding, Gate
from agent_eval.core.results import ChangedFile, GateResult, Sensitivity
from agent_eval.core.text import case_name, count, listed, name, names
from agent_eval.report.format import Report

GATE_ORDER: tuple[Gate, ...] = get_args(Gate)
GATE_FIGURES = "Figures are for the whole suite. Cost and latency are the mean of the cases' medians."

_ADVICE: dict[Gate, str] = {
    "guard": "restore what the guard checks",
    "critical": "change the agent so that its critical cases pass",
    "score": "fix the failing cases",
    "regression": "undo what made the agent worse",
    "cost": "bring the cost down",
    "latency": "bring the latency down",
    "rules": "restore the rules",
    "coverage": "cover the changed files with cases",
    "permissions": "take back the wider permissions",
}
_REASONS: dict[Gate, str] = {
    "guard": "a guard does not hold",
    "score": "the score is too low",
    "regression": "the suite regressed",
    "cost": "cost is over its limit",
    "latency": "latency is over its limit",
    "rules": "the change weakens its own rules",
    "permissions": "the agent is allowed more",
    "error": "not everything was evaluated",
}
_ERRORED_ON = re.compile(r" errored on (?:base|head): ")
_SAYS_RETRY = re.compile(r"\b(?:again|re-run)\b", re.IGNORECASE)
_COVERAGE = {
    "evaluated": "evaluated",
    "unknown": "coverage unknown",
    "untested": "not evaluated (listed in `untested`)",
    "missing": "not evaluated",
}


def open_findings(report: Report) -> list[Finding]:
    return [finding for finding in ordered_findings(report) if not finding.accepted]


def ordered_findings(report: Report) -> list[Finding]:
    """Open ones first. A regression that only repeats its case's critical finding is left out."""

    def gist(finding: Finding) -> tuple[object, ...]:
        return finding.suite, finding.case, finding.message, finding.acceptable, finding.accepted

    critical = {gist(finding) for finding in report.findings if finding.gate == "critical"}
    distinct = [item for item in report.findings if item.gate != "regression" or gist(item) not in critical]
    return sorted(distinct, key=lambda finding: (finding.accepted, GATE_ORDER.index(finding.gate)))


def headline(report: Report) -> str:
    """The verdict and its reason, as one plain line."""
    return "".join(part for part, _ in text.spans(text.one_line(f"{outcome(report)}: {reason(report)}")))


def outcome(report: Report) -> str:
    if report.mode == "plan":
        return "Plan"
    if report.shard:
        return f"Shard {report.shard.number}/{report.shard.of}"
    return {"pass": "Passed", "fail": "Failed", "error": "Error"}[report.verdict]


def reason(report: Report) -> str:
    if report.verdict == "error":
        main = _why_error(report)
    elif report.verdict == "fail":
        main = ("a run would fail, as " if report.mode == "plan" else "") + _why_failed(report)
    else:
        main = _why_passed(report)
    untested = [text.clip(file.path, 80) for file in report.files if file.coverage == "untested"]
    not_evaluated = [f"not evaluated: {names(untested, 3)}"] if untested else []
    return "; ".join([main, *_failures_without_a_finding(report), *not_evaluated])


def _failures_without_a_finding(report: Report) -> Iterator[str]:
    found = {(finding.suite, finding.case) for finding in report.findings}
    cases = [case for case in report.cases if (case.suite, case.id) not in found]
    if failing := sum(case.status == "failing" for case in cases):
        yield f"{count(failing, 'case')} {'fails' if failing == 1 else 'fail'} on both sides"
    flaky = [
        f"{name(text.clip(case_name(case.suite, case.id), 80))} ({failures:,} of {completed:,})"
        for case in cases
        if case.critical and case.known_failing is None
        if (failures := (completed := case.head.trials - case.head.errors) - case.head.passed)
    ]
    if flaky:
        yield f"some trials failed in critical case{'' if len(flaky) == 1 else 's'} {listed(flaky, 5)}"


def _why_passed(report: Report) -> str:
    if report.shard:
        return f"{count(len(report.shard.cases), 'case')} ran, and there is no verdict until the merge"
    if report.mode == "plan" and (cases := sum(len(suite.cases) for suite in report.suites)):
        calls = count(sum(suite.calls for suite in report.suites), "agent call")
        return f"{count(cases, 'case')} would run, in at least {calls}; nothing has been evaluated"
    if report.findings:
        accepted = f"{count(len(ordered_findings(report)), 'finding')} accepted"
        return f"{accepted}, and no other regression confirmed" if report.evaluated else accepted
    if report.evaluated:
        return f"no regression confirmed in {count(len(report.cases), 'case')}"
    if report.mode == "plan":
        return "no case would run" if report.changed else "no behaviour file changed, so nothing would run"
    return "no case was run" if report.changed else "no behaviour file changed"


def _why_error(report: Report) -> str:
    measured = any(side.trials > side.errors for case in report.cases for side in (case.base, case.head))
    extent = "not everything was evaluated" if measured or report.shard else "nothing was evaluated"
    first = open_findings(report)[0]
    if broken := [case.id for case in report.cases if case.status == "error"]:
        return f"{extent}, as {_subject(broken, 'case')} could not be measured"
    if first.path:
        return f"{extent}, because of a problem in {name(text.clip(first.path, 80))}"
    cause = text.lead_and_rest(first.message)[0].split(". ")[0].rstrip(".:")
    return f"{extent}. {cause}" if 0 < len(cause) <= 90 else extent


def _why_failed(report: Report) -> str:
    findings = open_findings(report)
    critical = {(finding.suite, finding.case) for finding in findings if finding.gate == "critical"}
    by_gate: dict[Gate, list[Finding]] = {}
    for finding in findings:
        if finding.gate != "regression" or (finding.suite, finding.case) not in critical:
            by_gate.setdefault(finding.gate, []).append(finding)
    reasons = [_gate_reason(report, gate, found) for gate, found in by_gate.items()]
    if len(reasons) > 2:
        return f"{reasons[0]}, and {count(len(reasons) - 1, 'more gate')} failed"
    return ", and ".join(reasons)


def _gate_reason(report: Report, gate: Gate, findings: list[Finding]) -> str:
    keys = {(finding.suite, finding.case) for finding in findings}
    cases = [case for _, case in keys if case]
    if gate == "critical":
        regressed = keys <= {(case.suite, case.id) for case in report.cases if case.status == "regressed"}
        return f"{_subject(cases, 'critical case')} {'regressed' if regressed else 'did not pass'}"
    if gate == "coverage":
        return f"no case evaluated {_subject([finding.path or '' for finding in findings], 'changed file')}"
    if cases and gate in ("regression", "score"):
        return f"{_subject(cases, 'case')} {'regressed' if gate == 'regression' else 'did not pass'}"
    if all(finding.message.startswith(MORE_ERRORS) for finding in findings):
        return MORE_ERRORS.lower()
    if gate == "score" and report.cases and not any(case.head.passed for case in report.cases):
        return "no trial passed on head"
    return _REASONS[gate]


def _subject(identifiers: list[str], noun: str) -> str:
    if len(identifiers) > 1:
        return count(len(identifiers), noun)
    return f"{noun} {name(text.clip(identifiers[0], 80))}" if any(identifiers) else f"a {noun}"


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


def next_steps_anywhere(report: Report) -> list[str]:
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


def failed_cases(gate: GateResult, report: Report) -> str:
    """What follows a gate's result where single cases fail it, since its figures are the whole suite's."""
    own = [finding for finding in report.findings if (finding.gate, finding.suite) == (gate.gate, gate.suite)]
    cases = list({finding.case: None for finding in own if finding.case})
    if not cases or gate.state not in ("fail", "accepted"):
        return ""
    overall = "" if all(finding.case for finding in own) else "overall and "
    return f"{overall}on {_subject(cases, 'case')}"


def tone(finding: Finding) -> str:
    if finding.accepted:
        return "accepted"
    return "error" if finding.gate == "error" else "fail"


def pointer(finding: Finding) -> str:
    """What stands before a finding's place."""
    if finding.blame and finding.blame.culprits:
        return "caused by "
    return "look first at " if finding.case and finding.path and finding.gate != "rules" else ""


def remarks(finding: Finding, *, mixed: bool) -> str:
    """Its suite, and who accepted it or, where only some findings can be, that this one can."""
    parts = [f"suite {name(finding.suite)}"] if finding.suite else []
    if finding.accepted:
        parts.append(f"accepted by {name(finding.accepted_by)}" if finding.accepted_by else "accepted")
    elif mixed and finding.acceptable:
        parts.append("can be accepted")
    return ", ".join(parts)


def only_some_acceptable(report: Report) -> bool:
    return len({finding.acceptable for finding in open_findings(report)}) > 1


def scope(report: Report) -> list[str]:
    """What the verdict is based on, and what it could have missed."""
    if report.evaluated:
        reach = [_reach(item) for item in report.sensitivity if report.verdict == "pass"]
        return [*_skipped(report), *_redrawn(report), *_unstable(report), *reach]
    if report.verdict == "fail" and report.mode == "run":
        return ["No case was run."]
    if report.verdict == "pass" and not report.changed and not report.suites:
        watched = f"`paths` ({names(report.watched, 20)}), " if report.watched else ""
        return [
            f"Checked {count(len(report.files), 'changed file')} against {watched}"
            "the config, the cases and the files that known agents read. No model was called."
        ]
    return []


def _skipped(report: Report) -> Iterator[str]:
    ran = {(case.suite, case.id) for case in report.cases}
    others = {(suite.name, case) for suite in report.suites for case in suite.resting}
    if skipped := len(others - ran):
        yield f"Skipped {count(skipped, 'case')} that this run does not concern."
    if for_the_floor := len(others & ran):
        yield (
            f"Also ran {count(for_the_floor, 'case')} that this change does not concern, "
            "to see whether the whole suite meets the `score` gate."
        )


def _redrawn(report: Report) -> Iterator[str]:
    base, head = (sum(getattr(case, side).redrawn for case in report.cases) for side in ("base", "head"))
    causes = (side.redrawn_error for case in report.cases for side in (case.head, case.base))
    if cause := next(filter(None, causes), None):
        yield (
            f"Drew {count(base + head, 'errored trial')} again ({base:,} on base, {head:,} on head). "
            f"One error: {name(text.clip(text.one_line(cause), 120))}"
        )


def _unstable(report: Report) -> list[str]:
    unstable = [case_name(case.suite, case.id) for case in report.cases if case.status == "unstable"]
    return [f"Unstable, with too much noise to decide: {names(unstable)}."] if unstable else []


def _reach(sensitivity: Sensitivity) -> str:
    subject = f"In suite {name(sensitivity.suite)}, this run" if sensitivity.suite else "This run"
    drops = {"one case's score": sensitivity.case_drop, "the mean score": sensitivity.suite_drop}
    seen = [f"{drop:.2f} in {where}" for where, drop in drops.items() if drop is not None]
    if not seen:
        return f"{subject} had too few trials to be likely to see a drop of any size."
    return f"{subject} could have seen a drop of {', or of '.join(seen)}. A smaller one may go unnoticed."


def behaviour_files(report: Report) -> list[ChangedFile]:
    """Those that were not evaluated come first."""
    files = [file for file in report.files if file.behaviour]
    return sorted(files, key=lambda file: file.coverage not in ("missing", "untested"))


def coverage(file: ChangedFile) -> str:
    return _COVERAGE[file.coverage] if file.coverage else ""


def totals(report: Report) -> list[str]:
    """What was compared and what it took."""
    parts = [
        f"{side} {name(commit[:7] if len(commit) in (40, 64) else commit)}"
        for side, commit in (
            ("base", report.base),
            ("working tree on" if report.working_tree else "head", report.head),
        )
        if commit
    ]
    if report.agent_calls:
        parts += bill(report.agent_calls, report.spend_usd)
    if report.reused_trials:
        parts.append(f"{count(report.reused_trials, 'trial')} reused")
    minutes, seconds = divmod(round(report.duration_s), 60)
    return [*parts, f"{minutes} min {seconds} s" if minutes else f"{report.duration_s:.1f} s"]


def bill(agent_calls: int, spend_usd: float | None) -> list[str]:
    return [count(agent_calls, "agent call"), "cost unknown" if spend_usd is None else dollars(spend_usd)]


def dollars(amount: float) -> str:
    """To the cent, or to three figures for less than a dollar."""
    rounded = Decimal(f"{amount:.3g}")
    return f"${rounded:f}".ljust(5, "0") if 0 < rounded < 1 else f"${amount:,.2f}"
