"""The sections of a report, most important first. One that is added here appears in every rendering."""

from dataclasses import replace
from itertools import compress
from urllib.parse import quote

from agent_eval.core import text
from agent_eval.core.finding import Finding
from agent_eval.core.results import CaseResult, ChangedFile, GateResult, PermissionChange, PlannedSuite
from agent_eval.report import evidence, request_changes, wording
from agent_eval.report.format import Report
from agent_eval.report.model import Badge, Code, Detail, Item, Line, Row, Section, Sections, Summary

FINDINGS, GATES, CASES, FILES = "Findings", "Gates", "Cases", "Changed files"

_RULES, _TESTS, _STATED = "Weakened rules", "Changed tests", "Stated changes"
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
_COVERAGE = {
    "evaluated": Badge("evaluated", "pass"),
    "unknown": Badge("coverage unknown"),
    "untested": Badge("not evaluated", "warning"),
    "missing": Badge("not evaluated", "fail"),
}


def summary(report: Report) -> Summary:
    return Summary(
        outcome=wording.outcome(report),
        reason=wording.reason(report),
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
        *_findings(report, _file_urls(report, run_url)),
        _plan(report),
        request_changes.section(report),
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


def finding_item(
    finding: Finding, *, mixed: bool = False, url: str | None = None, manual_url: str | None = None
) -> Item:
    """`mixed` says that only some findings can be accepted. `url` is that of the finding's file on head."""
    facts: list[Line] = []
    if finding.path:
        # The line of an error or a weakened rule may be base's.
        url = None if finding.gate in ("error", "rules") else url
        url = f"{url}#L{finding.line}" if url and finding.line else url
        facts.append([wording.pointer(finding), Code(text.place(finding.path, finding.line), url)])
    if remarks := wording.remarks(finding, mixed=mixed):
        facts.append([remarks])
    if finding.kind != finding.gate:
        facts.append(["kind", Code(finding.kind, manual_url and f"{manual_url}/findings.md#{finding.kind}")])
    label = Badge(finding.gate, wording.tone(finding))
    return Item(label, [text.lead_and_rest(finding.message)[0]], facts, evidence.of_finding(finding))


def _findings(report: Report, urls: dict[str, str]) -> Sections:
    mixed = wording.only_some_acceptable(report)
    ran = {(case.suite, case.id): _name(case).text for case in report.cases}

    def item(finding: Finding) -> Item:
        whole = finding_item(
            finding, mixed=mixed, url=urls.get(finding.path or ""), manual_url=report.manual_url
        )
        return whole._replace(case=ran.get((finding.suite, finding.case or "")))

    by_title: dict[str, list[Finding]] = {title: [] for title in (FINDINGS, _RULES, _TESTS, _STATED)}
    for finding in evidence.shown_findings(report):
        by_title[_title_for(finding)].append(finding)
    return [
        Section(title, "finding", findings, item, unfolded=evidence.UNFOLDED_FINDINGS, panel=FINDINGS)
        for title, findings in by_title.items()
    ]


def _title_for(finding: Finding) -> str:
    if finding.gate == "rules":
        return _TESTS if wording.changes_a_test(finding) else _RULES
    return _STATED if wording.is_stated(finding) and finding.accepted else FINDINGS


def _file_urls(report: Report, run_url: str | None) -> dict[str, str]:
    repository, is_run, _ = (run_url or "").rpartition("/actions/runs/")
    if not is_run or not report.head:
        return {}
    return {
        file.path: f"{repository}/blob/{quote(f'{report.head}/{file.path}', errors='replace')}?plain=1"
        for file in report.files
        if file.behaviour and file.change != "deleted"
    }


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


def _gates(report: Report, *, explained: bool) -> Section[GateResult]:
    def row(gate: GateResult) -> Row:
        name: Line = [gate.gate, Code(gate.suite)] if gate.suite else [gate.gate]
        result: Line = [Badge(gate.state, gate.state), wording.failed_cases(gate, report)]
        return [name, result, [gate.base], [gate.head], [gate.limit]]

    gates = report.gates
    if len(gates) > _UNFOLDED_GATES:
        gates = sorted(gates, key=lambda gate: gate.state not in ("fail", "error"))
    needs_note = (explained and report.cases) or any(wording.failed_cases(gate, report) for gate in gates)
    columns = ("Gate", "Result", "Base", "Head", "Limit")
    means = {(gate.suite, gate.base, gate.head) for gate in gates if gate.unit == "score" and gate.head}
    means_differ = len(means) > len({suite for suite, _, _ in means})
    note = " ".join(compress((_GATE_FIGURES, _TWO_MEANS), (needs_note, means_differ)))
    return Section(GATES, "gate", gates, row, columns, note, unfolded=_UNFOLDED_GATES)


def _name(case: CaseResult) -> Code:
    return Code(text.case_name(case.suite, case.id))


def _detailed_cases(report: Report, cases: list[CaseResult], *, every_case: bool) -> Sections:
    def item(case: CaseResult) -> Item:
        label = Badge(evidence.status(case), case.status)
        return Item(label, [_name(case), evidence.pass_counts(case)], details=evidence.of_case(case, report))

    title, most = (CASES, len(cases)) if every_case else ("Cases that changed", _CASES_WITH_ANSWERS)
    rest = cases[most:]
    return [
        Section(title, "changed case", cases[:most], item, long_items=True, panel=CASES),
        _case_table(f"{text.count(len(rest), 'more case')}, without answers", "changed case", rest),
    ]


def _case_table(title: str, noun: str, cases: list[CaseResult]) -> Section[CaseResult]:
    def row(case: CaseResult) -> Row:
        status = Badge(evidence.status(case), case.status)
        return [[status], [_name(case)], [evidence.passes(case.base)], [evidence.passes(case.head)]]

    columns = ("Status", "Case", "Passed on base", "Passed on head")
    return Section(title, noun, cases, row, columns, unfolded=0, panel=CASES)


def _failing_cases(cases: list[CaseResult]) -> Section[CaseResult]:
    def item(case: CaseResult) -> Item:
        label = Badge(", ".join(evidence.marks(case)) or "failing", "failing")
        reason = evidence.why_failed(case)
        return Item(label, [_name(case), evidence.pass_counts(case)], [[reason]] if reason else [])

    return Section("Failing on both sides", "failing case", cases, item, panel=CASES)


def _changed_answers(cases: list[CaseResult]) -> Section[CaseResult]:
    compared = set(map(id, cases[:_CHANGED_ANSWERS]))

    def item(case: CaseResult) -> Item:
        details = evidence.of_changed_answer(case) if id(case) in compared else ()
        return Item(Badge("case", "same"), [_name(case)], details=details)

    verb = "passes" if len(cases) == 1 else "pass"
    names = text.names([text.clip(_name(case).text, 80) for case in cases])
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
