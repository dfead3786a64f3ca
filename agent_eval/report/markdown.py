"""The pull-request comment, which is also the step summary and the check run's text."""

import textwrap
from collections.abc import Callable, Iterable
from itertools import chain
from urllib.parse import quote

from agent_eval.core import text
from agent_eval.core.finding import Finding
from agent_eval.core.results import ChangedFile, GateResult
from agent_eval.report import diff, escaping, evidence, wording
from agent_eval.report.evidence import Detail
from agent_eval.report.fitting import Section, T, extra, fit, section
from agent_eval.report.format import CaseResult, Report
from agent_eval.report.next_steps import next_steps

_MARKS = {"pass": "✅ ", "fail": "❌ ", "error": "⚠️ "}
_OPEN_FINDINGS = 8
_OPEN_CASES = 3
_LISTED_CASES = 10
# Comparing answers is the slow part of rendering, so the cases past these get a row each.
_CASES_WITH_ANSWERS = 200
_CHANGED_ANSWERS = 20
_OPEN_ROWS = 10
_FOLDED_STATUSES = ("improved", "unstable", "error")
_END_FOLD = "\n</details>\n\n"


def render(report: Report, *, max_bytes: int, run_url: str | None = None) -> str:
    """At most `max_bytes` of UTF-8. `run_url` is the workflow run's page."""
    run_url = run_url and quote(run_url, safe=":/?=&%")
    changed, others = evidence.split_cases(report)
    findings = evidence.shown_findings(report)
    weakened = [finding for finding in findings if finding.gate == "rules"]
    found = [finding for finding in findings if finding.gate != "rules"]
    sections = [
        *_findings("Findings", found, report, run_url),
        *_findings("Weakened rules", weakened, report, run_url),
        _gates(report),
        *_changed_cases(changed, report),
        _failing_cases([case for case in others if case.status == "failing"]),
        _behaviour_files(report),
        _permissions(report),
        _changed_answers(list(filter(evidence.answer_changed, others))),
        *_folded(
            report, [case for case in others if case.status == "same" and not evidence.answer_changed(case)]
        ),
    ]
    top, footer = _top(report), _footer(report, run_url)
    where = f"The JSON report of {f'[this run]({run_url})' if run_url else 'this run'} has everything."
    body = fit(sections, max_bytes=max_bytes - len((top + footer).encode()), where=where)
    if body is not None:
        return top + body + footer
    shortest = (f"{_heading(report)}\n\nThe rest was left out to fit.\n", f"{wording.outcome(report)}\n")
    return next((short for short in shortest if len(short.encode()) <= max_bytes), "")


def _heading(report: Report) -> str:
    mark = "" if report.mode != "run" else _MARKS[report.verdict]
    return f"### {mark}{wording.outcome(report)}: {escaping.prose(wording.reason(report))}"


def _top(report: Report) -> str:
    # In the middle of a line and in code, so no copy or quotation of this report is itself the command.
    command = text.name(f"/agent-eval accept {report.accept_token}")
    steps = next_steps(
        report,
        retry="push again or re-run the job" if report.verdict == "error" else "push again",
        accept=f"someone with write access can comment {command} and re-run the job",
    )
    # The steps are our own words, and a token that was cut would accept only some findings.
    paragraphs = [escaping.whole_prose(step) for step in steps]
    paragraphs += map(escaping.prose, wording.scope(report)[:_OPEN_ROWS])
    if steps:
        paragraphs[0] = f"**Next:** {paragraphs[0]}"
    paragraphs += [f"**Note:** {escaping.prose(note)}" for note in report.notes[:_OPEN_CASES]]
    return "".join(f"{paragraph}\n\n" for paragraph in (_heading(report), *paragraphs))


def _footer(report: Report, run_url: str | None) -> str:
    parts = ["agent-eval", *map(escaping.prose, wording.totals(report))]
    if run_url:
        parts.append(f"[workflow run]({run_url})")
    return f"<sub>{_facts(*parts)}</sub>\n"


def _fold(summary: str, *, opened: bool = False) -> str:
    return f"<details{' open' if opened else ''}>\n<summary>{summary}</summary>\n\n"


def _table(*titles: str) -> str:
    return f"{escaping.row(*titles)}\n{escaping.row(*(':--' for _ in titles))}\n"


def _list(title: str, noun: str, entries: list[T], show: Callable[[T], str] = str) -> Section:
    """Folded if it is long."""

    def bullet(entry: T) -> str:
        return f"- {show(entry)}\n"

    if len(entries) > _OPEN_ROWS:
        return section(noun, entries, bullet, _fold(f"<b>{title}</b> ({len(entries):,})"), _END_FOLD)
    return section(noun, entries, bullet, f"#### {title}\n\n", "\n")


def _facts(*facts: str) -> str:
    return " · ".join(filter(None, facts))


def _details(details: Iterable[Detail]) -> str:
    blocks = []
    for label, kind, content in details:
        if kind == "sentence":
            blocks.append(f"**{label}:** {escaping.prose(content)}")
            continue
        if label:
            blocks.append(f"**{label}**" + (" (− base, + head)" if kind == "diff" else ""))
        blocks.append(escaping.fence(diff.narrowed(content) if kind == "diff" else content, kind))
    return "".join(f"{block}\n\n" for block in blocks)


def _findings(title: str, findings: list[Finding], report: Report, run_url: str | None) -> list[Section]:
    mixed = wording.only_some_acceptable(report)
    urls = _file_urls(report, run_url)

    def item(finding: Finding) -> str:
        remarks = escaping.prose(wording.remarks(finding, mixed=mixed))
        facts = _facts(wording.pointer(finding) + _place(finding, urls), remarks)
        message = escaping.prose(text.lead_and_rest(finding.message)[0])
        below = textwrap.indent(_details(evidence.of_finding(finding)), "  ")
        return f"- **{finding.gate.capitalize()}:** {message}{facts and f'<br>↳ {facts}'}\n\n{below}"

    first, rest = findings[:_OPEN_FINDINGS], findings[_OPEN_FINDINGS:]
    return [
        section("finding", first, item, f"#### {title}\n\n"),
        extra("finding", rest, item, _fold(text.count(len(rest), "more finding")), _END_FOLD),
    ]


def _file_urls(report: Report, run_url: str | None) -> dict[str, str]:
    repository, is_run, _ = (run_url or "").rpartition("/actions/runs/")
    if not is_run or not report.head:
        return {}
    return {
        file.path: f"{repository}/blob/{quote(f'{report.head}/{file.path}', errors='replace')}?plain=1"
        for file in report.files
        if file.behaviour and file.change != "deleted"
    }


def _place(finding: Finding, urls: dict[str, str]) -> str:
    if not finding.path:
        return ""
    place = escaping.code(text.place(finding.path, finding.line))
    # The line of an error or a weakened rule may be base's.
    if finding.path not in urls or finding.gate in ("error", "rules"):
        return place
    return f"[{place}]({urls[finding.path]}{f'#L{finding.line}' if finding.line else ''})"


def _gates(report: Report) -> Section:
    def row(gate: GateResult) -> str:
        name = gate.gate + (f" ({escaping.code(gate.suite)})" if gate.suite else "")
        state = f"**{gate.state}**" if gate.state in ("fail", "error") else gate.state
        state = f"{state} {escaping.prose(wording.failed_cases(gate, report))}".rstrip()
        return escaping.row(name, state, *map(escaping.prose, (gate.base, gate.head, gate.limit))) + "\n"

    opening = "#### Gates\n\n" + _table("Gate", "Result", "Base", "Head", "Limit")
    single = any(wording.failed_cases(gate, report) for gate in report.gates)
    return section("gate", report.gates, row, opening, f"\n{wording.GATE_FIGURES}\n\n" if single else "\n")


def _changed_cases(cases: list[CaseResult], report: Report) -> list[Section]:
    opened = {id(case) for case in cases[:_OPEN_CASES] if case.status not in _FOLDED_STATUSES}
    # The findings of these gates already give the pass counts.
    shown = wording.ordered_findings(report)[:_OPEN_FINDINGS]
    counted = {(found.suite, found.case) for found in shown if found.gate in ("critical", "regression")}

    def item(case: CaseResult) -> str:
        name = escaping.html_code(text.case_name(case.suite, case.id))
        counts = "" if (case.suite, case.id) in counted else f" {evidence.pass_counts(case)}"
        summary = f"<b>{evidence.status(case).capitalize()}:</b> {name}{counts}"
        details = _details(evidence.of_case(case, report))
        fold = _fold(summary, opened=id(case) in opened)
        return f"{fold}<blockquote>\n\n{details}</blockquote>{_END_FOLD}"

    first, rest = cases[:_LISTED_CASES], cases[_LISTED_CASES:_CASES_WITH_ANSWERS]
    last = cases[_CASES_WITH_ANSWERS:]
    return [
        section("changed case", first, item, "#### Cases that changed\n\n"),
        extra("changed case", rest, item, _fold(text.count(len(rest), "more case")), _END_FOLD),
        _case_table("changed case", last, f"{text.count(len(last), 'more case')}, without answers"),
    ]


def _failing_cases(cases: list[CaseResult]) -> Section:
    def entry(case: CaseResult) -> str:
        name = escaping.code(text.case_name(case.suite, case.id))
        known = "" if case.known_failing is None else " (known failing)"
        reason = escaping.prose(evidence.why_failed(case))
        return f"{name}{known} {evidence.pass_counts(case)}{reason and f'<br>↳ {reason}'}"

    return _list("Failing on both sides", "failing case", cases, entry)


def _changed_answers(cases: list[CaseResult]) -> Section:
    def item(case: CaseResult) -> str:
        name = escaping.code(text.case_name(case.suite, case.id))
        return f"**Case:** {name}\n\n{_details(evidence.of_changed_answer(case))}"

    def name_only(case: CaseResult) -> str:
        return f"- {escaping.code(text.case_name(case.suite, case.id))}\n"

    items = chain(map(item, cases[:_CHANGED_ANSWERS]), map(name_only, cases[_CHANGED_ANSWERS:]))
    opening = _fold(
        f"{text.count(len(cases), 'answer')} changed and still {'passes' if len(cases) == 1 else 'pass'}"
    )
    return Section("changed answer", len(cases), items, opening, _END_FOLD)


def _case_table(noun: str, cases: list[CaseResult], summary: str) -> Section:
    def row(case: CaseResult) -> str:
        name = escaping.code(text.case_name(case.suite, case.id))
        return escaping.row(evidence.status(case), name, *map(evidence.passes, (case.base, case.head))) + "\n"

    opening = _fold(summary) + _table("Status", "Case", "Passed on base", "Passed on head")
    return extra(noun, cases, row, opening, _END_FOLD)


def _behaviour_files(report: Report) -> Section:
    entries = [
        _facts(f"{file.change.capitalize()} {escaping.code(file.path)}", wording.coverage(file))
        for file in wording.behaviour_files(report)
    ]
    return _list("Behaviour files", "behaviour file", entries)


def _permissions(report: Report) -> Section:
    entries = [
        _facts(
            "**Wider**" if change.widens else "Not wider",
            escaping.code(text.place(change.path, change.line)),
            escaping.prose(change.words),
        )
        for change in sorted(report.permissions, key=lambda change: not change.widens)
    ]
    return _list("Permissions", "permission change", entries)


def _folded(report: Report, cases: list[CaseResult]) -> list[Section]:
    def file_row(file: ChangedFile) -> str:
        return escaping.row(file.change, escaping.code(file.path), escaping.prose(file.why)) + "\n"

    def note_item(note: str) -> str:
        return f"**Note:** {escaping.prose(note)}\n\n"

    notes = [*wording.scope(report)[_OPEN_ROWS:], *report.notes[_OPEN_CASES:]]
    files = [file for file in report.files if not file.behaviour]
    files_opening = _fold(f"{text.count(len(files), 'changed file')} not counted as behaviour")
    return [
        extra("note", notes, note_item, _fold(text.count(len(notes), "more note")), _END_FOLD),
        _case_table("unchanged case", cases, text.count(len(cases), "unchanged case")),
        extra("other file", files, file_row, files_opening + _table("Change", "File", "Why"), _END_FOLD),
    ]
