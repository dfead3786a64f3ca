"""JUnit XML, for the test views of CI systems. Only what counts in the verdict is a failure or an error."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from agent_eval.core import text
from agent_eval.core.finding import Finding
from agent_eval.core.results import CaseResult
from agent_eval.report import evidence, terminal, wording
from agent_eval.report.findings import finding_item, ordered_findings
from agent_eval.report.format import Report
from agent_eval.report.headline import headline
from agent_eval.report.next_steps import next_steps_for_file

_CASES_WITH_ANSWERS = 200
_MESSAGE_CHARACTERS = 500
_BODY_CHARACTERS = 20_000
# CI systems attach whichever file `[[ATTACHMENT|path]]` names in a test's output.
_DIRECTIVE = re.compile(r"\[\[(?=[A-Za-z]+\|)")

_ByCase = dict[tuple[str | None, str | None], list[Finding]]


class _Result(NamedTuple):
    gate: str
    message: str

    @property
    def element(self) -> str:
        return "error" if self.gate == "error" else "failure"


class _Test(NamedTuple):
    group: str
    name: str
    body: str
    result: _Result | None = None
    seconds: float = 0


def render(report: Report) -> str:
    on_cases, separate = _assign(report)
    tests = [*_gate_tests(report, separate), *_case_tests(report, on_cases)]
    # Some systems fail a build whose report has no test.
    tests = tests or [_Test(_group("gates", None), headline(report), "")]
    groups: dict[str, list[_Test]] = defaultdict(list)
    for test in tests:
        groups[test.group].append(test)
    root = Element("testsuites", _tally(tests), name="agent-eval", time=f"{report.duration_s:.3f}")
    root.extend([_suite(name, members) for name, members in groups.items()])
    SubElement(root[0], "system-out").text = _escaped(_summary(report))
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _assign(report: Report) -> tuple[_ByCase, list[Finding]]:
    """Each case's findings, and those that get a test of their own."""
    findings = ordered_findings(report)
    ran = {case.key for case in report.cases}
    failed = {each.case_key for each in findings if not each.accepted and each.gate not in ("error", "rules")}
    on_cases: _ByCase = defaultdict(list)
    separate: list[Finding] = []
    for finding in findings:
        key = finding.case_key
        # A test has one result, so the error of a case that also failed stands by itself.
        apart = finding.gate == "rules" or (finding.gate == "error" and key in failed)
        (on_cases[key] if key in ran and not apart else separate).append(finding)
    return on_cases, separate


def _gate_tests(report: Report, findings: list[Finding]) -> Iterator[_Test]:
    for finding in findings:
        subject = finding.case or finding.path
        name = f"{finding.gate}: {subject}" if subject else finding.gate
        yield _Test(_group("gates", finding.suite), name, _finding(finding), _result([finding]))
    for gate in report.gates:
        if gate.state == "pass":
            figures = {"base": gate.base, "head": gate.head, "limit": gate.limit}
            body = ", ".join(f"{label}: {figure}" for label, figure in figures.items() if figure)
            yield _Test(_group("gates", gate.suite), gate.gate, body)


def _case_tests(report: Report, findings: _ByCase) -> Iterator[_Test]:
    changed, others = evidence.split_cases(report)
    errors = [finding for finding in report.findings if finding.gate == "error"]
    errors_count = any(not finding.accepted for finding in errors)
    base_accepted = {finding.suite for finding in errors if finding.accepted}
    for rank, case in enumerate([*changed, *others]):
        own = findings.get(case.key, [])
        result = _result(own)
        parts = [*map(_finding, own), f"{evidence.status(case).capitalize()}: {evidence.pass_counts(case)}."]
        # One finding stands for all the cases that had the same error.
        if not result and errors_count and (cause := _unmeasured(case, case.suite in base_accepted)):
            result = _Result("error", text.lead_and_rest(cause)[0])
            parts.insert(0, result.message)
        if rank < min(len(changed), _CASES_WITH_ANSWERS):
            parts.append("\n".join(map(str, terminal.detail_lines(evidence.of_case(case, report)))))
        elif case.status == "failing" and (reason := evidence.why_failed(case)):
            parts.append(f"Failed on head: {reason}")
        elif evidence.answer_changed(case):
            parts.append("The answer changed.")
        seconds = (case.head.latency_ms or 0) / 1000
        yield _Test(_group("cases", case.suite), case.id, "\n\n".join(filter(None, parts)), result, seconds)


def _unmeasured(case: CaseResult, base_accepted: bool) -> str | None:
    for name, side in (("head", case.head), ("base", case.base)):
        if side.errors > side.redrawn and not (name == "base" and base_accepted):
            cause = f": {side.example.error}" if side.example and side.example.error else "."
            return f"{text.count(side.errors, 'trial')} errored on {name}{cause}"
    if case.status == "error" and not base_accepted:
        return "The run stopped before it finished this case."
    return None if case.head.trials else "The case was not run."


def _result(findings: list[Finding]) -> _Result | None:
    first = next((finding for finding in findings if not finding.accepted), None)
    return _Result(first.gate, text.lead_and_rest(first.message)[0]) if first else None


def _group(kind: str, suite: str | None) -> str:
    return text.one_line(f"agent-eval.{kind}.{suite}" if suite else f"agent-eval.{kind}")


def _finding(finding: Finding) -> str:
    return "\n".join(map(str, terminal.item_lines(finding_item(finding))))


def _summary(report: Report) -> str:
    steps = next_steps_for_file(report)
    return "\n".join([headline(report), *steps, *wording.scope(report), *report.notes])


def _tally(tests: list[_Test]) -> dict[str, str]:
    results = Counter(test.result.element for test in tests if test.result)
    return {"tests": str(len(tests)), "failures": str(results["failure"]), "errors": str(results["error"])}


def _suite(name: str, tests: list[_Test]) -> Element:
    seconds = f"{sum(test.seconds for test in tests):.3f}"
    suite = Element("testsuite", {"name": name, **_tally(tests)}, skipped="0", time=seconds)
    for test, unique in zip(tests, _unique(text.one_line(test.name) for test in tests), strict=True):
        element = SubElement(suite, "testcase", classname=name, name=unique, time=f"{test.seconds:.3f}")
        if test.result:
            message = _escaped(text.clip(test.result.message, _MESSAGE_CHARACTERS))
            child = SubElement(element, test.result.element, type=test.result.gate, message=message)
            child.text = _escaped(test.body)
        elif test.body:
            SubElement(element, "system-out").text = _escaped(test.body)
    return suite


def _unique(names: Iterable[str]) -> Iterator[str]:
    """GitLab keeps only the first test of a name, which could hide a failure."""
    uses: Counter[str] = Counter()
    for name in names:
        unique = name
        while uses[unique]:
            uses[name] += 1
            unique = f"{name} ({uses[name]})"
        uses[unique] += 1
        yield unique


def _escaped(content: str) -> str:
    return _DIRECTIVE.sub(r"[\\[", text.visible(text.clip(content, _BODY_CHARACTERS)))
