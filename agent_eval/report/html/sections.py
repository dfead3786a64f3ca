"""The parts of the page that need no script."""

from urllib.parse import urlencode
from xml.etree.ElementTree import Element

from agent_eval.core import text
from agent_eval.core.finding import Finding
from agent_eval.core.results import ChangedFile, GateResult, PlannedSuite
from agent_eval.report import evidence, wording
from agent_eval.report.format import CaseResult, Report
from agent_eval.report.html.elements import Content, badge, details, el, fold, panel, sentence, table
from agent_eval.report.next_steps import next_steps_for_file

_OPEN_FINDINGS = 5
_OPEN_ROWS = 12
_OTHER_FILES = 1_000
_CASES_WITHOUT_SCRIPT = 20
_COVERAGE_TONES = {"evaluated": "pass", "unknown": "off", "untested": "warning", "missing": "fail"}


def verdict(report: Report) -> Element:
    undecided = report.mode != "run" and report.verdict == "pass"
    steps = [el("p", sentence(step)) for step in next_steps_for_file(report)]
    remarks = [*wording.scope(report), *(f"Note: {note}" for note in report.notes)]
    return el(
        "section.verdict",
        el("h1", el("strong", f"{wording.outcome(report)}:"), " ", sentence(wording.reason(report))),
        el("div.next", el("b", "Next"), el("div", steps)) if steps else None,
        (el("p.remark", sentence(remark)) for remark in remarks),
        el("ul.totals", (el("li", sentence(part)) for part in wording.totals(report))),
        data_tone="off" if undecided else report.verdict,
    )


def findings(report: Report) -> Element | None:
    if not report.findings:
        return None
    mixed = wording.only_some_acceptable(report)
    ran = {(case.suite, case.id) for case in report.cases}
    items = [
        _finding(finding, has_case=(finding.suite, finding.case) in ran, mixed=mixed)
        for finding in evidence.shown_findings(report)
    ]
    first, rest = items[:_OPEN_FINDINGS], items[_OPEN_FINDINGS:]
    more = fold(text.count(len(rest), "more finding"), rest) if rest else None
    return panel("findings", "Findings", first, more, count=len(items))


def _finding(finding: Finding, *, has_case: bool, mixed: bool) -> Element:
    facts = []
    if finding.path:
        facts.append(el("li", wording.pointer(finding), el("code", text.place(finding.path, finding.line))))
    if remarks := wording.remarks(finding, mixed=mixed):
        facts.append(el("li", sentence(remarks)))
    if has_case:
        address = urlencode({"case": text.one_line(text.case_name(finding.suite, finding.case or ""))})
        facts.append(el("li", el("a", "Compare the transcripts", href=f"#{address}")))
    return el(
        "article.finding",
        badge(wording.tone(finding), finding.gate),
        el(
            "div",
            el("p", sentence(text.lead_and_rest(finding.message)[0])),
            el("ul.facts", facts) if facts else None,
            details(evidence.of_finding(finding)),
        ),
    )


def gates(report: Report) -> Element | None:
    def row(gate: GateResult) -> list[Content]:
        name: Content = [el("b", gate.gate), " ", el("code", gate.suite) if gate.suite else None]
        figures = [sentence(figure) for figure in (gate.base, gate.head, gate.limit)]
        state = badge("off" if gate.state == "not measured" else gate.state, gate.state)
        cases = wording.failed_cases(gate, report)
        return [name, [state, el("p.failed-cases", sentence(cases)) if cases else None], *figures]

    if not report.gates:
        return None
    rows = report.gates
    if len(rows) > _OPEN_ROWS:
        rows = sorted(rows, key=lambda gate: gate.state not in ("fail", "error"))
    titles = ("Gate", "Result", "Base", "Head", "Limit")
    note = el("p.table-note", wording.GATE_FIGURES) if report.cases else None
    return panel("gates", "Gates", _rows(titles, list(map(row, rows))), note)


def plan(report: Report) -> Element | None:
    def row(suite: PlannedSuite) -> list[Content]:
        listed = (sentence(text.names(names, 50)) for names in (suite.cases, suite.resting, suite.because))
        return [el("code", suite.name) if suite.name else "all", wording.price([suite]), *listed]

    if report.mode != "plan" or not report.suites:
        return None
    titles = ("Suite", "First round", "Cases", "Skipped", "Because of")
    return panel("plan", "Would run", _rows(titles, list(map(row, report.suites))))


def cases(report: Report, ranked: list[CaseResult], changed: int) -> Element | None:
    """The script replaces the card's content with the chart of every case."""

    def item(case: CaseResult) -> Element:
        name = text.case_name(case.suite, case.id)
        summary = f"{name}: {evidence.status(case)}, {evidence.pass_counts(case)}"
        return fold(summary, el("div.padded", details(evidence.of_case(case, report))))

    if not ranked:
        return None
    worst = map(item, ranked[: min(changed, _CASES_WITHOUT_SCRIPT)])
    notice = el("p.padded", "The chart and the transcripts need JavaScript. Download the page and open it.")
    return panel("cases", "Cases", notice, worst, count=len(ranked))


def files(report: Report) -> Element | None:
    def row(file: ChangedFile) -> list[Content]:
        if file.coverage:
            coverage: Content = badge(_COVERAGE_TONES[file.coverage], wording.coverage(file).replace("`", ""))
        else:
            coverage = el("span.quiet", "behaviour" if file.behaviour else "not behaviour")
        return [el("span.path", file.path), file.change, coverage, sentence(file.why)]

    if not report.files:
        return None
    others = [file for file in report.files if not file.behaviour]
    ordered = [*wording.behaviour_files(report), *others[:_OTHER_FILES]]
    rows = _rows(("File", "Change", "Coverage", "Why"), list(map(row, ordered)))
    if left_out := len(report.files) - len(ordered):
        rows.append(el("p.padded.quiet", f"The JSON report has {left_out:,} more, none of them behaviour."))
    return panel("files", "Changed files", rows, count=len(report.files))


def permissions(report: Report) -> Element | None:
    rows: list[list[Content]] = [
        [
            el("span.path", text.place(change.path, change.line)),
            badge("warning", "wider") if change.widens else badge("off", "not wider"),
            sentence(change.words),
        ]
        for change in sorted(report.permissions, key=lambda change: not change.widens)
    ]
    if not rows:
        return None
    return panel("permissions", "Permissions", _rows(("File", "Effect", "Change"), rows), count=len(rows))


def _rows(titles: tuple[str, ...], rows: list[list[Content]]) -> list[Content]:
    first, rest = rows[:_OPEN_ROWS], rows[_OPEN_ROWS:]
    return [table(titles, first), fold(f"{len(rest):,} more", table(titles, rest)) if rest else None]
