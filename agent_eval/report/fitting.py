"""Fits groups of Markdown into a number of bytes, dropping only whole items."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from agent_eval.core import text

# Placed before any group is filled up, so that 500 findings do not hide every answer.
_FIRST_FEW = 3


@dataclass
class Group:
    """Items that can be left out. The opening and closing appear only around at least one."""

    noun: str
    total: int
    items: Iterator[str]
    opening: str
    closing: str
    spare: bool = False
    """It gets only the room that all the others leave."""
    shown: list[str] = field(default_factory=list)

    def text(self) -> str:
        return f"{self.opening}{''.join(self.shown)}{self.closing}" if self.shown else ""


def fit(groups: list[Group], *, max_bytes: int, where: str) -> str | None:
    """Groups come most important first. None if there is not even room to say what is missing."""
    room = max_bytes
    placed: list[tuple[Group, int]] = []
    for part in _turns(groups):
        item = next(part.items)
        size = len((item if part.shown else part.opening + item + part.closing).encode())
        if size > room:
            break
        part.shown.append(item)
        placed.append((part, size))
        room -= size
    while len((notice := _notice(groups, where)).encode()) > room:
        if not placed:
            return None
        part, size = placed.pop()
        part.shown.pop()
        room += size
    return "".join(part.text() for part in groups) + notice


def _turns(groups: list[Group]) -> Iterator[Group]:
    """Each group once for every item, in the order in which items get their place."""
    needed = [part for part in groups if not part.spare]
    for part in needed:
        yield from [part] * min(_FIRST_FEW, part.total)
    for part in needed:
        yield from [part] * (part.total - _FIRST_FEW)
    for part in groups:
        if part.spare:
            yield from [part] * part.total


def _notice(groups: list[Group], where: str) -> str:
    missing: Counter[str] = Counter()
    for part in groups:
        missing[part.noun] += part.total - len(part.shown)
    counts = [text.count(number, noun) for noun, number in missing.items() if number]
    return f"Left out to fit: {text.listed(counts)}. {where}\n\n" if counts else ""
