"""Builds the page's elements. A string is always text, never markup."""

from collections.abc import Iterable, Iterator
from typing import TypeAlias
from xml.etree.ElementTree import Element

from agent_eval.core import text
from agent_eval.report.evidence import Detail

Content: TypeAlias = "str | Element | Iterable[Content] | None"

_DIFF_LINES = {"-": "del", "+": "ins"}
_MOST_CHARACTERS = 20_000


def el(selector: str, *content: Content, **attributes: str) -> Element:
    """`el("p.note", "Hi", aria_label="x")` is `<p class="note" aria-label="x">Hi</p>`."""
    tag, *classes = selector.split(".")
    element = Element(
        tag, {name.replace("_", "-"): text.visible(value) for name, value in attributes.items()}
    )
    if classes:
        element.set("class", " ".join(classes))
    _append(element, content)
    return element


def _append(parent: Element, content: Content) -> None:
    if isinstance(content, Element):
        parent.append(content)
    elif isinstance(content, str):
        shown = text.visible(text.clip(content, _MOST_CHARACTERS))
        if len(parent):
            parent[-1].tail = (parent[-1].tail or "") + shown
        else:
            parent.text = (parent.text or "") + shown
    else:
        for part in content or ():
            _append(parent, part)


def sentence(words: str) -> list[Content]:
    spans = text.spans(text.clip(words, _MOST_CHARACTERS))
    return [el("code", part) if is_identifier else part for part, is_identifier in spans]


def badge(tone: str, label: str) -> Element:
    return el("span.badge", label, data_tone=tone)


def table(titles: Iterable[str], rows: Iterable[Iterable[Content]]) -> Element:
    heading = el("thead", el("tr", (el("th", title, scope="col") for title in titles)))
    body = el("tbody", (el("tr", (el("td", cell) for cell in row)) for row in rows))
    return el("div.scroll", el("table", heading, body))


def fold(summary: str, *content: Content) -> Element:
    return el("details.fold", el("summary", summary), *content)


def panel(anchor: str, title: str, *content: Content, count: int | None = None) -> Element:
    heading = el("h2", title, None if count is None else el("span.count", f"{count:,}"))
    return el("section", heading, el("div.card", *content), id=anchor, aria_label=title)


def details(items: Iterable[Detail]) -> Iterator[Element]:
    for label, kind, content in items:
        if kind == "sentence":
            yield el("p", el("b", f"{label}: ") if label else None, sentence(content))
            continue
        if label:
            yield el("p", el("b", label), " (− base, + head)" if kind == "diff" else None)
        if kind == "diff":
            yield el(
                "pre.diff", (el(_DIFF_LINES.get(line[:1], "span"), line) for line in content.split("\n"))
            )
        else:
            yield el("pre", content)
