"""The section that shows what the model sees differently."""

from agent_eval.core import text
from agent_eval.core.results import ChangedPart, RequestChange
from agent_eval.report import diff
from agent_eval.report.format import Report
from agent_eval.report.model import Badge, Code, Detail, Item, Line, Section

_LINES_OF_A_PART = 14
_LABELS = {
    "model": "Model",
    "instructions": "Instructions",
    "tool": "Tool {}",
    "setting": "Setting {}",
    "message": "Message from {}",
    "result": "Result of {}",
}


def section(report: Report) -> Section[RequestChange]:
    return Section("What the model sees differently", "changed request", report.request_changes, _item)


def _item(change: RequestChange) -> Item:
    line: Line = [f"Request {change.request} of", Code(text.case_name(change.suite, change.case))]
    facts: list[Line] = []
    if change.new_tools:
        facts.append([f"newly offered: {text.names([text.clip(name, 80) for name in change.new_tools], 20)}"])
    if change.more_parts:
        facts.append([f"{text.count(change.more_parts, 'more changed part')} not shown"])
    label = Badge("new tool", "warning") if change.new_tools else Badge("changed")
    return Item(label, line, facts, map(_detail, change.parts))


def _detail(part: ChangedPart) -> Detail:
    label = _LABELS[part.kind].format(text.name(text.clip(part.name, 80)))
    label += " (new)" if part.base is None else " (removed)" if part.head is None else ""
    lines = diff.of_answers(part.base or "", part.head or "")
    shown = [*lines[:_LINES_OF_A_PART], diff.GAP] if lines[_LINES_OF_A_PART:] else lines
    return Detail(label, "diff", "\n".join(shown))
