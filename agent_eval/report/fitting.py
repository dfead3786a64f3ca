"""Fits sections of Markdown into a number of bytes, dropping only whole items."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from agent_eval.core import text

T = TypeVar("T")


@dataclass
class Section:
    """Items that can be left out. The opening and closing appear only around at least one."""

    noun: str
    total: int
    items: Iterator[str]
    opening: str
    closing: str
    first_few: int = 3
    """Placed before any section is filled up, so that 500 findings do not hide every answer."""
    shown: list[str] = field(default_factory=list)

    def text(self) -> str:
        return f"{self.opening}{''.join(self.shown)}{self.closing}" if self.shown else ""


def section(
    noun: str, things: Sequence[T], render: Callable[[T], str], opening: str, closing: str = ""
) -> Section:
    """Only the things that get a place are rendered."""
    return Section(noun, len(things), map(render, things), opening, closing)


def extra(noun: str, things: Sequence[T], render: Callable[[T], str], opening: str, closing: str) -> Section:
    """A section that gets only the room that all the others leave."""
    return replace(section(noun, things, render, opening, closing), first_few=0)


def fit(sections: list[Section], *, max_bytes: int, where: str) -> str | None:
    """Sections come most important first. None if there is not even room to say what is missing."""
    room = max_bytes
    placed: list[tuple[Section, int]] = []
    for part in _turns(sections):
        item = next(part.items)
        size = len((item if part.shown else part.opening + item + part.closing).encode())
        if size > room:
            break
        part.shown.append(item)
        placed.append((part, size))
        room -= size
    while len((notice := _notice(sections, where)).encode()) > room:
        if not placed:
            return None
        part, size = placed.pop()
        part.shown.pop()
        room += size
    return "".join(part.text() for part in sections) + notice


def _turns(sections: list[Section]) -> Iterator[Section]:
    """Each section once for every item, in the order in which items get their place."""
    for part in sections:
        yield from [part] * min(part.first_few, part.total)
    for part in sorted(sections, key=lambda part: not part.first_few):
        yield from [part] * (part.total - part.first_few)


def _notice(sections: list[Section], where: str) -> str:
    missing: Counter[str] = Counter()
    for part in sections:
        missing[part.noun] += part.total - len(part.shown)
    counts = [text.count(number, noun) for noun, number in missing.items() if number]
    return f"Left out to fit: {text.listed(counts)}. {where}\n\n" if counts else ""
