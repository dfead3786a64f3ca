"""Cases as a spreadsheet's rows: a column for each key or check."""

import re
from contextlib import suppress
from typing import Any

from agent_eval.checks.registry import CHECKS
from agent_eval.config.cases import Case
from agent_eval.core.errors import FatalError
from agent_eval.core.schema import Unquoted, as_list, did_you_mean
from agent_eval.repo.readers.document import Document, Location
from agent_eval.repo.readers.json_reader import read_json
from agent_eval.repo.readers.table_reader import Table, read_table
from agent_eval.repo.readers.yaml_reader import read_yaml

_COLUMNS = [*Case.model_fields, "expected", "grader", "within", *CHECKS]
_FIELD = "expected."
_VARIABLE = "vars."
_NOTE = "#"
_NOTE_NAMES = ("note", "notes", "comment", "comments", "remark", "remarks")
_TEXTS = (
    *("contains", "not_contains", "starts_with", "regex", "not_regex", "command", "javascript"),
    *("id", "description", "known_failing", "user", "setup"),
)
_LISTS = ("tags", "skill", "paths", "allow", "one_of", "tool_", "skill_")
# A comma between braces belongs to a pattern: `*.{md,txt}`.
_ITEM = re.compile(r"(?:\{[^{}\n]*\}|[^,\n])+")
_CONVERSATION = re.compile(r"""\s*(\[\s*\{|-\s+\{?)\s*["']?(role|content)["']?\s*:""")


def read_spreadsheet(path: str, text: str) -> Document:
    if not text.strip():
        return Document(path, None)
    table = read_table(path, text, lambda cells: len(cells) > 1 and "input" in map(_column, cells))
    if table is None:
        fix = "Start with a row of column names, such as `id,input,expected`."
        raise FatalError("No row is a header with an `input` column.", fix=fix, path=path, line=1)
    columns = _columns(table)
    cases = []
    lines: dict[Location, int] = {}
    for index, row in enumerate(table.rows):
        lines[index,] = row.line
        try:
            cases.append(_case(columns, row.cells))
        except FatalError as problem:
            raise FatalError(problem.cause, fix=problem.fix, path=path, line=row.line) from None
    return Document(path, cases, lines)


def _column(name: str) -> str:
    """The key in `expected.KEY` or `vars.KEY` keeps its spelling."""
    own, dot, key = name.partition(".")
    return re.sub(r"[\s-]+", "_", own.strip().lower()) + dot + key.strip()


def _columns(table: Table) -> list[str]:
    columns = [_NOTE if name in _NOTE_NAMES else name for name in map(_column, table.header.cells)]
    seen = set()
    for written, column in zip(table.header.cells, columns, strict=True):
        place: dict[str, Any] = {"path": table.path, "line": table.header.line}
        if column not in _COLUMNS and not column.startswith((_FIELD, _VARIABLE, _NOTE)):
            fix = f"{did_you_mean(column, _COLUMNS)} If it holds notes, start its name with `{_NOTE}`."
            raise FatalError(f"Unknown column `{written}`.", fix=fix, **place)
        if column in seen and column not in (*CHECKS, "checks") and not column.startswith(_NOTE):
            raise FatalError(f"The column `{written}` is given twice.", fix="Keep one.", **place)
        seen.add(column)
    return columns


def _case(columns: list[str], cells: list[str]) -> dict[str, Any]:
    case: dict[str, Any] = {}
    checks: list[Any] = []
    fields: dict[str, Any] = {}
    # An empty cell is an empty text here, or `{{name}}` would reach the model.
    variables = {
        column.removeprefix(_VARIABLE): cell
        for column, cell in zip(columns, cells, strict=True)
        if column.startswith(_VARIABLE)
    }
    for column, cell in zip(columns, cells, strict=True):
        if not cell.strip() or column.startswith((_NOTE, _VARIABLE)):
            continue
        if column.startswith(_FIELD):
            fields[column.removeprefix(_FIELD)] = _field(column, cell.strip())
        elif column == "checks":
            checks += as_list(_structure(column, cell))
        elif column in CHECKS:
            checks.append({column: _value(column, cell.strip())})
        elif column == "input":
            case[column] = _structure(column, cell) if _CONVERSATION.match(cell) else cell
        elif column == "grader":
            case[column] = _column(cell)
        else:
            case[column] = cell.strip() if column == "expected" else _value(column, cell.strip())
    if "expected" in case:
        case["expected"] = _value(case.get("grader", "exact_match"), case["expected"])
    elif checks or fields:
        case.pop("grader", None)  # It was filled down the whole column.
    checks += [{"exact_match": fields}] if fields else []
    if variables and isinstance(given := case.get("vars", {}), dict):
        case["vars"] = variables | given | {name: cell for name, cell in variables.items() if cell}
    if "within" in case:
        checks = _with_distance(case, checks)
    return case | ({"checks": checks} if checks else {})


def _with_distance(case: dict[str, Any], checks: list[Any]) -> list[Any]:
    """Moves the row's `within` to its `close_to` checks."""
    distance = {"within": case.pop("within")}
    if case.get("grader") == "close_to" and "expected" in case:
        checks = [*checks, {case.pop("grader"): case.pop("expected")}]
    return [distance | each if isinstance(each, dict) and "close_to" in each else each for each in checks]


def _value(column: str, cell: str) -> Any:
    if column in _TEXTS or (column == "files" and ":" not in cell):
        return cell
    if column in ("exact_match", "rubric"):
        if cell[0] == "{" and ":" in cell:
            with suppress(FatalError):
                return _structure(column, cell)
        return cell
    if column in ("files", "fakes", "vars", "json_schema") or cell[0] in "[{":
        return _structure(column, cell)
    if column.startswith(_LISTS):
        return [item.strip() for item in _ITEM.findall(cell) if item.strip()]
    return cell


def _field(column: str, cell: str) -> Any:
    """As in a YAML mapping, JSON's literals keep their type. Spreadsheets write theirs in capitals."""
    if cell[0] in '[{"':
        return _structure(column, cell)
    return Unquoted(cell.lower() if cell.lower() in ("true", "false") else cell)


def _structure(column: str, cell: str) -> Any:
    with suppress(FatalError):
        return read_json("", cell).data
    if re.search(r"(?<![^\s\[{,])&\S", cell) and re.search(r"(?<![^\s\[{,])\*\w", cell):
        # The limit on what aliases expand to would hold for each cell, and not for the file.
        raise FatalError(f"`{column}` seems to use a YAML alias.", fix="Write the cell as JSON.")
    try:
        return read_yaml("", cell).data
    except FatalError as problem:
        raise FatalError(f"In `{column}`: {problem.cause}", fix=problem.fix) from None
