"""The check that a Python function of the repository decides."""

import ast
import json
import posixpath
import shutil
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import field_validator

from agent_eval.checks.check import Check, CheckContext, CheckResult
from agent_eval.core.errors import FatalError, TrialError
from agent_eval.core.schema import closest, invalid
from agent_eval.models.sent import without_requests
from agent_eval.repo.python_imports import files_needed, import_roots, parsed
from agent_eval.repo.tree import Tree
from agent_eval.runtime.folders import remove
from agent_eval.runtime.processes import TimedOut, output_tail

_RUNNER = Path(__file__).with_name("python_runner.py")


class Python(Check):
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

    def require_defined(self, tree: Tree, path: str, line: int) -> None:
        """`path` and `line` are the case's."""
        if not tree.file(self.file):
            cause = f"The check `{self.python}` names a file that does not exist."
            fix = "Write its path from the repository's root, and check that git does not ignore it."
            raise FatalError(cause, fix=fix, path=path, line=line)
        names = _top_level_names(tree, self.file)
        if names.isdisjoint([self.function, "*"]):
            close = closest(self.function, names)
            fix = f"Did you mean `{close}`?" if close else f"Add `def {self.function}(trial):` to it."
            cause = f"`{self.file}` has no function `{self.function}`."
            raise FatalError(cause, fix=fix, path=path, line=line)

    def allows_silence(self) -> bool:
        return True

    def grade(self, context: CheckContext) -> CheckResult:
        root = Path(tempfile.mkdtemp(dir=context.session.scratch))
        try:
            passed, words = self._call(context, root)
        except TimedOut as error:
            raise TrialError(f"The check `{self.python}` did not finish. {error}") from None
        finally:
            remove(root)
        if passed is None:
            raise TrialError(f"The check `{self.python}` {words}")
        return CheckResult(passed, f"`{self.python}` {words}".strip())

    def _call(self, context: CheckContext, root: Path) -> tuple[bool | None, str]:
        """It runs among the rules' files alone, so neither head nor the agent can change what it loads."""
        assert context.workspace and context.scripts
        folder, outcome = root / "work", root / "outcome.json"
        for path, content in _sources(context.scripts, self.file).items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(content)
        request = {"file": self.file, "function": self.function, "roots": import_roots(self.file)}
        done = context.session.processes.run(
            [shutil.which("python3") or sys.executable, "-I", "-B", "-X", "utf8", str(_RUNNER)],
            cwd=folder,
            env=context.workspace.environment(),
            timeout_s=context.timeout_s,
            stdin=json.dumps(request | {"trial": _trial(context), "outcome": str(outcome)}),
        )
        if not outcome.is_file():
            said = output_tail(done.stderr, context.session.secrets)
            return None, f"exited with {done.code} before it gave a verdict.\n{said}"
        passed, words = json.loads(outcome.read_bytes())
        return passed, words


def python_checks(checks: Sequence[Check]) -> list[Python]:
    return [check for check in checks if isinstance(check, Python)]


@lru_cache(maxsize=256)
def _sources(scripts: Tree, path: str) -> dict[str, bytes]:
    return {name: scripts.read(name) or b"" for name in files_needed(scripts, path)}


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
    messages = [message.model_dump() for message in context.input]
    is_text = [message["role"] for message in messages] == ["user"]
    return {
        "input": messages[0]["content"] if is_text else messages,
        "vars": dict(context.vars),
        "answer": context.answer,
        "tool_calls": None if calls is None else list(map(asdict, calls)),
        "transcript": list(map(asdict, without_requests(transcript).events)),
        "workspace": str(context.workspace.folder),
    }
