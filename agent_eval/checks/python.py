"""The check that a Python function of the repository decides."""

import ast
import posixpath
import shutil
import sys
from collections.abc import Callable
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import field_validator

from agent_eval.checks.check import CheckContext, CheckResult
from agent_eval.checks.code import CodeCheck, Problem, request_of
from agent_eval.core.schema import closest, invalid
from agent_eval.repo.python_imports import files_needed, import_roots, parsed
from agent_eval.repo.tree import Tree

_RUNNER = Path(__file__).with_name("python_runner.py")


class Python(CodeCheck):
    needs_workspace = True
    needs_model_calls = True

    python: str
    """`FILE:FUNCTION`. The function gets the trial, and fails it by returning False or by an `assert`."""

    @field_validator("python")
    @classmethod
    def _names_a_function(cls, text: str) -> str:
        path, _, function = (part.strip() for part in text.rpartition(":"))
        if not path.endswith(".py") or not function.isidentifier():
            raise invalid("`python` takes `FILE:FUNCTION`.", "Write it as `python: checks/sums.py:check`.")
        return f"{posixpath.normpath(path)}:{function}"

    @property
    def file(self) -> str:
        return self.python.rpartition(":")[0]

    @property
    def function(self) -> str:
        return self.python.rpartition(":")[2]

    @staticmethod
    def files_needed(tree: Tree, path: str, is_data: Callable[[str], bool], /) -> set[str]:
        return files_needed(tree, path, is_data)

    def require_defined(self, tree: Tree, problem: Problem) -> None:
        super().require_defined(tree, problem)
        names = _top_level_names(tree, self.file)
        if names.isdisjoint([self.function, "*"]):
            close = closest(self.function, names)
            fix = f"Did you mean `{close}`?" if close else f"Add `def {self.function}(trial):` to it."
            raise problem(f"`{self.file}` has no function `{self.function}`.", fix)

    def allows_silence(self) -> bool:
        return True

    def grade(self, context: CheckContext) -> CheckResult:
        assert context.workspace
        argv = [shutil.which("python3") or sys.executable, "-I", "-B", "-X", "utf8", str(_RUNNER)]
        request = {"file": self.file, "function": self.function, "roots": import_roots(self.file)}
        env = context.workspace.environment()
        return self._run(self.python, argv, env, request | {"trial": _trial(context)}, context)


@lru_cache(maxsize=256)
def _top_level_names(tree: Tree, path: str) -> frozenset[str]:
    names, nodes = set(), list[ast.AST](parsed(tree, path).body)
    for node in nodes:
        match node:
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
                names.add(name)
            case ast.Name(id=name, ctx=ast.Store()):
                names.add(name)
            case ast.alias(name=name, asname=other):
                names.add(other or name)
            case _:
                nodes.extend(ast.iter_child_nodes(node))
    return frozenset(names)


def _trial(context: CheckContext) -> dict[str, Any]:
    assert context.workspace
    transcript, calls = context.transcript, context.transcript.tool_calls
    return {
        "input": request_of(context),
        "vars": dict(context.vars),
        "answer": context.answer,
        "tool_calls": None if calls is None else list(map(asdict, calls)),
        "transcript": list(map(asdict, transcript.without_requests().events)),
        "workspace": str(context.workspace.folder),
    }
