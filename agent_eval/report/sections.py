"""The sections of a report, most important first. One that is added here appears in every rendering."""

from dataclasses import replace
from itertools import compress

from agent_eval.core import text
from agent_eval.core.results import (
    CaseResult,
    ChangedFile,
    ChangedPart,
    GateResult,
    PermissionChange,
    PlannedSuite,
    RequestChange,
)
from agent_eval.report import diff, evidence, headline, wording
from agent_eval.report.findings import finding_sections
from agent_eval.report.format import Report
from agent_eval.report.model import Badge, Code, Detail, Item, Line, Row, Section, Sections, Summary

GATES, CASES, FILES = "Gates", "Cases", "Changed files"

_SCOPE_AT_THE_TOP = 10
_NOTES_AT_THE_TOP = 3
_UNFOLDED_GATES = 12
# Comparing answers is the slow part of rendering, so the cases past these are only named.
_CASES_WITH_ANSWERS = 200
_CHANGED_ANSWERS = 20
_GATE_FIGURES = "Figures are for the whole suite. Cost and latency are the mean of the cases' medians."
_TWO_MEANS = (
    "The two mean scores are of different cases: `score` leaves out those that are known to fail, "
    "and may include a sample of the skipped ones."
)
_LINES_OF_A_PART = 14
_PART_LABELS = {
    "model": "Model",
    "instructions": "Instructions",
    "tool": "Tool {}",
    "setting": "Setting {}",
    "message": "Message from {}",
    "result": "Result of {}",
}
_COVERAGE = {
    "evaluated": Badge("evaluated", "pass"),
    "unknown": Badge("coverage unknown"),
    "untested": Badge("not evaluated", "warning"),
    "missing": Badge("not evaluated", "fail"),
}


def summary(report: Report) -> Summary:
    return Summary(
        outcome=headline.outcome(report),
        reason=headline.reason(report),
        tone="off" if report.mode != "run" and report.verdict == "pass" else report.verdict,
        scope=wording.scope(report)[:_SCOPE_AT_THE_TOP],
        notes=report.notes[:_NOTES_AT_THE_TOP],
        totals=wording.totals(report),
    )


def of(
    report: Report, *, run_url: str | None = None, every_case: bool = False, explained: bool = False
) -> Sections:
    """`run_url` gives the links to files. `explained` adds what the figures mean, and why a file counts."""
    changed, others = evidence.split_cases(report)
    if every_case:
        changed, others = changed + others, []
    same = [case for case in others if case.status == "same"]
    quiet = [case for case in same if not evidence.answer_changed(case)]
    new, unchanged = ([case for case in quiet if case.added is added] for added in (True, False))
    unchanged_title = text.count(len(unchanged), "unchanged case")
    sections: Sections = [
        *finding_sections(report, run_url),
        _plan(report),
        _request_changes(report),
        _gates(report, explained=explained),
        *_detailed_cases(report, changed, every_case=every_case),
        _failing_cases([case for case in others if case.status == "failing"]),
        replace(_case_table("New or edited cases", "new or edited case", new), unfolded=10),
        _behaviour_files(report, explained=explained or report.mode == "plan"),
        _permissions(report),
        _changed_answers(list(filter(evidence.answer_changed, others))),
        _more_notes(report),
        replace(_case_table(unchanged_title, "unchanged case", unchanged), minor=True),
        _other_files(report),
    ]
    return [section for section in sections if section.things]


def _plan(report: Report) -> Section[PlannedSuite]:
    def item(suite: PlannedSuite) -> Item:
        size = f"{text.count(len(suite.cases), 'case')}, {wording.price([suite])}"
        title = f"Suite {text.name(suite.name)}: " if suite.name else ""
        lists = {
            "Because of": suite.because,
            "Cases": suite.cases,
            "Likely to be free, as base's recordings do not hold the changed text": suite.likely_free,
            "A replay or one trial, to see if they load the change": suite.spot_checks,
            "Skipped": [case for case in suite.resting if case not in suite.spot_checks],
        }
        details = [
            Detail(label, "sentence", ", ".join(map(text.name, names)))
            for label, names in lists.items()
            if names
        ]
        line = f"{title}{size}, and more calls for any case that looks worse"
        return Item(Badge("first round"), [line], details=details)

    return Section("Would run", "suite", report.suites if report.mode == "plan" else [], item)


def _request_changes(report: Report) -> Section[RequestChange]:
    def item(change: RequestChange) -> Item:
        line: Line = [f"Request {change.request} of", Code(text.case_name(change.suite, change.case))]
        facts: list[Line] = []
        if new_tools := [text.clip(name, 80) for name in change.new_tools]:
            facts.append([f"newly offered: {text.names(new_tools, 20)}"])
        if change.more_parts:
            facts.append([f"{text.count(change.more_parts, 'more changed part')} not shown"])
        label = Badge("new tool", "warning") if new_tools else Badge("changed")
        return Item(label, line, facts, map(_changed_part, change.parts))

    return Section("What the model sees differently", "changed request", report.request_changes, item)


def _changed_part(part: ChangedPart) -> Detail:
    label = _PART_LABELS[part.kind].format(text.name(text.clip(part.name, 80)))
    label += " (new)" if part.base is None else " (removed)" if part.head is None else ""
    lines = diff.of_answers(part.base or "", part.head or "")
    shown = [*lines[:_LINES_OF_A_PART], diff.GAP] if lines[_LINES_OF_A_PART:] else lines
    return Detail(label, "diff", "\n".join(shown))


def _gates(report: Report, *, explained: bool) -> Section[GateResult]:
    def row(gate: GateResult) -> Row:
        name: Line = [gate.gate, Code(gate.suite)] if gate.suite else [gate.gate]
        result: Line = [Badge(gate.state, gate.state), _failed_cases(gate, report)]
        return [name, result, [gate.base], [gate.head], [gate.limit]]

    gates = report.gates
    if len(gates) > _UNFOLDED_GATES:
        gates = sorted(gates, key=lambda gate: gate.state not in ("fail", "error"))
    needs_note = (explained and report.cases) or any(_failed_cases(gate, report) for gate in gates)
    columns = ("Gate", "Result", "Base", "Head", "Limit")
    means = {(gate.suite, gate.base, gate.head) for gate in gates if gate.unit == "score" and gate.head}
    means_differ = len(means) > len({suite for suite, _, _ in means})
    note = " ".join(compress((_GATE_FIGURES, _TWO_MEANS), (needs_note, means_differ)))
    return Section(GATES, "gate", gates, row, columns, note, unfolded=_UNFOLDED_GATES)


def _failed_cases(gate: GateResult, report: Report) -> str:
    """What follows a gate's result where single cases fail it, since its figures are the whole suite's."""
    if not gate.cases or gate.state not in ("fail", "accepted"):
        return ""
    own = [finding for finding in report.findings if (finding.gate, finding.suite) == (gate.gate, gate.suite)]
    overall = "" if all(finding.case for finding in own) else "overall and "
    return f"{overall}on {text.count(len(gate.cases), 'case')}"


def _detailed_cases(report: Report, cases: list[CaseResult], *, every_case: bool) -> Sections:
    def item(case: CaseResult) -> Item:
        label = Badge(evidence.status(case), case.status)
        return Item(
            label, [Code(case.name), evidence.pass_counts(case)], details=evidence.of_case(case, report)
        )

    title, most = (CASES, len(cases)) if every_case else ("Cases that changed", _CASES_WITH_ANSWERS)
    rest = cases[most:]
    return [
        Section(title, "changed case", cases[:most], item, long_items=True, panel=CASES),
        _case_table(f"{text.count(len(rest), 'more case')}, without answers", "changed case", rest),
    ]


def _case_table(title: str, noun: str, cases: list[CaseResult]) -> Section[CaseResult]:
    def row(case: CaseResult) -> Row:
        status = Badge(evidence.status(case), case.status)
        return [[status], [Code(case.name)], [evidence.passes(case.base)], [evidence.passes(case.head)]]

    columns = ("Status", "Case", "Passed on base", "Passed on head")
    return Section(title, noun, cases, row, columns, unfolded=0, panel=CASES)


def _failing_cases(cases: list[CaseResult]) -> Section[CaseResult]:
    def item(case: CaseResult) -> Item:
        label = Badge(", ".join(evidence.marks(case)) or "failing", "failing")
        reason = evidence.why_failed(case)
        return Item(label, [Code(case.name), evidence.pass_counts(case)], [[reason]] if reason else [])

    return Section("Failing on both sides", "failing case", cases, item, panel=CASES)


def _changed_answers(cases: list[CaseResult]) -> Section[CaseResult]:
    compared = {case.key for case in cases[:_CHANGED_ANSWERS]}

    def item(case: CaseResult) -> Item:
        details = evidence.of_changed_answer(case) if case.key in compared else ()
        return Item(Badge("case", "same"), [Code(case.name)], details=details)

    verb = "passes" if len(cases) == 1 else "pass"
    names = text.names([text.clip(case.name, 80) for case in cases])
    title = f"{text.count(len(cases), 'answer')} changed and still {verb}: {names}"
    return Section(title, "changed answer", cases, item, unfolded=0, minor=True, panel=CASES)


def _behaviour_files(report: Report, *, explained: bool) -> Section[ChangedFile]:
    def row(file: ChangedFile) -> Row:
        coverage = _COVERAGE[file.coverage] if file.coverage else ""
        cells: Line = [Code(file.path), file.change, coverage, file.why]
        return [[cell] for cell in compress(cells, wanted)]

    files = [file for file in report.files if file.behaviour]
    files.sort(key=lambda file: file.coverage not in ("missing", "untested"))
    wanted = (True, True, any(file.coverage for file in files), explained)
    columns = list(compress(("File", "Change", "Coverage", "Why"), wanted))
    return Section("Behaviour files", "behaviour file", files, row, columns, panel=FILES)


def _other_files(report: Report) -> Section[ChangedFile]:
    def row(file: ChangedFile) -> Row:
        return [[Code(file.path)], [file.change], [file.why]]

    files = [file for file in report.files if not file.behaviour]
    title = f"{text.count(len(files), 'changed file')} not counted as behaviour"
    section = Section(title, "other file", files, row, ("File", "Change", "Why"), panel=FILES)
    return section if report.mode == "plan" else replace(section, unfolded=0, minor=True)


def _permissions(report: Report) -> Section[PermissionChange]:
    def row(change: PermissionChange) -> Row:
        effect = Badge("wider", "warning") if change.widens else Badge("not wider")
        return [[Code(text.place(change.path, change.line))], [effect], [change.words]]

    changes = sorted(report.permissions, key=lambda change: not change.widens)
    return Section("Permissions", "permission change", changes, row, ("File", "Effect", "Change"))


def _more_notes(report: Report) -> Section[str]:
    def item(note: str) -> Item:
        return Item(Badge("note"), [note])

    notes = [*wording.scope(report)[_SCOPE_AT_THE_TOP:], *report.notes[_NOTES_AT_THE_TOP:]]
    return Section(text.count(len(notes), "more note"), "note", notes, item, unfolded=0, panel="Notes")
