"""A short diff of two answers, in time that grows only with their length."""

import json
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import accumulate, islice

from rich.cells import cell_len

from agent_eval.core import text

WIDTH = 96
GAP = "  …"
# difflib is worse than quadratic, so it only sees a window that starts near the first difference.
_WINDOW_CHARACTERS = 8_000
_WINDOW_LINES = 120
_MARGIN_CHARACTERS = 400
_CONTEXT_LINES = 3
_RUN_LINES = 12
_DIFF_LINES = 40
# After a sentence, or before a key of a JSON object.
_BREAK = re.compile(r'(?<=[.!?]) +(?=[A-Z])|(?<=[。！？])(?![」』）。！？]|$)|(?<=,) ?(?="[^"]{1,80}":)')


def of_answers(base: str, head: str) -> list[str]:
    """Lines that start with `- ` for base, `+ ` for head, or two spaces. No character is changed."""
    lines = of_texts(base, head)
    if base != head and not any(line[0] in "-+" and line[1:].strip() for line in lines):
        # Only white space differs, which shows only between quotes.
        return of_texts(*(json.dumps(answer, ensure_ascii=False) for answer in (base, head)))
    return lines


def of_texts(base: str, head: str) -> list[str]:
    start = _shared_lead(base, head)
    end = _shared_lead(base[start:][::-1], head[start:][::-1])
    before, before_cut = _window(base[start : len(base) - end])
    after, after_cut = _window(head[start : len(head) - end])
    lines = _compare(before, after, cut=before_cut or after_cut)
    if start and lines[:1] != [GAP]:
        lines.insert(0, GAP)
    if (end or before_cut or after_cut or len(lines) > _DIFF_LINES) and lines[:_DIFF_LINES][-1:] != [GAP]:
        return [*lines[:_DIFF_LINES], GAP]
    return lines[:_DIFF_LINES]


def excerpt(content: str) -> list[str]:
    """The start of a text, in lines that need no scrolling."""
    lines, cut = _window(content)
    return [*lines[:_RUN_LINES], "…"] if cut or len(lines) > _RUN_LINES else lines


def narrowed(hunk: str) -> str:
    """A diff whose long lines are broken, each part with its line's sign. A prompt's line is a paragraph."""
    lines = text.clip(hunk, 2 * _WINDOW_CHARACTERS).split("\n")
    return "\n".join(f"{line[:2]}{part}" for line in lines for part in _wrapped(line[2:]))


def _shared_lead(base: str, head: str) -> int:
    """How much of the common start can go, keeping a margin that begins with a whole line if it can."""
    shared = bisect_left(range(len(base)), True, key=lambda last: not head.startswith(base[: last + 1]))
    if shared <= _MARGIN_CHARACTERS:
        return 0
    start = shared - _MARGIN_CHARACTERS
    return base.find("\n", start, shared) + 1 or start


def _window(content: str) -> tuple[list[str], bool]:
    shown = text.visible(content[:_WINDOW_CHARACTERS]).splitlines()
    lines = list(islice((part for line in shown for part in _wrapped(line)), _WINDOW_LINES + 1))
    return lines[:_WINDOW_LINES], len(content) > _WINDOW_CHARACTERS or len(lines) > _WINDOW_LINES


def _wrapped(line: str) -> Iterator[str]:
    """Breaks at sentences and keys first, so that one changed word does not shift every line after it."""
    if _fitting(line) == line:
        yield line
        return
    for rest in _BREAK.split(line):
        while (fitting := _fitting(rest)) != rest:
            space = fitting.rfind(" ", len(fitting) // 2)
            piece = fitting[:space] if space > 0 else fitting
            yield piece
            rest = rest[len(piece) :].removeprefix(" ")
        yield rest


def _fitting(line: str) -> str:
    """As much of its start as fits in WIDTH columns."""
    if len(line) <= WIDTH // 2 or line.isascii():
        return line[:WIDTH]
    columns = list(accumulate(map(cell_len, line[: 2 * WIDTH])))
    return line[: bisect_right(columns, WIDTH)]


def _compare(before: list[str], after: list[str], *, cut: bool) -> list[str]:
    steps = SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    if cut and steps[-1][0] != "equal" and sum(step[0] != "equal" for step in steps) > 1:
        steps = steps[:-1]  # The two windows end at different places, which is no change in the text.
    lines = []
    for index, (kind, before_start, before_end, after_start, after_end) in enumerate(steps):
        old, new = before[before_start:before_end], after[after_start:after_end]
        if kind == "equal":
            lines += _context(old, leading=index > 0, trailing=index < len(steps) - 1)
        else:
            lines += _marked("-", old) + _marked("+", new)
    return lines


def _context(same: list[str], *, leading: bool, trailing: bool) -> list[str]:
    lines = [f"  {line}" for line in same]
    if len(lines) <= _CONTEXT_LINES * (leading + trailing) + 1:
        return lines
    return [*lines[: _CONTEXT_LINES * leading], GAP, *(lines[-_CONTEXT_LINES:] if trailing else [])]


def _marked(sign: str, run: list[str]) -> list[str]:
    shown = [*run[:_RUN_LINES], "…"] if len(run) > _RUN_LINES else run
    return [f"{sign} {line}" for line in shown]
