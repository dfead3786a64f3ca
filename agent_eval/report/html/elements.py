"""Builds the page's elements. A string is always text, never markup."""

from collections.abc import Iterable
from typing import TypeAlias
from xml.etree.ElementTree import Element

from agent_eval.core import text

Content: TypeAlias = "str | Element | Iterable[Content] | None"

MOST_CHARACTERS = 20_000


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
        shown = text.visible(text.clip(content, MOST_CHARACTERS))
        if len(parent):
            parent[-1].tail = (parent[-1].tail or "") + shown
        else:
            parent.text = (parent.text or "") + shown
    else:
        for part in content or ():
            _append(parent, part)


def panel(title: str, *content: Content, count: int | None = None) -> Element:
    heading = el("h2", title, None if count is None else el("span.count", f"{count:,}"))
    anchor = title.lower().replace(" ", "-")
    return el("section", heading, el("div.card", *content), id=anchor, aria_label=title)
