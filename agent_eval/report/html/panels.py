"""The parts of the page that need no script."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import urlencode
from xml.etree.ElementTree import Element

from agent_eval.core import text
from agent_eval.report import sections
from agent_eval.report.format import Report
from agent_eval.report.html.elements import MOST_CHARACTERS, Content, el, panel
from agent_eval.report.model import Badge, Code, Detail, Inline, Item, Line, Section, Sections, T
from agent_eval.report.next_steps import next_steps_for_file

_MINOR_ENTRIES = 1_000
_CASES_WITHOUT_SCRIPT = 20
_DIFF_LINES = {"-": "del", "+": "ins"}
_NEEDS_SCRIPT = "The chart and the transcripts need JavaScript. Download the page and open it."


def verdict(report: Report) -> Element:
    summary = sections.summary(report)
    steps = [el("p", _inline(step)) for step in next_steps_for_file(report)]
    remarks = [*summary.scope, *(f"Note: {note}" for note in summary.notes)]
    return el(
        "section.verdict",
        el("h1", el("strong", f"{summary.outcome}:"), " ", _inline(summary.reason)),
        el("div.next", el("b", "Next"), el("div", steps)) if steps else None,
        (el("p.remark", _inline(remark)) for remark in remarks),
        el("ul.totals", (el("li", _inline(part)) for part in summary.totals)),
        data_tone=summary.tone,
    )


def by_title(report: Report) -> dict[str, Element]:
    shared: dict[str, Sections] = defaultdict(list)
    for section in sections.of(report, explained=True):
        shared[section.panel or section.title].append(section)
    return {title: _panel(title, members) for title, members in shared.items()}


def _panel(title: str, members: Sections) -> Element:
    # The script replaces the content of this panel with the chart of every case.
    content: list[Content] = [el("p.padded", _NEEDS_SCRIPT)] if title == sections.CASES else []
    for section in members:
        most = _MINOR_ENTRIES if section.minor else None
        if section.unfolded and section.title != title:
            content.append(el("h3.part", _inline(section.title)))
        content.append(_section(section, _CASES_WITHOUT_SCRIPT if title == sections.CASES else most))
    return panel(title, content, count=sum(len(section.things) for section in members))


def _section(section: Section[T], most: int | None) -> Iterator[Content]:
    things = section.things[:most]
    first, rest = things[: section.unfolded], things[section.unfolded :]
    if first:
        yield _entries(section, first)
    if rest:
        title = text.count(len(rest), f"more {section.noun}") if first else section.title
        yield el("details.fold", el("summary", _inline(title)), _entries(section, rest))
    if left_out := len(section.things) - len(things):
        yield el("p.table-note", f"The JSON report has {text.count(left_out, f'more {section.noun}')}.")
    if section.note:
        yield el("p.table-note", _inline(section.note))


def _entries(section: Section[T], things: Sequence[T]) -> Content:
    entries = [
        _item(entry, folded=section.long_items)
        if isinstance(entry, Item)
        else el("tr", (el("td", _line(cell)) for cell in entry))
        for entry in map(section.entry, things)
    ]
    if not section.columns:
        return entries
    heading = el("thead", el("tr", (el("th", title, scope="col") for title in section.columns)))
    return el("div.scroll", el("table", heading, el("tbody", entries)))


def _item(item: Item, *, folded: bool) -> Element:
    facts = [el("li", _line(fact)) for fact in item.facts]
    if item.case is not None:
        address = urlencode({"case": text.one_line(item.case)})
        facts.append(el("li", el("a", "Compare the transcripts", href=f"#{address}")))
    below: Content = [el("ul.facts", facts) if facts else None, _details(item.details)]
    if folded:
        return el("details.fold", el("summary", _line([item.label, *item.line])), el("div.padded", below))
    return el("article.item", _inline(item.label), el("div", el("p", _line(item.line)), below))


def _details(details: Iterable[Detail]) -> Iterator[Element]:
    for label, kind, content in details:
        if kind == "sentence":
            yield el("p", el("b", f"{label}: "), _inline(content))
            continue
        if label:
            yield el("p", el("b", label), " (− base, + head)" if kind == "diff" else None)
        if kind == "diff":
            yield el(
                "pre.diff", (el(_DIFF_LINES.get(line[:1], "span"), line) for line in content.split("\n"))
            )
        else:
            yield el("pre", content)


def _line(line: Line) -> Content:
    return [[" " if index else None, _inline(part)] for index, part in enumerate(filter(None, line))]


def _inline(part: Inline) -> Content:
    if isinstance(part, Code):
        return el("a", el("code", part.text), href=part.url) if part.url else el("code", part.text)
    if isinstance(part, Badge):
        return el("span.badge", part.text.replace("`", ""), data_tone=part.tone)
    spans = text.spans(text.clip(part, MOST_CHARACTERS))
    return [el("code", words) if is_identifier else words for words, is_identifier in spans]
