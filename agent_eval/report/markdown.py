"""The pull-request comment, which is also the step summary and the check run's text."""

import textwrap
from collections.abc import Iterable, Iterator
from urllib.parse import quote

from agent_eval.core import text
from agent_eval.report import diff, escaping, sections
from agent_eval.report.fitting import Group, fit
from agent_eval.report.format import Report
from agent_eval.report.model import Badge, Code, Detail, Inline, Item, Line, Row, Section, T
from agent_eval.report.next_steps import next_steps

_MARKS = {"pass": "✅ ", "fail": "❌ ", "error": "⚠️ "}
_BOLD_TONES = ("fail", "error", "warning")
_OPEN_ITEMS = 3
_CLOSED_TONES = ("improved", "unstable", "error")
_END_FOLD = "\n</details>\n\n"


def render(report: Report, *, max_bytes: int, run_url: str | None = None) -> str:
    """At most `max_bytes` of UTF-8. `run_url` is the workflow run's page."""
    summary = sections.summary(report)
    mark = _MARKS[report.verdict] if report.mode == "run" else ""
    heading = f"### {mark}{summary.outcome}: {escaping.prose(summary.reason)}"
    notes = (f"**Note:** {escaping.prose(note)}" for note in summary.notes)
    top = _paragraphs([heading, *_next_steps(report), *map(escaping.prose, summary.scope), *notes])
    totals = ["agent-eval", *map(escaping.prose, summary.totals)]
    if run_url:
        totals.append(_link("workflow run", run_url))
    footer = f"<sub>{' · '.join(totals)}</sub>\n"
    groups = [group for section in sections.of(report, run_url=run_url) for group in _groups(section)]
    where = f"The JSON report of {_link('this run', run_url)} has everything."
    body = fit(groups, max_bytes=max_bytes - len((top + footer).encode()), where=where)
    if body is not None:
        return top + body + footer
    cut = "\n\nThe rest was left out to fit.\n"
    shortest = (heading + cut, f"### {mark}{summary.outcome}{cut}", f"{summary.outcome}\n")
    return next((short for short in shortest if len(short.encode()) <= max_bytes), "")


def _next_steps(report: Report) -> list[str]:
    # In the middle of a line and in code, so no copy or quotation of this report is itself the command.
    command = text.name(f"/agent-eval accept {report.accept_token}")
    steps = next_steps(
        report,
        retry="push again or re-run the job" if report.verdict == "error" else "push again",
        accept=f"someone with write access can comment {command}, and re-run the job unless a workflow does",
        state="in the pull request's description. The next run then repeats no trial",
    )
    # The steps are our own words, and a token that was cut would accept only some findings.
    paragraphs = list(map(escaping.whole_prose, steps))
    return [f"**Next:** {paragraphs[0]}", *paragraphs[1:]] if steps else []


def _groups(section: Section[T]) -> Iterator[Group]:
    """The entries under the heading, and those in a fold."""
    first, rest = section.things[: section.unfolded], section.things[section.unfolded :]
    titles: Row = [[title] for title in section.columns]
    header = _row(titles) + _row([[":--"]] * len(titles)) if titles else ""
    end = ("\n" if titles else "") + (section.note and f"<sub>{escaping.prose(section.note)}</sub>\n\n")
    entries = (
        _entry(section, section.entry(thing), may_open=index < _OPEN_ITEMS)
        for index, thing in enumerate(first)
    )
    yield Group(section.noun, len(first), entries, f"#### {escaping.prose(section.title)}\n\n{header}", end)
    title = text.count(len(rest), f"more {section.noun}") if first else section.title
    entries = (_entry(section, section.entry(thing), may_open=False) for thing in rest)
    opening = _fold(escaping.html_prose(title)) + header
    # Rows are short, so the rest of a table does not wait for hundreds of long items.
    yield Group(section.noun, len(rest), entries, opening, _END_FOLD, spare=not (first and section.columns))


def _entry(section: Section[T], entry: Item | Row, *, may_open: bool) -> str:
    if not isinstance(entry, Item):
        return _row(entry)
    label, facts = entry.label.text.capitalize(), " · ".join(map(_line, entry.facts))
    details = _paragraphs(_details(entry.details))
    if not section.long_items:
        line = f"**{escaping.prose(label)}:** {_line(entry.line)}{facts and f'<br>↳ {facts}'}"
        return f"- {line}\n\n{textwrap.indent(details, '  ')}"
    summary = f"<b>{escaping.html_prose(label)}:</b> {' '.join(map(_as_html, entry.line))}"
    fold = _fold(summary, opened=may_open and entry.label.tone not in _CLOSED_TONES)
    facts = facts and f"↳ {facts}\n\n"
    return f"{fold}<blockquote>\n\n{facts}{details}</blockquote>{_END_FOLD}"


def _details(details: Iterable[Detail]) -> Iterator[str]:
    for label, kind, content in details:
        if kind == "sentence":
            yield f"**{escaping.prose(label)}:** {escaping.prose(content)}"
            continue
        if label:
            yield f"**{escaping.prose(label)}**" + (" (− base, + head)" if kind == "diff" else "")
        yield escaping.fence(diff.narrowed(content) if kind == "diff" else content, kind)


def _row(cells: Row) -> str:
    return escaping.row(*map(_line, cells)) + "\n"


def _line(line: Line) -> str:
    return " ".join(filter(None, map(_inline, line)))


def _inline(part: Inline) -> str:
    if isinstance(part, Code):
        return _link(escaping.code(part.text), part.url)
    if isinstance(part, Badge):
        return f"**{escaping.prose(part.text)}**" if part.tone in _BOLD_TONES else escaping.prose(part.text)
    return escaping.prose(part)


def _as_html(part: Inline) -> str:
    if isinstance(part, Code):
        return escaping.html_code(part.text)
    return escaping.html_prose(part.text if isinstance(part, Badge) else part)


def _link(words: str, url: str | None) -> str:
    return f"[{words}]({quote(url, safe=':/?=&%#')})" if url else words


def _fold(summary: str, *, opened: bool = False) -> str:
    return f"<details{' open' if opened else ''}>\n<summary>{summary}</summary>\n\n"


def _paragraphs(paragraphs: Iterable[str]) -> str:
    return "".join(f"{paragraph}\n\n" for paragraph in paragraphs)
