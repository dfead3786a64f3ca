"""Puts the page together."""

from base64 import b64encode
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from string import Template
from xml.etree.ElementTree import Element, tostring

from agent_eval.report import evidence, sections
from agent_eval.report.findings import FINDINGS
from agent_eval.report.format import Report
from agent_eval.report.headline import headline
from agent_eval.report.html import case_data, history, panels
from agent_eval.report.html.elements import el

_ASSETS = Path(__file__).with_name("assets")
_CASE_SCRIPTS = ("compare.js", "transcripts.js", "cases.js")


def render(report: Report) -> Iterator[str]:
    """The page in parts, since the transcripts may be too large to hold."""
    changed, others = evidence.split_cases(report)
    ranked = changed + others
    by_title = panels.by_title(report)
    overview = [by_title.pop(title) for title in (FINDINGS, sections.GATES) if title in by_title]
    details = [history.section(report)] if report.history else []
    details += [by_title[title] for title in sorted(by_title, key=lambda title: title != sections.CASES)]
    links = (el("a", part.get("aria-label"), href=f"#{part.get('id')}") for part in overview + details)
    main = el("main", panels.verdict(report), el("div.overview", overview) if overview else None, details)
    style = _read(
        "page.css", *(["cases.css"] if ranked else []), *(["history.css"] if report.history else [])
    )
    script = _read("page.js", *(_CASE_SCRIPTS if ranked else ()))
    before, after = map(Template, _read("page.html").split("$cases\n"))
    yield before.substitute(
        title=_markup(el("title", f"{headline(report)} · agent-eval")),
        navigation=_markup(el("nav", links, aria_label="Sections")),
        main=_markup(main),
        style=style,
        style_hash=_hash(style),
        script_hash=_hash(script),
    )
    for case in case_data.as_json(report, ranked, len(changed)):
        # Without a `<`, no text can end the script element that holds it.
        yield '<script type="application/json">' + case.replace("<", "\\u003c") + "</script>\n"
    yield after.substitute(script=script)


def _markup(element: Element) -> str:
    return tostring(element, encoding="unicode", method="html")


def _read(*names: str) -> str:
    return "\n".join((_ASSETS / name).read_text(encoding="utf-8") for name in names)


def _hash(source: str) -> str:
    return f"sha256-{b64encode(sha256(source.encode()).digest()).decode()}"
