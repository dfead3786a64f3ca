"""Lines for a terminal or a job's log, in which any text stays text.

Lines are never wrapped here, so that a path or a message can be searched for; the terminal wraps them.
"""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import IO

from rich.console import Console
from rich.text import Text

from agent_eval.core import text

_WIDEST_COLUMN = 60
# GitHub's runner obeys `::command::` at the start of a line and `##[command]` anywhere in one.
_BEFORE_COMMAND = re.compile(r"^(?=[^\S\n]*::)|(?<=##)(?=\[)", re.MULTILINE)


def print_lines(lines: Iterable[Text], file: IO[str] | None = None) -> None:
    file = file or sys.stdout
    # With the width from `COLUMNS=0`, rich would print nothing.
    console = Console(file=file, soft_wrap=True, width=80)
    for line in lines:
        content = line.plain.rstrip()
        safe = text.visible(content).encode(console.encoding, "replace").decode(console.encoding)
        safe = _BEFORE_COMMAND.sub(r"\\", safe)
        if console.is_terminal and safe == content:
            line.rstrip()
            # Written by us, since rich ends the process with exit code 1 when the reader has gone.
            with console.capture() as coloured:
                console.print(line, end="")
            safe = coloured.get()
        print(safe, file=file)
    file.flush()


def titled(title: str, lines: Iterable[Text]) -> list[Text]:
    """Nothing, if there are no lines."""
    body = list(map(indented, lines))
    return [Text(), plain(title, "bold"), *body] if body else []


def indented(line: Text) -> Text:
    return Text("  ") + line


def plain(content: str, style: str = "") -> Text:
    return Text(text.one_line(content), style)


def sentence(words: str, style: str = "") -> Text:
    parts = text.spans(text.one_line(words))
    return Text.assemble(
        *((f"`{part}`", "cyan") if is_code else part for part, is_code in parts), style=style
    )


def columns(rows: Sequence[Sequence[Text]], titles: Sequence[str] = ()) -> Iterator[Text]:
    """Pads by display width. A cell that is too wide pushes its row out and stays whole."""
    if rows and titles:
        rows = [[Text(title, "dim") for title in titles], *rows]
    widths = [
        max((cell.cell_len for cell in column if cell.cell_len <= _WIDEST_COLUMN), default=0)
        for column in zip(*rows, strict=True)
    ]
    for row in rows:
        line = Text()
        for cell, width in zip(row, widths, strict=True):
            line.append(cell).append(" " * (2 + max(0, width - cell.cell_len)))
        yield line
