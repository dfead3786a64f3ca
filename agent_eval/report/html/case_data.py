"""What the page's script is told about each case. Only one case's transcripts are in memory at a time."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from math import sqrt
from typing import Any

from agent_eval.core import text
from agent_eval.core.finding import Finding
from agent_eval.core.results import CaseResult, Outcome, SideResult
from agent_eval.core.transcript import Event, MessageEvent, ModelCall, SkillLoad, ToolCall
from agent_eval.report import diff, evidence, wording
from agent_eval.report.findings import open_findings
from agent_eval.report.format import Report

_Z_95 = 1.959964
# A browser must load and search the page, so the cases share a number of characters.
_PAGE_CHARACTERS = 50_000_000
_CASE_CHARACTERS = 1_000_000
_WORST_CASES = 200
_SHORTEST_CUT = 200
_STEP_CHARACTERS = 100
_FEWEST_STEPS = 20
_LONG_ANSWER = 1_000
_PASS_CHARACTERS = 8_000
# How the reasons of the checks on text start.
_CHECKED_MESSAGE = re.compile(r"The answer\b|The agent's message in turn (\d{1,6})")


class _Texts:
    """A case's texts, each once. The data holds their indexes, which stay comparable after a cut."""

    def __init__(self) -> None:
        self._indexes: dict[str, int] = {}

    def __call__(self, content: str | None) -> int | None:
        return None if content is None else self._indexes.setdefault(content, len(self._indexes))

    def within(self, characters: int) -> list[str]:
        """Cuts the longest texts to one length, and only as far as needed."""
        lengths = sorted(map(len, self._indexes))
        longest = characters
        for done, length in enumerate(lengths):
            if length > (share := characters // (len(lengths) - done)):
                longest = max(share, _SHORTEST_CUT)
                break
            characters -= length
        return [_shown(content, longest) for content in self._indexes]


def as_json(report: Report, ranked: list[CaseResult], changed: int) -> Iterator[str]:
    """One object for each case."""
    findings: dict[tuple[str | None, str | None], list[Finding]] = defaultdict(list)
    for finding in open_findings(report):
        findings[finding.case_key].append(finding)
    worst, left = min(changed, _WORST_CASES), _PAGE_CHARACTERS
    for rank, case in enumerate(ranked):
        share = _PAGE_CHARACTERS // 2 // worst if rank < worst else left // (len(ranked) - rank)
        data = _case(case, findings[case.key], min(share, _CASE_CHARACTERS))
        data |= {"changed": rank < changed, "diff": _diff(case) if rank < worst else None}
        content = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
        left -= len(content)
        yield content


def wilson_interval(passed: int, trials: int) -> tuple[float, float]:
    """The pass rates that agree with these counts, at 95%."""
    spread = _Z_95**2
    centre = (passed + spread / 2) / (trials + spread)
    reach = _Z_95 * sqrt(passed * (trials - passed) / trials + spread / 4) / (trials + spread)
    return max(0.0, centre - reach), min(1.0, centre + reach)


def _case(case: CaseResult, findings: list[Finding], characters: int) -> dict[str, Any]:
    texts = _Texts()
    base, head = (_with_room(side, characters) for side in (case.base, case.head))
    outcomes = max(1, len(base) + len(head))
    most_steps = max(_FEWEST_STEPS, characters // 2 // outcomes // _STEP_CHARACTERS)
    return {
        "id": text.one_line(case.id),
        "suite": case.suite and text.one_line(case.suite),
        "status": case.status,
        "critical": case.critical,
        "added": case.added,
        "answerChanged": evidence.answer_changed(case),
        "knownFailing": texts(case.known_failing),
        "findings": [
            {"gate": finding.gate, "message": texts(text.lead_and_rest(finding.message)[0].rstrip(":"))}
            for finding in findings
        ],
        "input": [{"role": turn.role, "text": texts(turn.content)} for turn in case.input],
        "base": _side(case.base, base, texts, most_steps),
        "head": _side(case.head, head, texts, most_steps),
        "texts": texts.within(characters),
    }


def _with_room(side: SideResult, characters: int) -> list[Outcome]:
    """Every failure and error, and as many passes as the case's share allows."""
    passes, more = count(), max(0, characters // _PASS_CHARACTERS)
    return [each for each in side.outcomes if not each.passed or next(passes) <= more]


def _side(side: SideResult, outcomes: list[Outcome], texts: _Texts, most_steps: int) -> dict[str, Any]:
    passed, completed = side.passed, side.completed
    rate = [passed / completed, *wilson_interval(passed, completed)] if completed else None
    figures = {
        "score": (side.score, "{:.2f}".format),
        "cost": (side.cost_usd, text.dollars),
        "tokens": (side.tokens, "{:,.0f}".format),
        "latency": (side.latency_ms, _duration),
    }
    return {
        "passes": evidence.passes(side),
        "passed": passed,
        "trials": side.trials,
        "errors": side.errors,
        "remembered": side.remembered,
        "rate": rate and [round(value, 3) for value in rate],
        "figures": {
            name: [value, show(value)] for name, (value, show) in figures.items() if value is not None
        },
        "outcomes": [_outcome(outcome, texts, most_steps) for outcome in outcomes],
        "leftOut": len(side.outcomes) - len(outcomes),
    }


def _outcome(trial: Outcome, texts: _Texts, most_steps: int) -> dict[str, Any]:
    shown: dict[str, Any] = {
        "count": trial.count,
        "passed": trial.passed,
        "reused": trial.reused,
        "remembered": trial.remembered,
        "error": texts(trial.error),
        "checks": [
            _present(
                name=texts(grade.check), passed=grade.passed, added=grade.added, reason=texts(grade.reason)
            )
            for grade in trial.grades
        ],
    }
    if trial.transcript:
        transcript = trial.transcript.load()
        # The case's own input is shown once, above both sides.
        events = [event for event in transcript.events if getattr(event, "origin", "") != "case"]
        kept = events if len(events) <= most_steps else [*events[: most_steps - 1], events[-1]]
        files = transcript.files_read
        shown |= {
            "steps": [_step(event, texts) for event in kept],
            "failedTurn": _failed_turn(trial, events),
            "stepsLeftOut": len(events) - len(kept),
            "unobserved": transcript.unobserved,
            "written": [
                _present(name=texts(file.path), change=file.change, text=texts(file.text))
                for file in transcript.files_written or ()
            ],
            "writtenLeftOut": transcript.more_files_written,
            "gaveUp": texts(transcript.gave_up),
            "files": texts("\n".join(sorted(set(map(text.one_line, files))))) if files else None,
        }
    return _present(**shown)


def _failed_turn(trial: Outcome, events: list[Event]) -> int | None:
    """The first turn whose words failed a check."""
    found = (_CHECKED_MESSAGE.match(grade.reason) for grade in trial.grades if not grade.passed)
    return min((int(each[1] or events[-1].turn) for each in found if each and events), default=None)


def _step(event: Event, texts: _Texts) -> dict[str, Any]:
    step = _present(kind=event.kind, turn=event.turn, parent=event.parent and text.one_line(event.parent))
    match event:
        case MessageEvent():
            return step | {"role": event.role, "origin": event.origin, "text": texts(event.text)}
        case SkillLoad():
            return step | {"name": texts(event.skill)}
        case ModelCall():
            return step | {"name": texts(event.model), "figures": ", ".join(_usage(event))}
        case ToolCall():
            return step | _present(
                id=text.one_line(event.id) or None,
                name=texts(event.name),
                args=texts(wording.arguments(event) if event.args or event.unreadable else None),
                outcome=event.outcome,
                result=texts(event.result),
                isError=event.is_error,
                fake=event.fake,
            )


def _usage(call: ModelCall) -> Iterator[str]:
    for tokens, direction in ((call.usage.input_tokens, "input"), (call.usage.output_tokens, "output")):
        if tokens is not None:
            yield text.count(tokens, f"{direction} token")
    if call.usage.cost_usd is not None:
        yield text.dollars(call.usage.cost_usd)
    if call.latency_ms is not None:
        yield _duration(call.latency_ms)


def _duration(milliseconds: float) -> str:
    return f"{milliseconds:,.0f} ms"


def _present(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None and value is not False}


def _diff(case: CaseResult) -> list[str] | None:
    """Where the answers are too long to compare by eye, or differ only in white space."""
    base, head = (evidence.finished_transcript(side) for side in (case.base, case.head))
    if not base or not head or base.answer == head.answer:
        return None
    is_long = min(len(base.answer), len(head.answer)) > _LONG_ANSWER
    is_hard_to_see = is_long or base.answer.split() == head.answer.split()
    return diff.of_answers(base.answer, head.answer) if is_hard_to_see else None


def _shown(content: str, longest: int) -> str:
    if len(content) > longest:
        half = longest // 2
        left_out = text.count(len(content) - 2 * half, "more character")
        content = f"{content[:half]}\n… {left_out} in the JSON report …\n{content[-half:]}"
    return "\t".join(map(text.visible, content.split("\t")))
