"""Which cases a report shows, in what order, and what it shows of each."""

import json
from collections.abc import Iterator
from typing import Literal, NamedTuple

from agent_eval.core import text
from agent_eval.core.finding import Finding
from agent_eval.core.results import CaseResult, SideResult, Status
from agent_eval.core.transcript import Transcript
from agent_eval.report import diff, wording
from agent_eval.report.format import Report

_WORST_FIRST: tuple[Status, ...] = ("regressed", "error", "failing", "unstable", "same", "improved")
_MOST_CHECKS = 5
_FINDINGS_IN_SIGHT = 8


class Exhibit(NamedTuple):
    """A `sentence` follows its label on the same line and has identifiers in backticks."""

    label: str
    kind: Literal["sentence", "text", "diff"]
    content: str


def split_cases(report: Report) -> tuple[list[CaseResult], list[CaseResult]]:
    """The cases that changed or have a finding, worst first, and the others."""
    named = {(finding.suite, finding.case) for finding in report.findings}
    blocking = {(finding.suite, finding.case) for finding in wording.open_findings(report)}

    def rank(case: CaseResult) -> tuple[bool, int, bool, float]:
        gain = (case.head.score or 0) - (case.base.score or 0)
        return (case.suite, case.id) not in blocking, _WORST_FIRST.index(case.status), not case.critical, gain

    changed: list[CaseResult] = []
    others: list[CaseResult] = []
    for case in sorted(report.cases, key=rank):
        quiet = case.status in ("same", "failing") and (case.suite, case.id) not in named
        (others if quiet else changed).append(case)
    return changed, others


def status(case: CaseResult) -> str:
    words = {"failing": "failing on both sides"}.get(case.status, case.status)
    marks = {"critical": case.critical, "new": case.added, "known failing": case.known_failing is not None}
    return ", ".join([words, *(mark for mark, applies in marks.items() if applies)])


def passes(side: SideResult) -> str:
    if not side.trials:
        return "not run"
    # As in the findings, an errored trial is neither a pass nor a failure.
    if side.errors == side.trials:
        return f"none ({side.errors} errored)"
    errored = f" ({side.errors} more errored)" if side.errors else ""
    return f"{side.passed}/{side.trials - side.errors}{errored}"


def pass_counts(case: CaseResult) -> str:
    sides = {"base": case.base, "head": case.head}
    counts = [f"{passes(side)} on {name}" for name, side in sides.items() if side.trials]
    return f"passed {', '.join(counts)}" if counts else "was not run"


def of_case(case: CaseResult, report: Report) -> Iterator[Exhibit]:
    if case.known_failing:
        yield Exhibit("Known failing", "sentence", case.known_failing)
    turns = [f"{turn.role}: {turn.content}" if len(case.input) > 1 else turn.content for turn in case.input]
    if turns:
        yield _quoted("Input", "\n".join(turns))
    yield from _mishaps(case, report)
    yield from _failed_checks(case)
    base, head = (side.example and side.example.trace for side in (case.base, case.head))
    if base and head:
        yield from _differences(base, head)
    elif only := base or head:
        yield _quoted(f"Answer on {'base' if base else 'head'}", only.answer)


def of_finding(finding: Finding) -> Iterator[Exhibit]:
    """What stands under a finding's first line."""
    if quoted := text.lead_and_rest(finding.message)[1]:
        yield Exhibit("", "text", quoted)
    if finding.before is not None or finding.after is not None:
        yield Exhibit("", "diff", "\n".join(diff.of_texts(finding.before or "", finding.after or "")))
    if finding.blame:
        yield Exhibit("Cause", "sentence", finding.blame.evidence)
        for culprit in finding.blame.culprits:
            place = text.name(text.place(culprit.path, culprit.line))
            if culprit.what or len(finding.blame.culprits) > 1:
                yield Exhibit("In", "sentence", f"{place}, {culprit.what}" if culprit.what else place)
            if culprit.diff:
                yield Exhibit("", "diff", culprit.diff)
    if finding.fix and not finding.accepted:
        yield from _said("Fix", finding.fix)


def _said(label: str, message: str) -> Iterator[Exhibit]:
    lead, rest = text.lead_and_rest(message)
    yield Exhibit(label, "sentence", lead)
    if rest:
        yield Exhibit("", "text", rest)


def _mishaps(case: CaseResult, report: Report) -> Iterator[Exhibit]:
    for side, trial in (("base", case.base.example), ("head", case.head.example)):
        if trial and trial.error and not _has_finding(trial.error, report):
            yield from _said(f"Error on {side}", trial.error)
        if trial and trial.trace and trial.trace.gave_up:
            yield from _said(f"Gave up on {side}", trial.trace.gave_up)


def _has_finding(error: str, report: Report) -> bool:
    return any(error in finding.message for finding in report.findings[:_FINDINGS_IN_SIGHT])


def _failed_checks(case: CaseResult) -> Iterator[Exhibit]:
    side, trial = ("base", case.base.example) if case.status == "improved" else ("head", case.head.example)
    failed = [grade for grade in trial.grades if not grade.passed] if trial else []
    for grade in failed[:_MOST_CHECKS]:
        lead, rest = text.lead_and_rest(grade.reason)
        check = ("new check " if grade.added else "") + text.name(grade.check)
        yield from _said(f"Failed on {side}", f"{lead} ({check})\n{rest}")
    if len(failed) > _MOST_CHECKS:
        yield Exhibit(f"Failed on {side}", "sentence", text.count(len(failed) - _MOST_CHECKS, "more check"))


def _differences(base: Transcript, head: Transcript) -> Iterator[Exhibit]:
    if base.answer == head.answer:
        yield _quoted("Answer on both sides", head.answer)
    else:
        yield Exhibit("Answer", "diff", "\n".join(diff.of_answers(base.answer, head.answer)))
    if (before := _tool_calls(base)) != (after := _tool_calls(head)):
        yield Exhibit("Tool calls", "diff", "\n".join(diff.of_texts(before, after)))
    if (before := _skills(base)) != (after := _skills(head)):
        yield Exhibit("Skills loaded", "sentence", f"{before} on base; {after} on head")


def _quoted(label: str, content: str) -> Exhibit:
    excerpt = "\n".join(diff.excerpt(content))
    if "\n" in excerpt or "`" in excerpt or excerpt != excerpt.strip():
        return Exhibit(label, "text", excerpt)
    return Exhibit(label, "sentence", text.name(excerpt) if excerpt else "empty")


def _tool_calls(trace: Transcript) -> str:
    if trace.tool_calls is None:
        return "(not reported)"
    return "\n".join(
        f"{call.name} {json.dumps(call.args, ensure_ascii=False, sort_keys=True, default=str)}"
        + (" (denied)" if call.outcome == "denied" else "")
        for call in trace.tool_calls
    )


def _skills(trace: Transcript) -> str:
    return "not reported" if trace.skills is None else text.names(sorted(set(trace.skills))) or "none"
