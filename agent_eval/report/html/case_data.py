"""What the page's script is told about each case, as text that is ready to show."""

import json
from collections import defaultdict
from math import sqrt
from typing import Any

from agent_eval.core import text
from agent_eval.core.finding import Finding
from agent_eval.core.results import CaseResult, SideResult
from agent_eval.core.transcript import ToolCall
from agent_eval.core.trial import Trial
from agent_eval.report import diff, evidence, wording
from agent_eval.report.format import Report

_Z_95 = 1.959964
# The worst cases get the most room for each text. The others share a budget, so that the page stays light.
_WORST_CASES = 200
_MOST_ROOM = 50_000
_LEAST_ROOM = 1_000
_SHARED_ROOM = 10_000_000
_ROOM_FOR_A_LIST_ITEM = 200
_LONG_ANSWER = 1_000


def of_cases(report: Report, ranked: list[CaseResult], changed: int) -> list[dict[str, Any]]:
    findings: dict[tuple[str | None, str | None], list[Finding]] = defaultdict(list)
    for finding in wording.open_findings(report):
        findings[finding.suite, finding.case].append(finding)
    share = min(_MOST_ROOM, max(_LEAST_ROOM, _SHARED_ROOM // max(len(ranked), 1)))
    worst = min(changed, _WORST_CASES)
    return [
        _case(case, findings[case.suite, case.id], _MOST_ROOM if rank < worst else share)
        | {"diff": _long_diff(case) if rank < worst else None, "changed": rank < changed}
        for rank, case in enumerate(ranked)
    ]


def wilson_interval(passed: int, trials: int) -> tuple[float, float]:
    """The pass rates that agree with these counts, at 95%."""
    spread = _Z_95**2
    centre = (passed + spread / 2) / (trials + spread)
    reach = _Z_95 * sqrt(passed * (trials - passed) / trials + spread / 4) / (trials + spread)
    return max(0.0, centre - reach), min(1.0, centre + reach)


def _case(case: CaseResult, findings: list[Finding], room: int) -> dict[str, Any]:
    return {
        "id": text.one_line(case.id),
        "suite": case.suite and text.one_line(case.suite),
        "status": case.status,
        "critical": case.critical,
        "added": case.added,
        "knownFailing": _shown(case.known_failing, room),
        "findings": [
            {
                "gate": finding.gate,
                "message": _shown(text.lead_and_rest(finding.message)[0].rstrip(":"), room),
            }
            for finding in findings
        ],
        "input": [{"role": turn.role, "content": _shown(turn.content, room)} for turn in case.input],
        "base": _side(case.base, room),
        "head": _side(case.head, room),
    }


def _side(side: SideResult, room: int) -> dict[str, Any]:
    completed = side.trials - side.errors
    rate = [side.passed / completed, *wilson_interval(side.passed, completed)] if completed else None
    return {
        "passes": evidence.passes(side),
        "passed": side.passed,
        "trials": side.trials,
        "errors": side.errors,
        "rate": rate and [round(value, 3) for value in rate],
        "score": side.score,
        "cost": side.cost_usd,
        "tokens": side.tokens,
        "latency": side.latency_ms,
        "trial": side.example and _trial(side.example, room),
    }


def _trial(trial: Trial, room: int) -> dict[str, Any]:
    shown: dict[str, Any] = {
        "passed": trial.passed,
        "reused": trial.reused,
        "error": _shown(trial.error, room),
        "checks": [
            {
                "name": _shown(grade.check, room),
                "passed": grade.passed,
                "added": grade.added,
                "reason": _shown(grade.reason, room),
            }
            for grade in trial.grades
        ],
    }
    if trace := trial.trace:
        calls = trace.tool_calls and trace.tool_calls[: room // _ROOM_FOR_A_LIST_ITEM]
        shown |= {
            "answer": _shown(trace.answer, room),
            "gaveUp": _shown(trace.gave_up, room),
            "calls": calls and [_call(call, room // len(calls)) for call in calls],
            "callsLeftOut": len(trace.tool_calls or ()) - len(calls or ()),
            "skills": _names(trace.skills, room),
            "files": _names(trace.files_read, room),
        }
    return shown


def _call(call: ToolCall, room: int) -> dict[str, Any]:
    args = json.dumps(call.args, ensure_ascii=False, sort_keys=True, default=str) if call.args else ""
    return {"name": _shown(call.name, room), "args": _shown(args, room), "outcome": call.outcome}


def _names(names: tuple[str, ...] | None, room: int) -> list[str] | None:
    if names is None:
        return None
    distinct, most = sorted(set(names)), room // _ROOM_FOR_A_LIST_ITEM
    rest = [f"… and {len(distinct) - most:,} more"] if len(distinct) > most else []
    return [*(text.one_line(text.clip(name, _ROOM_FOR_A_LIST_ITEM)) for name in distinct[:most]), *rest]


def _long_diff(case: CaseResult) -> list[str] | None:
    """Where the answers are too long to compare by eye."""
    base, head = (side.example and side.example.trace for side in (case.base, case.head))
    if not base or not head or base.answer.strip() == head.answer.strip():
        return None
    is_long = min(len(base.answer), len(head.answer)) > _LONG_ANSWER
    return diff.of_answers(base.answer, head.answer) if is_long else None


def _shown(content: str | None, room: int) -> str | None:
    if content and len(content) > room:
        left_out = text.count(len(content) - room, "more character")
        content = f"{content[:room]}\n… {left_out} in the JSON report"
    return content and text.visible(content)
