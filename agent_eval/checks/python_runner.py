"""Calls one `python` check. The user's Python runs this file, so it uses only the standard library of 3.9.

The request is JSON on stdin. The outcome goes to the file that it names, as the check may print anything."""

from __future__ import annotations

import ast
import importlib.util
import inspect
import json
import sys
import textwrap
import traceback
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

_HOW_TO_ANSWER = "Return True or False, or use only `assert`."


class Record(dict[str, Any]):
    """`call.name` and `call["name"]` are the same."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"There is no `{name}`. There are: {', '.join(self)}.")
        return self[name]


class NotReported:
    """In place of tool calls that were not seen, on which no check may pass."""

    def _refuse(self, *args: object) -> Any:
        raise RuntimeError("The agent did not report its tool calls, so a check on them cannot be decided.")

    __iter__ = __len__ = __bool__ = __getitem__ = __contains__ = __eq__ = _refuse
    __hash__ = object.__hash__


def _trial(data: dict[str, Any]) -> Record:
    trial = Record(data, workspace=Path(data["workspace"]))
    for key in ("input", "tool_calls", "transcript"):
        if isinstance(data[key], list):
            trial[key] = list(map(Record, data[key]))
    if trial.tool_calls is None:
        trial["tool_calls"] = NotReported()
    return trial


def _load(path: str, name: str, roots: list[str]) -> Any:
    sys.path[:0] = [str(Path(root).resolve()) for root in roots]
    module_name = ".".join(Path(path).with_suffix("").parts)
    loader = SourceFileLoader(module_name, str(Path(path).resolve()))
    spec = importlib.util.spec_from_file_location(module_name, loader.path, loader=loader)
    assert spec
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(module_name, module)
    loader.exec_module(module)
    return getattr(module, name)


def _none_is_a_pass(function: Any) -> bool:
    """Not where it may mean "not found", as after `return re.search(...)` or `if found: return True`."""
    nodes: list[ast.AST] = [ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]]
    for node in nodes:
        if node is nodes[0] or not isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            nodes.extend(ast.iter_child_nodes(node))
    values = [node.value for node in nodes if isinstance(node, ast.Return) and node.value]
    verdicts = [value.elts[0] if isinstance(value, ast.Tuple) and value.elts else value for value in values]
    allowed = {False, None, any(isinstance(node, ast.Assert) for node in nodes)}
    return not any(isinstance(node, ast.Lambda) for node in ast.iter_child_nodes(nodes[0])) and all(
        isinstance(verdict, ast.Constant) and verdict.value in allowed for verdict in verdicts
    )


def _outcome(function: Any, trial: Record) -> tuple[bool | None, str]:
    """None for a check that gave no verdict."""
    try:
        value = function(trial)
        if inspect.iscoroutine(value):
            import asyncio

            value = asyncio.run(value)
    except AssertionError as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        return False, f"failed at line {place.lineno}: {place.line}\n{error}"
    if value is None and _none_is_a_pass(function):
        return True, "passed."
    verdict, reason = value if isinstance(value, tuple) and len(value) == 2 else (value, "")
    # NumPy's booleans are another class of the same name.
    if type(verdict).__name__ in ("bool", "bool_"):
        return bool(verdict), f"returned {verdict}.\n{reason}"
    return None, f"returned {value!r:.200}, which is no verdict. {_HOW_TO_ANSWER}"


def main() -> None:
    request = json.load(sys.stdin)
    try:
        function = _load(request["file"], request["function"], request["roots"])
        outcome = _outcome(function, _trial(request["trial"]))
    except BaseException as error:
        own = f"{Path.cwd()}/"
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if own in frame.filename]
        place = f" at {frames[-1].filename}:{frames[-1].lineno}" if frames else ""
        outcome = None, f"raised {type(error).__name__}{place}: {error}".replace(own, "")
    Path(request["outcome"]).write_text(json.dumps(outcome), encoding="utf-8")


if __name__ == "__main__":
    main()
