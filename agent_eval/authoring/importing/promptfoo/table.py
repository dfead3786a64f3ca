"""promptfoo's CSV: a column is a variable, unless its name starts with two underscores."""

import re
from pathlib import Path
from typing import Any

from agent_eval.authoring.importing.promptfoo.assertions import MAPPED
from agent_eval.authoring.importing.sources import Place, Placed, read_text
from agent_eval.checks.registry import CHECKS
from agent_eval.core.errors import FatalError
from agent_eval.core.schema import closest
from agent_eval.repo.readers.table_reader import Table, read_table

# Any other cell means `equals`, so the types that are not carried over must be known too.
_OTHER_TYPES = (
    "agent-rubric|answer-relevance|bleu|classifier|(?:is|contains)-(?:html|sql|xml)|conversation-relevance"
    "|context-(?:faithfulness|recall|relevance)|finish-reason|g-eval|gleu|guardrails|is-refusal|levenshtein"
    "|pi|meteor|moderation|perplexity(?:-score)?"
    "|rouge-n|ruby|similar(?::cosine|:dot|:euclidean)?|search-rubric|webhook"
    "|trace-(?:error-spans|span-count|span-duration)"
)
_TYPE = rf"(?:not-)?(?:{'|'.join(MAPPED)}|{_OTHER_TYPES})|(?:fn|eval|grade)(?=:)"
_CELL = re.compile(rf"({_TYPE})(?:\((\d+(?:\.\d+)?)\))?(?::(.*))?", re.DOTALL)
_OTHER_NAMES = {"fn": "javascript", "eval": "javascript", "grade": "llm-rubric"}
_DEFAULT_THRESHOLD = 0.75
_HEADER = re.compile(r'(^|[,;\t])"?__expected\d*"?([,;\t]|$)')
_SPECIAL = re.compile(
    r"_?_(expected\w*|description|prefix|suffix|metric|threshold|provideroutput|metadata|config)\b"
)


def is_table(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv") or bool(_HEADER.search(read_text(path).partition("\n")[0]))


def is_our_own(path: Path) -> bool:
    table = read_table(str(path), read_text(path), lambda cells: {"id", "input"} <= {*map(str.lower, cells)})
    columns = {name.lower().partition(".")[0] for name in table.header.cells} if table else set()
    is_graded = not columns.isdisjoint(("expected", "checks", *CHECKS))
    return is_graded and not any(map(_SPECIAL.match, columns))


def read_tests(path: Path) -> list[Placed]:
    table = _table(path)
    names = table.header.cells
    variables = [name for name in names if not _SPECIAL.match(name.lower())]
    for name in variables:
        if name.startswith("_") and closest(name.lower(), ["__expected"], cutoff=0.75):
            cause = f"The column `{name}` would be a variable, and check nothing."
            raise Place(table.path, table.header.line).problem(cause, "Start its name with `__expected`.")
    if len(set(variables)) < len(variables):
        raise Place(table.path, table.header.line).problem("Two columns have the same name.", "Keep one.")
    return [
        _test(Place(table.path, row.line), list(zip(names, row.cells, strict=True))) for row in table.rows
    ]


def _table(path: Path) -> Table:
    text = read_text(path)
    table = read_table(str(path), text, lambda cells: any(_SPECIAL.match(cell.lower()) for cell in cells))
    table = table or read_table(str(path), text, lambda cells: not cells[0].startswith("sep="))
    if table is None:
        fix = "Start it with a row of column names."
        raise FatalError("The table has no header.", fix=fix, path=str(path))
    return table


def _test(place: Place, cells: list[tuple[str, str]]) -> Placed:
    test = Placed(place, {key: Placed(place) for key in ("vars", "options", "metadata")} | {"assert": []})
    thresholds = {}
    for name, cell in cells:
        special = _SPECIAL.match(name.lower())
        if not special:
            test["vars"][name] = cell
        elif not name.startswith("__"):
            raise place.problem(f"The column `{name}` starts with one underscore.", f"Write `_{name}`.")
        elif not cell.strip() or special[1] == "metric":
            continue
        elif special[1].startswith("expected"):
            test["assert"].append(Placed(place, _assertion(cell.strip())))
        elif special[1] in ("prefix", "suffix"):
            test["options"][special[1]] = cell
        elif special[1] == "metadata":
            items = [item.strip().replace("\\,", ",") for item in re.split(r"(?<!\\),", cell)]
            key = name.partition(":")[2].lower()
            test["metadata"][key.removesuffix("[]")] = items if key.endswith("[]") else cell.strip()
        elif special[1] == "config":
            which = re.fullmatch(r"__config:__expected([1-9]\d{0,3})?:threshold", name.lower())
            if not which:
                raise place.problem(f"Unknown column `{name}`.", "Write `__config:__expected1:threshold`.")
            thresholds[int(which[1] or 1)] = _number(place, name, cell)
        elif special[1] == "threshold":
            test["threshold"] = _number(place, name, cell)
        else:
            test["description" if special[1] == "description" else "providerOutput"] = cell.strip()
    for number, assertion in enumerate(test["assert"], 1):
        if number in thresholds:
            assertion["threshold"] = thresholds[number]
    return test


def _assertion(cell: str) -> dict[str, Any]:
    match = _CELL.fullmatch(cell)
    if not match:
        return {"type": "equals", "value": cell}
    kind = _OTHER_NAMES.get(match[1], match[1])
    assertion: dict[str, Any] = {"type": kind, "value": match[3] and match[3].strip()}
    if match[2] and kind.removeprefix("not-") in ("python", "tool-call-f1"):
        assertion["threshold"] = float(match[2])
    if kind in ("cost", "latency"):
        assertion["threshold"] = float(match[2] or _DEFAULT_THRESHOLD)
    return assertion


def _number(place: Place, column: str, cell: str) -> float:
    if not re.fullmatch(r"\d{1,15}(\.\d*)?|\.\d+", cell.strip()):
        raise place.problem(f"`{column}` cannot be `{cell[:60]}`.", "Write a number, such as 0.5.")
    return float(cell)
