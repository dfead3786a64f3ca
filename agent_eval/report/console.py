"""Lines for a terminal or a job's log, in which any text stays text.

Lines are never wrapped here, so that a path or a message can be searched for; the terminal wraps them.
"""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import IO

from agent_eval.core import text

_WIDEST_COLUMN = 60
_FORCING_COLOUR = ("FORCE_COLOR", "TTY_COMPATIBLE")


class Text:
    """Words in rich's styles. rich itself is slow to load and to print, so it is used only for colour."""

    def __init__(self, content: str = "", style: str = "") -> None:
        self.parts = [(content, style)]

    @staticmethod
    def assemble(*parts: "Text | str | tuple[str, str]") -> "Text":
        whole = Text()
        for part in parts:
            whole.parts += (
                part.parts if isinstance(part, Text) else [(part, "") if isinstance(part, str) else part]
            )
        return whole

    def __add__(self, other: "Text | str") -> "Text":
        return Text.assemble(self, other)

    def __str__(self) -> str:
        return "".join(content for content, _ in self.parts)


def print_lines(lines: Iterable[Text], file: IO[str] | None = None) -> None:
    file = file or sys.stdout
    encoding = getattr(file, "encoding", None) or "utf-8"
    may_have_colour = file.isatty() or any(map(os.environ.get, _FORCING_COLOUR))
    show = _in_colour(file) if may_have_colour else partial(print, file=file)
    for line in lines:
        show(_escaped(line, encoding))
    file.flush()


def _in_colour(file: IO[str]) -> Callable[[Text], None]:
    import rich.console
    import rich.text

    console = rich.console.Console(file=file, soft_wrap=True, markup=False, highlight=False, emoji=False)
    return lambda line: console.print(rich.text.Text.assemble(*line.parts))


def _escaped(line: Text, encoding: str) -> Text:
    """GitHub's runner obeys `::command::` at the start of a line and `##[command]` anywhere in one."""
    parts = [
        (text.visible(part).encode(encoding, "replace").decode(encoding), style) for part, style in line.parts
    ]
    while parts and not parts[-1][0].strip():
        parts.pop()
    safe, before = Text(), ""
    for number, (part, style) in enumerate(parts, 1):
        # The three characters may lie in different parts.
        part = (before + part).replace("##[", "##\\[")[len(before) :]
        before = (before + part)[-2:]
        safe.parts.append((part.rstrip() if number == len(parts) else part, style))
    return Text("\\") + safe if str(safe).lstrip().startswith("::") else safe


def titled(title: str, lines: Iterable[Text]) -> list[Text]:
    """Nothing, if there are no lines."""
    body = list(map(indented, lines))
    return [Text(), plain(title, "bold"), *body] if body else []


def indented(line: Text) -> Text:
    return Text("  ") + line


def plain(content: str, style: str = "") -> Text:
    return Text(text.one_line(content), style)


def sentence(words: str) -> Text:
    parts = text.spans(text.one_line(words))
    return Text.assemble(*((f"`{part}`", "cyan") if is_code else part for part, is_code in parts))


def columns(rows: Sequence[Sequence[Text]], titles: Sequence[str] = ()) -> Iterator[Text]:
    """Pads by display width. A cell that is too wide pushes its row out and stays whole."""
    if rows and titles:
        rows = [[Text(title, "dim") for title in titles], *rows]
    widths = [
        max((width for width in map(_width, column) if width <= _WIDEST_COLUMN), default=0)
        for column in zip(*rows, strict=True)
    ]
    for row in rows:
        cells = zip(row, widths, strict=True)
        yield Text.assemble(*(cell + " " * (2 + max(0, width - _width(cell))) for cell, width in cells))


def _width(cell: Text) -> int:
    if (content := str(cell)).isascii():
        return len(content)
    from rich.cells import cell_len

    return cell_len(content)
