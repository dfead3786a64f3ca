"""What the checks share that run the repository's code in a process of its own."""

import json
import tempfile
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from agent_eval.checks.check import Check, CheckContext, CheckResult
from agent_eval.core.errors import FatalError, TrialError
from agent_eval.repo.tree import Tree
from agent_eval.runtime.folders import remove
from agent_eval.runtime.processes import TimedOut, output_tail

FilesNeeded = Callable[[Tree, str, Callable[[str], bool]], set[str]]
Problem = Callable[[str, str], FatalError]
"""Makes an error at the case's place, of a cause and a fix."""


class CodeCheck(Check):
    @property
    @abstractmethod
    def file(self) -> str | None:
        """The script, unless the code is in the case."""

    @staticmethod
    @abstractmethod
    def files_needed(tree: Tree, path: str, is_data: Callable[[str], bool], /) -> set[str]: ...

    def require_defined(self, tree: Tree, problem: Problem) -> None:
        if self.file and not tree.file(self.file):
            cause = f"The check `{getattr(self, self.name())}` names a file that does not exist."
            fix = "Write its path from the repository's root, and check that git does not ignore it."
            raise problem(cause, fix)

    def _run(
        self,
        label: str,
        argv: list[str],
        env: Mapping[str, str],
        request: dict[str, Any],
        context: CheckContext,
    ) -> CheckResult:
        """It runs among the rules' files alone, so neither head nor the agent can change what it loads."""
        root = Path(tempfile.mkdtemp(dir=context.session.scratch)).absolute()
        folder, outcome = root / "work", root / "outcome.json"
        try:
            folder.mkdir()
            sources = _sources(self.files_needed, context.scripts, self.file) if self.file else {}
            for path, content in sources.items():
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_bytes(content)
            stdin = json.dumps(request | {"outcome": str(outcome)})
            done = context.session.processes.run(
                argv, cwd=folder, env=env, timeout_s=context.timeout_s, stdin=stdin
            )
            if not outcome.is_file():
                said = output_tail(done.stderr, context.session.secrets)
                raise TrialError(
                    f"The check `{label}` exited with {done.code} before it gave a verdict.\n{said}"
                )
            passed, words = json.loads(outcome.read_bytes())
        except TimedOut as error:
            raise TrialError(f"The check `{label}` did not finish. {error}") from None
        finally:
            remove(root)
        if passed is None:
            raise TrialError(f"The check `{label}` {words}")
        return CheckResult(passed, f"`{label}` {words}".strip())


def code_checks(checks: Sequence[Check]) -> list[CodeCheck]:
    return [check for check in checks if isinstance(check, CodeCheck)]


def request_of(context: CheckContext) -> str | list[dict[str, str]]:
    messages = [message.model_dump() for message in context.input]
    return messages[0]["content"] if [message["role"] for message in messages] == ["user"] else messages


@lru_cache(maxsize=256)
def _sources(needed: FilesNeeded, scripts: Tree, path: str) -> dict[str, bytes]:
    return {name: scripts.read(name) or b"" for name in needed(scripts, path, lambda path: True)}
