"""Reads CSV and TSV as spreadsheets save them."""

import csv
import io
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice, zip_longest
from typing import NamedTuple

from agent_eval.core import limits
from agent_eval.core.errors import FatalError

_SEPARATORS = ",;\t|"
_ROWS_TO_HEADER = 50
_TITLE_CELLS = 2


class Row(NamedTuple):
    line: int
    cells: list[str]


class Table(NamedTuple):
    path: str
    header: Row
    rows: list[Row]
    """Each is as wide as the header."""


def read_table(path: str, text: str, is_header: Callable[[list[str]], bool]) -> Table | None:
    """The header tells the separator, and where the titles end. None if no row is one."""
    csv.field_size_limit(limits.RULES_FILE_BYTES)
    headers = []
    for separator in _SEPARATORS:
        with suppress(FatalError):
            first_rows = islice(_rows(path, text, separator), _ROWS_TO_HEADER)
            for row in first_rows:
                if is_header([cell.strip() for cell in row.cells]):
                    headers.append((row, separator))
                    break
    if not headers:
        return None
    header, separator = max(headers, key=lambda found: _filled(found[0]))
    names = [cell.strip() for cell in header.cells]
    named = [name for name in names if name]
    rows: list[Row] = []
    for row in _rows(path, text, separator):
        if row.line < header.line and _filled(row) > min(_TITLE_CELLS, _filled(header) - 1):
            cause = f"This row is above the header on line {header.line}, and is too full for a title."
            raise FatalError(cause, fix="Move it below the header, or delete it.", path=path, line=row.line)
        if row.line > header.line and [cell.strip() for cell in row.cells] != names:
            rows.append(_under(names, row, path))
        if len(rows) > limits.CASES or len(rows) * len(names) > limits.YAML_VALUES:
            cause = f"More than {limits.CASES:,} rows or {limits.YAML_VALUES:,} cells."
            raise FatalError(cause, fix="Split the file.", path=path, line=row.line)
    return Table(path, Row(header.line, named), rows)


def _under(names: list[str], row: Row, path: str) -> Row:
    pairs = list(zip_longest(names, row.cells, fillvalue=""))
    for number, (name, cell) in enumerate(pairs, 1):
        if cell.strip() and not name:
            cause = f"Column {number} holds `{cell[:60]}`, and has no name in the header."
            fix = "Name the column, or put quotes around a cell that holds the separator."
            raise FatalError(cause, fix=fix, path=path, line=row.line)
    return Row(row.line, [cell for name, cell in pairs if name])


def _rows(path: str, text: str, separator: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        fix = 'Close each quoted cell, and write a quote inside one as `""`.'
        raise FatalError(f"Not a valid table: {error}.", fix=fix, path=path, line=line) from None


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row.cells)
