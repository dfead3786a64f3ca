"""Which cases a report shows, in what order, and what it shows of each."""

from collections.abc import Iterator

from agent_eval.core import text
from agent_eval.core.results import CaseResult, SideResult, Status
from agent_eval.core.transcript import ToolCall, Transcript
from agent_eval.core.trial import Grade
from agent_eval.core.turns import spoken
from agent_eval.report import diff, endings, wording
from agent_eval.report.findings import UNFOLDED_FINDINGS, open_findings
from agent_eval.report.format import Report
from agent_eval.report.model import Detail, labelled, quoted

_WORST_FIRST: tuple[Status, ...] = ("regressed", "error", "failing", "unstable", "same", "improved")
_SPEAKERS = {"agent": "Agent", "scripted_reply": "Scripted user", "simulated_user": "Simulated user"}
_MOST_CHECKS = 5
_MOST_DENIED = 5
_REASON_CHARACTERS = 300


def split_cases(report: Report) -> tuple[list[CaseResult], list[CaseResult]]:
    """The cases that changed or have a finding, worst first, and the others."""
    named = {finding.case_key for finding in report.findings}
    erroring = {finding.suite for finding in report.findings if finding.kind == "more-errors"}
    named |= {c.key for c in report.cases if c.suite in erroring and c.head.errors > c.base.errors}
    blocking = {finding.case_key for finding in open_findings(report)}

    def rank(case: CaseResult) -> tuple[float, ...]:
        gain = (case.head.score or 0) - (case.base.score or 0)
        severity = case.key not in blocking, _WORST_FIRST.index(case.status)
        return *severity, -(case.answer_change or 0), not case.critical, gain

    changed: list[CaseResult] = []
    others: list[CaseResult] = []
    for case in sorted(report.cases, key=rank):
        quiet = case.status in ("same", "failing") and case.key not in named
        (others if quiet else changed).append(case)
    return changed, others


def answer_changed(case: CaseResult) -> bool:
    return case.answer_change is not None


def finished_transcript(side: SideResult) -> Transcript | None:
    """That of the side's example, unless it errored."""
    trial = side.example
    return trial.transcript.load() if trial and trial.transcript and trial.error is None else None


def status(case: CaseResult) -> str:
    return ", ".join(["failing on both sides" if case.status == "failing" else case.status, *marks(case)])


def marks(case: CaseResult) -> list[str]:
    applies = {"critical": case.critical, "new": case.added, "known failing": case.known_failing is not None}
    return [mark for mark in applies if applies[mark]]


def passes(side: SideResult) -> str:
    if not side.trials:
        return "not run"
    # As in the findings, an errored trial is neither a pass nor a failure.
    if not side.completed:
        return f"none ({side.errors} errored)"
    errored = f" ({side.errors} more errored)" if side.errors else ""
    return f"{side.passed}/{side.completed}{errored}{' (remembered)' if side.remembered else ''}"


def pass_counts(case: CaseResult) -> str:
    counts = [f"{passes(side)} on {name}" for name, side in case.sides.items() if side.trials]
    return f"passed {', '.join(counts)}" if counts else "was not run"


def of_case(case: CaseResult, report: Report) -> Iterator[Detail]:
    if case.known_failing:
        yield Detail("Known failing", "sentence", case.known_failing)
    yield from _input(case)
    yield from _errors(case, report)
    yield from _failed_checks(case)
    yield from _answers(case)
    yield from _denied_calls(case)
    yield from _other_outcomes(case)


def of_changed_answer(case: CaseResult) -> Iterator[Detail]:
    yield from _input(case)
    yield from _answers(case)


def why_failed(case: CaseResult) -> str:
    """The reason of one trial that failed on head, as a sentence."""
    for trial in case.head.outcomes:
        if trial.error is not None or trial.passed:
            continue
        if (whole := trial.transcript and trial.transcript.load()) and whole.gave_up:
            return text.clip(text.lead_and_rest(whole.gave_up)[0], _REASON_CHARACTERS)
        if grade := next((grade for grade in trial.grades if not grade.passed), None):
            return _check_reason(grade, _REASON_CHARACTERS)
    return ""


def _check_reason(grade: Grade, longest: int | None = None) -> str:
    lead = text.lead_and_rest(grade.reason)[0]
    check = ("new check " if grade.added else "") + text.name(grade.check)
    return f"{text.clip(lead, longest or len(lead))} ({check})"


def _input(case: CaseResult) -> Iterator[Detail]:
    turns = [f"{turn.role}: {turn.content}" if len(case.input) > 1 else turn.content for turn in case.input]
    if turns:
        yield quoted("Input", "\n".join(turns))


def _denied_calls(case: CaseResult) -> Iterator[Detail]:
    if transcript := finished_transcript(case.head):
        calls = list(dict.fromkeys(_call(call) for call in transcript.seen_calls if call.outcome == "denied"))
        yield from (quoted("Denied on head", call) for call in calls[:_MOST_DENIED])
        if rest := calls[_MOST_DENIED:]:
            yield Detail("Denied on head", "sentence", text.count(len(rest), "more call"))


def _other_outcomes(case: CaseResult) -> Iterator[Detail]:
    """For a side that did not always pass, or fail in one way."""
    for name, side in case.sides.items():
        if len(side.outcomes) > 1 and side.passed < side.trials:
            yield Detail(f"How the trials on {name} ended", "text", "\n".join(endings.lines(side.outcomes)))


def _answers(case: CaseResult) -> Iterator[Detail]:
    base, head = (finished_transcript(side) for side in (case.base, case.head))
    if base and head:
        yield from _differences(base, head)
    elif only := base or head:
        what, shown = ("Conversation", _conversation(only)) if _has_replies(only) else ("Answer", only.answer)
        yield quoted(f"{what} on {'base' if base else 'head'}", shown)


def _errors(case: CaseResult, report: Report) -> Iterator[Detail]:
    for name, side in case.sides.items():
        if (error := side.example and side.example.error) and not _has_finding(error, report):
            yield from labelled(f"Error on {name}", error)
        if (whole := finished_transcript(side)) and whole.gave_up:
            yield from labelled(f"Gave up on {name}", whole.gave_up)


def _has_finding(error: str, report: Report) -> bool:
    return any(error in finding.message for finding in report.findings[:UNFOLDED_FINDINGS])


def _failed_checks(case: CaseResult) -> Iterator[Detail]:
    side, trial = ("base", case.base.example) if case.status == "improved" else ("head", case.head.example)
    failed = [grade for grade in trial.grades if not grade.passed] if trial else []
    for grade in failed[:_MOST_CHECKS]:
        yield from labelled(
            f"Failed on {side}", f"{_check_reason(grade)}\n{text.lead_and_rest(grade.reason)[1]}"
        )
    if len(failed) > _MOST_CHECKS:
        yield Detail(f"Failed on {side}", "sentence", text.count(len(failed) - _MOST_CHECKS, "more check"))


def _differences(base: Transcript, head: Transcript) -> Iterator[Detail]:
    if has_turns := _has_replies(base) or _has_replies(head):
        before, after = _conversation(base), _conversation(head)
        if before == after:
            yield quoted("Conversation on both sides", after)
        else:
            yield Detail("Conversation", "diff", "\n".join(diff.of_texts(before, after)))
    elif base.answer == head.answer:
        yield quoted("Answer on both sides", head.answer)
    else:
        yield Detail("Answer", "diff", "\n".join(diff.of_answers(base.answer, head.answer)))
    before, after = (_tool_calls(side, with_turns=has_turns) for side in (base, head))
    if before != after:
        yield Detail("Tool calls", "diff", "\n".join(diff.of_texts(before, after)))
    if (before := _skills(base)) != (after := _skills(head)):
        yield Detail("Skills loaded", "sentence", f"{before} on base; {after} on head")


def _has_replies(transcript: Transcript) -> bool:
    return any(message.role == "user" and message.origin != "case" for message in spoken(transcript))


def _conversation(transcript: Transcript) -> str:
    """Each message is one short line, so that all turns fit and none can pass for another speaker's."""
    return "\n".join(
        f"{_SPEAKERS[message.origin]}: {text.clip(' '.join(message.text.split()), 2 * diff.WIDTH)}"
        for message in spoken(transcript)
        if message.origin != "case"
    )


def _tool_calls(trace: Transcript, *, with_turns: bool) -> str:
    if trace.tool_calls is None and not trace.fakes:
        return "(not reported)"
    return "\n".join(
        (f"turn {call.turn}: " if with_turns else "")
        + _call(
            call, " (denied)" * (call.outcome == "denied") + " (no fake matched)" * (call.fake == "unmatched")
        )
        for call in trace.seen_calls
    )


def _call(call: ToolCall, remark: str = "") -> str:
    """Long arguments are indented below the name, so that no line of them can pass for another call."""
    first, *rest = wording.arguments(call).splitlines()
    return "\n    ".join([f"{call.name} {first}".rstrip() + remark, *rest])


def _skills(trace: Transcript) -> str:
    return "not reported" if trace.skills is None else text.names(sorted(set(trace.skills))) or "none"
