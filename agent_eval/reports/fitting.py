"""Fits sections of Markdown into a number of bytes, dropping only whole items."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from agent_eval.reports import wording

T = TypeVar("T")

# Each section gets its first few items before any gets all, so 500 findings do not hide every answer.
_FIRST_FEW = 3


@dataclass
class Section:
    """Items that can be left out. The opening and closing appear only around at least one."""

    noun: str
    total: int
    items: Iterable[str]
    opening: str = ""
    closing: str = ""
    shown: list[str] = field(default_factory=list)

    def text(self) -> str:
        return f"{self.opening}{''.join(self.shown)}{self.closing}" if self.shown else ""


def section(
    noun: str, things: Sequence[T], render: Callable[[T], str], opening: str = "", closing: str = ""
) -> Section:
    """Only the things that get a place are rendered."""
    return Section(noun, len(things), map(render, things), opening, closing)


def fit(sections: list[Section], *, max_bytes: int, where: str) -> str:
    """Sections come most important first. `where` says where the rest can be found."""
    longest_notice = _size(_notice(sections, where))
    room = max_bytes - longest_notice
    for first_few in (True, False):
        for part in sections:
            room, full = _fill(part, _FIRST_FEW if first_few else part.total, room)
            if full:
                return _joined(sections, where) if room >= 0 else ""
    return _joined(sections, where)


def _fill(part: Section, most: int, room: int) -> tuple[int, bool]:
    """The room that is left, and whether an item found none."""
    items = iter(part.items)
    while len(part.shown) < min(most, part.total):
        item = next(items)
        needed = _size(item if part.shown else part.opening + item + part.closing)
        if needed > room:
            return room, True
        part.shown.append(item)
        room -= needed
    return room, False


def _joined(sections: list[Section], where: str) -> str:
    return "".join(part.text() for part in sections) + _notice(sections, where)


def _notice(sections: list[Section], where: str) -> str:
    missing: dict[str, int] = {}
    for part in sections:
        if left := part.total - len(part.shown):
            missing[part.noun] = missing.get(part.noun, 0) + left
    if not missing:
        return ""
    counts = [wording.count(number, noun) for noun, number in missing.items()]
    return f"Left out to fit: {wording.listed(counts, len(counts))}. {where}\n"


def _size(markdown: str) -> int:
    return len(markdown.encode())
