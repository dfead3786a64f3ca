"""Puts the page together. It is written on every run, so it loads no template engine."""

from base64 import b64encode
from hashlib import sha256
from pathlib import Path
from string import Template
from xml.etree.ElementTree import Element, tostring

from pydantic_core import to_json

from agent_eval.report import evidence, wording
from agent_eval.report.format import Report
from agent_eval.report.html import case_data, sections
from agent_eval.report.html.elements import el

_ASSETS = Path(__file__).with_name("assets")


def render(report: Report) -> str:
    changed, others = evidence.split_cases(report)
    ranked = changed + others
    overview = _present(sections.findings(report, ranked), sections.gates(report))
    details = _present(
        sections.plan(report),
        sections.cases(report, ranked, len(changed)),
        sections.files(report),
        sections.permissions(report),
    )
    links = (el("a", part.get("aria-label"), href=f"#{part.get('id')}") for part in overview + details)
    main = el("main", sections.verdict(report), el("div.overview", overview) if overview else None, details)
    style = _read("page.css", *(["cases.css"] if ranked else []))
    script = _read("theme.js", *(["dom.js", "chart.js", "transcripts.js", "cases.js"] if ranked else []))
    cases = to_json(case_data.of_cases(report, ranked, len(changed)), inf_nan_mode="null").decode()
    return Template(_read("page.html")).substitute(
        title=_markup(el("title", f"{wording.headline(report)} · agent-eval")),
        navigation=_markup(el("nav", links, aria_label="Sections")),
        main=_markup(main),
        # Without a `<`, no text can end the script element that holds it.
        cases=cases.replace("<", "\\u003c"),
        style=style,
        style_hash=_hash(style),
        script=script,
        script_hash=_hash(script),
    )


def _present(*parts: Element | None) -> list[Element]:
    return [part for part in parts if part is not None]


def _markup(element: Element) -> str:
    return tostring(element, encoding="unicode", method="html")


def _read(*names: str) -> str:
    return "\n".join((_ASSETS / name).read_text(encoding="utf-8") for name in names)


def _hash(source: str) -> str:
    return f"sha256-{b64encode(sha256(source.encode()).digest()).decode()}"
