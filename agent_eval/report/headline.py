"""A report's first line: the outcome, and its reason. Nothing is escaped yet."""

from collections.abc import Iterator
from statistics import fmean

from agent_eval.core import text
from agent_eval.core.finding import Finding, Gate
from agent_eval.core.text import count, dollars, listed, name, names
from agent_eval.report.findings import (
    changes_a_test,
    is_stated,
    open_findings,
    ordered_findings,
    split_by_old_tests,
)
from agent_eval.report.format import Report
from agent_eval.report.wording import price

_DIFFERENCES = {"better": "Better", "worse": "Worse", "none": "No confirmed difference"}
_REASONS: dict[Gate, str] = {
    "guard": "a guard does not hold",
    "score": "the score is too low",
    "regression": "the suite regressed",
    "cost": "cost is over its limit",
    "latency": "latency is over its limit",
    "rules": "the change weakens its own rules",
    "lint": "the change breaks an agent file",
    "permissions": "the agent is allowed more",
    "error": "not everything was evaluated",
}
_REASONS_BY_KIND = {
    "more-errors": "head errors more often than base",
    "slow-decline": "head is under the best level of the default branch",
}


def headline(report: Report) -> str:
    """The verdict and its reason, as one plain line."""
    return "".join(part for part, _ in text.spans(text.one_line(f"{outcome(report)}: {reason(report)}")))


def outcome(report: Report) -> str:
    if report.difference and report.verdict != "error":
        return _DIFFERENCES[report.difference]
    if report.mode == "plan":
        return "Plan"
    if report.mode == "remember" and report.verdict == "pass":
        return "Remembered"
    if report.shard:
        return f"Shard {report.shard.number}/{report.shard.of}"
    return {"pass": "Passed", "fail": "Failed", "error": "Error"}[report.verdict]


def reason(report: Report) -> str:
    if report.verdict == "error":
        main = _why_error(report)
    elif report.difference:
        return "; ".join([_difference(report), *_failures_without_a_finding(report)])
    elif report.verdict == "fail":
        main = ("a run would fail, as " if report.mode == "plan" else "") + _why_failed(report)
    else:
        main = _why_passed(report)
    untested = [text.clip(file.path, 80) for file in report.files if file.coverage == "untested"]
    not_evaluated = [f"not evaluated: {names(untested, 3)}"] if untested else []
    return "; ".join(
        [main, *_changes_that_pass(report), *_failures_without_a_finding(report), *not_evaluated]
    )


def _changes_that_pass(report: Report) -> Iterator[str]:
    if improved := [case for case in report.cases if case.status == "improved"]:
        noun = "new or edited case" if all(case.added for case in improved) else "case"
        yield f"{count(len(improved), noun)} improved"
    if stated := sum(is_stated(finding) and finding.accepted for finding in report.findings):
        yield f"{count(stated, 'stated change')} of behaviour"


def _failures_without_a_finding(report: Report) -> Iterator[str]:
    found = {finding.case_key for finding in report.findings}
    cases = [case for case in report.cases if case.key not in found]
    if failing := sum(case.status == "failing" for case in cases):
        yield f"{count(failing, 'case')} {'fails' if failing == 1 else 'fail'} on both sides"
    flaky = [
        f"{name(text.clip(case.name, 80))} ({failures:,} of {case.head.completed:,})"
        for case in cases
        if case.critical and case.known_failing is None
        if (failures := case.head.completed - case.head.passed)
    ]
    if flaky:
        yield f"some trials failed in critical case{'' if len(flaky) == 1 else 's'} {listed(flaky, 5)}"


def _why_passed(report: Report) -> str:
    if report.mode == "remember":
        return "pull requests onto this commit can use any results that were kept"
    if report.shard:
        return f"{count(len(report.shard.cases), 'case')} ran, and there is no verdict until the merge"
    if report.mode == "plan" and (report.probes or any(suite.calls for suite in report.suites)):
        return f"{_would_run(report)}; nothing has been evaluated"
    if others := sum(not is_stated(finding) for finding in ordered_findings(report)):
        accepted = f"{count(others, 'finding')} accepted"
        return f"{accepted}, and no other regression confirmed" if report.evaluated else accepted
    if report.evaluated:
        return f"no regression confirmed in {count(len(report.cases), 'case')}"
    if report.mode == "plan":
        return "no case would run" if report.changed else "no behaviour file changed, so nothing would run"
    if usable := sum(file.usable for file in report.probes):
        return f"{count(usable, 'probe')} ran, and no case"
    return "no case was run" if report.changed else "no behaviour file changed"


def _would_run(report: Report) -> str:
    probes = count(sum(file.most for file in report.probes), "probe")
    if not any(suite.calls for suite in report.suites):
        return f"up to {probes} would run, and no case"
    cases = count(sum(len(suite.cases) for suite in report.suites), "case")
    also = f" and up to {probes}" if report.probes else ""
    return f"{cases}{also} would run, in at least {price(report.suites)}"


def _why_error(report: Report) -> str:
    measured = any(case.base.completed or case.head.completed for case in report.cases)
    extent = "not everything was evaluated" if measured or report.shard else "nothing was evaluated"
    first = open_findings(report)[0]
    if broken := [case.id for case in report.cases if case.status == "error"]:
        return f"{extent}, as {_subject(broken, 'case')} could not be measured"
    if first.path:
        return f"{extent}, because of a problem in {name(text.clip(first.path, 80))}"
    cause = text.lead_and_rest(first.message)[0].split(". ")[0].rstrip(".:")
    return f"{extent}. {cause}" if 0 < len(cause) <= 90 else extent


def _why_failed(report: Report) -> str:
    expected, findings = split_by_old_tests(report)
    critical = {finding.case_key for finding in findings if finding.gate == "critical"}
    by_gate: dict[Gate, list[Finding]] = {}
    for finding in findings:
        if finding.gate != "regression" or finding.case_key not in critical:
            by_gate.setdefault(finding.gate, []).append(finding)
    reasons = [_gate_reason(report, gate, found) for gate, found in by_gate.items()]
    if len(reasons) > 2:
        return f"{reasons[0]}, and {count(len(reasons) - 1, 'more gate')} failed"
    if cases := list(dict.fromkeys(finding.case for finding in expected if finding.case)):
        reasons.append(f"base's version of {_subject(cases, 'case')} does not pass on head")
    return ", and ".join(reasons)


def _gate_reason(report: Report, gate: Gate, findings: list[Finding]) -> str:
    keys = {finding.case_key for finding in findings}
    cases = [case for _, case in keys if case]
    if gate == "critical":
        regressed = keys <= {case.key for case in report.cases if case.status == "regressed"}
        return f"{_subject(cases, 'critical case')} {'regressed' if regressed else 'did not pass'}"
    if gate == "coverage" and not {file.path for file in report.files} & {each.path for each in findings}:
        return "`paths` leaves out files that the agent uses"
    if gate == "coverage":
        return f"no case evaluated {_subject([finding.path or '' for finding in findings], 'changed file')}"
    if gate == "probe":
        files = _subject(list(dict.fromkeys(each.path or "" for each in findings)), "file")
        if all(map(is_stated, findings)):
            return f"a stated change of behaviour in {files} needs acceptance"
        return f"a probe shows a change of behaviour in {files} that is not stated"
    if all(map(changes_a_test, findings)):
        return "the pull request changes the tests"
    if cases and gate in ("regression", "score"):
        return f"{_subject(cases, 'case')} {'regressed' if gate == 'regression' else 'did not pass'}"
    if len(kinds := {finding.kind for finding in findings}) == 1 and kinds <= _REASONS_BY_KIND.keys():
        return _REASONS_BY_KIND[findings[0].kind]
    if gate == "score" and report.cases and not any(case.head.passed for case in report.cases):
        return "no trial passed on head"
    return _REASONS[gate]


def _subject(identifiers: list[str], noun: str) -> str:
    if len(identifiers) > 1:
        return count(len(identifiers), noun)
    return f"{noun} {name(text.clip(identifiers[0], 80))}" if any(identifiers) else f"a {noun}"


def _difference(report: Report) -> str:
    """For `compare`: what differs between the sides, with cost and time."""
    statuses = [case.status for case in report.cases]
    moved = [f"{statuses.count(each):,} {each}" for each in ("regressed", "improved") if each in statuses]
    cases = count(len(statuses), "case")
    parts = [f"{' and '.join(moved)} of {cases}" if moved else f"{cases} ran"]
    if any(finding.kind == "more-errors" for finding in report.findings):
        parts.append("head errors more often")
    return "; ".join([*parts, *_figures(report)])


def _figures(report: Report) -> Iterator[str]:
    if score := _means(report, "score"):
        yield "score {:.2f} → {:.2f}".format(*score)
    if cost := _means(report, "cost_usd"):
        yield "cost {} → {} a trial".format(*map(dollars, cost))
    elif tokens := _means(report, "tokens"):
        yield "cost {:,.0f} → {:,.0f} tokens a trial".format(*tokens)
    else:
        yield "cost unknown"
    if time := _means(report, "latency_ms"):
        yield "time {:,.2f} s → {:,.2f} s a trial".format(*(each / 1000 for each in time))


def _means(report: Report, figure: str) -> list[float]:
    """Base's and head's, over the cases that have the figure on both sides."""
    pairs = [(getattr(case.base, figure), getattr(case.head, figure)) for case in report.cases]
    return list(map(fmean, zip(*(pair for pair in pairs if None not in pair), strict=True)))
