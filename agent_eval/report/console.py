"""Lines for a terminal or a job's log, in which any text stays text.

Lines are never wrapped here, so that a path or a message can be searched for; the terminal wraps them.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import IO

from rich.console import Console
from rich.text import Text

from agent_eval.core import text

_WIDEST_COLUMN = 60


def print_lines(lines: Iterable[Text], file: IO[str] | None = None) -> None:
    console = Console(file=file, soft_wrap=True, markup=False, highlight=False, emoji=False)
    for line in lines:
        console.print(_escaped(line, console.encoding))


def _escaped(line: Text, encoding: str) -> Text:
    """GitHub's runner obeys `::command::` at the start of a line and `##[command]` anywhere in one."""
    line.plain = line.plain.encode(encoding, "replace").decode(encoding)
    line.rstrip()
    if "##[" in line.plain:
        line = Text("##\\[").join(line.split("##[", allow_blank=True))
    return Text("\\") + line if line.plain.lstrip().startswith("::") else line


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
        max((cell.cell_len for cell in column if cell.cell_len <= _WIDEST_COLUMN), default=0)
        for column in zip(*rows, strict=True)
    ]
    for row in rows:
        cells = zip(row, widths, strict=True)
        yield Text("  ").join(cell + " " * (width - cell.cell_len) for cell, width in cells)
