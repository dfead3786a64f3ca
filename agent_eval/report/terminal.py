"""The report in a terminal or a job's log."""

from collections.abc import Iterable, Iterator
from typing import IO

from rich.text import Text

from agent_eval.core import text
from agent_eval.report import sections
from agent_eval.report.console import columns, indented, plain, print_lines, sentence, titled
from agent_eval.report.format import Report
from agent_eval.report.headline import headline
from agent_eval.report.model import Badge, Code, Detail, Inline, Item, Line, Section, T
from agent_eval.report.next_steps import next_steps

_OPEN_ITEMS = 5
_STYLES = {
    "pass": "green",
    "improved": "green",
    "fail": "bold red",
    "regressed": "bold red",
    "failing": "red",
    "error": "bold yellow",
    "warning": "bold yellow",
    "unstable": "yellow",
    "accepted": "yellow",
}


def show(report: Report, file: IO[str] | None = None, *, every_case: bool = False) -> None:
    summary = sections.summary(report)
    style = f"bold {_STYLES.get(summary.tone, '')}"
    lines = [plain(headline(report), style), *map(sentence, summary.scope)]
    lines += [sentence(f"Note: {note}") for note in summary.notes]
    shown = sections.of(report, every_case=every_case)
    for section in shown:
        if not section.minor:
            lines += titled(section.title, _body(section, all_open=every_case))
    if minor := [sentence(section.title, "dim") for section in shown if section.minor]:
        lines += [Text(), *minor]
    accept = f"run again with {text.name(f'--accept {report.accept_token}')}"
    lines += titled("Next", map(sentence, next_steps(report, retry="run again", accept=accept)))
    totals = "".join(f", {part}" for part in summary.totals).replace("`", "")
    print_lines([*lines, Text(), Text.assemble((summary.outcome, style), (totals, "dim"))], file)


def _body(section: Section[T], *, all_open: bool) -> Iterator[Text]:
    rows, after_details = [], False
    for index, entry in enumerate(map(section.entry, section.things)):
        if not isinstance(entry, Item):
            rows.append(list(map(_line, entry)))
            continue
        if after_details:
            yield Text()
        is_open = (
            not section.long_items or all_open or (index < _OPEN_ITEMS and entry.label.tone != "improved")
        )
        yield from item_lines(entry if is_open else entry._replace(details=()))
        after_details = is_open and section.long_items
    yield from columns(rows, [title.lower() for title in section.columns])
    if section.note:
        yield sentence(section.note, "dim")


def item_lines(item: Item) -> Iterator[Text]:
    yield Text.assemble(plain(f"{item.label.text}: ", _STYLES.get(item.label.tone, "")), _line(item.line))
    if item.facts:
        yield indented(Text(", ").join(map(_line, item.facts)))
    yield from map(indented, detail_lines(item.details))


def detail_lines(details: Iterable[Detail]) -> Iterator[Text]:
    for label, kind, content in details:
        if kind == "sentence":
            yield Text.assemble(plain(f"{label}: ", "dim"), sentence(content))
            continue
        if label:
            yield plain(f"{label}{' (- base, + head)' if kind == 'diff' else ''}:", "dim")
        for line in text.visible(content).split("\n"):
            style = {"-": "red", "+": "green"}.get(line[:1], "") if kind == "diff" else ""
            yield Text.assemble(("| ", "dim"), (line, style))


def _line(line: Line) -> Text:
    return Text(" ").join(map(_inline, filter(None, line)))


def _inline(part: Inline) -> Text:
    if isinstance(part, Code):
        return plain(part.text, "cyan")
    if isinstance(part, Badge):
        return sentence(part.text, _STYLES.get(part.tone, ""))
    return sentence(part)
