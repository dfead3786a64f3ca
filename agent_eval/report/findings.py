"""Which findings a report shows, in what order, and what it shows of each."""

from collections.abc import Iterator
from typing import TypeVar, get_args
from urllib.parse import quote

from agent_eval.core import text
from agent_eval.core.finding import Culprit, Finding, Gate, Probe
from agent_eval.core.trial import CaseKey
from agent_eval.report import diff
from agent_eval.report.format import Report
from agent_eval.report.model import Badge, Code, Detail, Item, Line, Section, Sections, labelled, quoted

FINDINGS = "Findings"
UNFOLDED_FINDINGS = 8

_RULES, _TESTS, _STATED = "Weakened rules", "Changed tests", "Stated changes"
_GATE_ORDER: tuple[Gate, ...] = get_args(Gate)
# A stored report without kinds has the gate's name in their place.
_CASE_WORSE = ("case-worse", "regression")

_HasHunk = TypeVar("_HasHunk", Finding, Culprit)


def changes_a_test(finding: Finding) -> bool:
    return finding.kind in ("case-changed", "grader-changed")


def is_stated(finding: Finding) -> bool:
    return bool(finding.probe and finding.probe.stated)


def split_by_old_tests(report: Report) -> tuple[list[Finding], list[Finding]]:
    """The open findings that come from base's version of a case that head edits, and the others."""
    findings = open_findings(report)
    edited = {each.case_key for each in findings if changes_a_test(each) and each.case}
    worse = {case.key for case in report.cases if case.status == "regressed"}

    def is_explained(finding: Finding) -> bool:
        if finding.kind in ("score-drop", "under-min-score"):
            own = {key for key in worse if key.suite == finding.suite}
            return bool(own) and own <= edited
        is_about_worse = finding.kind in (*_CASE_WORSE, "critical-fails")
        return is_about_worse and finding.case_key in edited & worse

    return list(filter(is_explained, findings)), [each for each in findings if not is_explained(each)]


def open_findings(report: Report) -> list[Finding]:
    return [finding for finding in ordered_findings(report) if not finding.accepted]


def ordered_findings(report: Report) -> list[Finding]:
    """Open ones first. A regression that only repeats its case's critical finding is left out."""

    def key(finding: Finding) -> tuple[object, ...]:
        return finding.case_key, finding.acceptable, finding.accepted

    critical = {key(finding) for finding in report.findings if finding.gate == "critical"}
    distinct = [item for item in report.findings if item.kind not in _CASE_WORSE or key(item) not in critical]
    return sorted(distinct, key=lambda finding: (finding.accepted, _GATE_ORDER.index(finding.gate)))


def culprits(finding: Finding) -> list[Culprit]:
    return finding.blame.culprits if finding.blame else []


def finding_sections(report: Report, run_url: str | None) -> Sections:
    urls = _file_urls(report, run_url)
    mixed = len({finding.acceptable for finding in open_findings(report)}) > 1
    ran = {case.key: case.name for case in report.cases}

    def item(finding: Finding) -> Item:
        url = urls.get(finding.path or "")
        whole = finding_item(finding, mixed=mixed, url=url, manual_url=report.manual_url)
        return whole._replace(case=ran.get(CaseKey(finding.suite, finding.case or "")))

    by_title: dict[str, list[Finding]] = {title: [] for title in (FINDINGS, _RULES, _TESTS, _STATED)}
    for finding in _each_hunk_once(ordered_findings(report)):
        by_title[_title_for(finding)].append(finding)
    return [
        Section(title, "finding", findings, item, unfolded=UNFOLDED_FINDINGS, panel=FINDINGS)
        for title, findings in by_title.items()
    ]


def _title_for(finding: Finding) -> str:
    if finding.gate == "rules":
        return _TESTS if changes_a_test(finding) else _RULES
    return _STATED if is_stated(finding) and finding.accepted else FINDINGS


def _file_urls(report: Report, run_url: str | None) -> dict[str, str]:
    repository, is_run, _ = (run_url or "").rpartition("/actions/runs/")
    if not is_run or not report.head:
        return {}
    return {
        file.path: f"{repository}/blob/{quote(f'{report.head}/{file.path}', errors='replace')}?plain=1"
        for file in report.files
        if file.behaviour and file.change != "deleted"
    }


def _each_hunk_once(findings: list[Finding]) -> list[Finding]:
    """A hunk that several point at stays only with the first, and the others keep its place."""
    seen: set[tuple[str | None, int | None, str | None]] = set()

    def unless_seen(holder: _HasHunk) -> _HasHunk:
        if (hunk := (holder.path, holder.line, holder.diff)) in seen:
            return holder.model_copy(update={"diff": None})
        seen.add(hunk)
        return holder

    def shown(finding: Finding) -> Finding:
        if not (finding.blame and finding.blame.culprits):
            return unless_seen(finding)
        blame = finding.blame.model_copy(update={"culprits": list(map(unless_seen, finding.blame.culprits))})
        return finding.model_copy(update={"blame": blame})

    return list(map(shown, findings))


def finding_item(
    finding: Finding, *, mixed: bool = False, url: str | None = None, manual_url: str | None = None
) -> Item:
    """`mixed` says that only some findings can be accepted. `url` is that of the finding's file on head."""
    facts: list[Line] = []
    if finding.path:
        # The line of an error or a weakened rule may be base's.
        url = None if finding.gate in ("error", "rules") else url
        url = f"{url}#L{finding.line}" if url and finding.line else url
        facts.append([_pointer(finding), Code(text.place(finding.path, finding.line), url)])
    if remarks := _remarks(finding, mixed=mixed):
        facts.append([remarks])
    if finding.kind != finding.gate:
        facts.append(["kind", Code(finding.kind, manual_url and f"{manual_url}/findings.md#{finding.kind}")])
    tone = "error" if finding.gate == "error" else "fail"
    label = Badge(finding.gate, "accepted" if finding.accepted else tone)
    return Item(label, [text.lead_and_rest(finding.message)[0]], facts, _details(finding))


def _pointer(finding: Finding) -> str:
    """What stands before a finding's place."""
    if culprits(finding):
        return "caused by"
    return "look first at" if finding.case and finding.gate != "rules" else ""


def _remarks(finding: Finding, *, mixed: bool) -> str:
    """Its suite, and who accepted it or, where only some findings can be, that this one can."""
    parts = [f"suite {text.name(finding.suite)}"] if finding.suite else []
    if is_stated(finding) and not finding.accepted_by:
        parts.append("stated" if finding.accepted else "stated, but `self_accept` is off")
    elif finding.accepted:
        parts.append(f"accepted by {text.name(finding.accepted_by)}" if finding.accepted_by else "accepted")
    elif mixed and finding.acceptable:
        parts.append("can be accepted")
    return ", ".join(parts)


def _details(finding: Finding) -> Iterator[Detail]:
    """What stands under a finding's first line."""
    if output := text.lead_and_rest(finding.message)[1]:
        yield Detail("", "text", output)
    if finding.before is not None or finding.after is not None:
        yield Detail("", "diff", "\n".join(diff.of_texts(finding.before or "", finding.after or "")))
    if finding.diff and not culprits(finding):
        yield Detail("", "diff", finding.diff)
    if finding.blame:
        yield Detail("Cause", "sentence", finding.blame.evidence)
        for culprit in finding.blame.culprits:
            place = text.name(text.place(culprit.path, culprit.line))
            if culprit.what or len(finding.blame.culprits) > 1:
                yield Detail("In", "sentence", f"{place}, {culprit.what}" if culprit.what else place)
            if culprit.diff:
                yield Detail("", "diff", culprit.diff)
    if finding.probe:
        yield from _probe(finding.probe)
    if finding.fix and not finding.accepted:
        yield from labelled("Fix", finding.fix)


def _probe(probe: Probe) -> Iterator[Detail]:
    shown = {
        "Rule on base": probe.rule,
        "Input": probe.input,
        "Answer on base": probe.base_answer,
        "Answer on head": probe.head_answer,
    }
    yield from (quoted(label, content) for label, content in shown.items() if content is not None)
    if probe.reason:
        yield from labelled("Differs on head", probe.reason)
    if probe.stated_reason:
        yield from labelled("Stated" if probe.stated else "Not stated", probe.stated_reason)
    # Head is meant to fail the case of a stated change.
    if not probe.stated:
        yield Detail("Model-written case, to review and paste into a case file", "text", probe.case.rstrip())
