"""The repository's tests as the agent found them, for a check that runs tests without naming them."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from agent_eval.repo.commands import is_test_code, named_files, runs_tests
from agent_eval.repo.patterns import Patterns
from agent_eval.repo.tasks import task_files, tasks_run
from agent_eval.repo.tree import SYMLINK, Tree
from agent_eval.workspaces.workspace import Workspace


class OriginalTests:
    def __init__(
        self,
        commands: Collection[str],
        tree: Tree,
        workspace: Workspace,
        graders: Sequence[str],
        others: Collection[str],
    ) -> None:
        """Made just before the agent starts. `others` are files that are not the repository's."""
        self._tree, self._workspace = tree, workspace
        self._commands = {command for command in commands if _reaches_tests(command, tree)}
        self._contents: dict[str, bytes] = {}
        if not self._commands:
            return
        freed = Patterns([line[1:] for line in graders if line.startswith("!")])
        for path in filter(is_test_code, tree.entries):
            if tree.entries[path].mode != SYMLINK and path not in others and not freed.matching(path):
                with suppress(OSError):  # The case's `setup` may have removed it.
                    self._contents[path] = (workspace.folder / path).read_bytes()

    @contextmanager
    def put_back(self, command: str) -> Iterator[list[str]]:
        """Gives those that the agent changed. Its versions return afterwards, for the other checks."""
        workspace = self._workspace
        changed = sorted(filter(self._is_changed, self._contents)) if command in self._commands else []
        if not changed:
            yield []
            return
        with TemporaryDirectory(dir=workspace.root) as folder:
            aside = {path: Path(folder, str(number)) for number, path in enumerate(changed)}
            for path in changed:
                workspace.require_inside((workspace.folder / path).parent)
                with suppress(FileNotFoundError):
                    (workspace.folder / path).rename(aside[path])
                workspace.write(path, self._contents[path], self._tree.entries[path].mode)
            yield changed
            for path in changed:
                with suppress(FileNotFoundError):
                    aside[path].rename(workspace.clear(path))

    def _is_changed(self, path: str) -> bool:
        file, content = self._workspace.folder / path, self._contents[path]
        with suppress(OSError):
            return not file.is_file() or file.stat().st_size != len(content) or file.read_bytes() != content
        return True


def _reaches_tests(command: str, tree: Tree) -> bool:
    """By itself, or through the tasks and shell scripts that it starts."""
    texts, seen = [command], set[str]()
    for text in texts:
        for path, is_program in named_files(text, tree):
            if is_program and path not in seen:
                seen.add(path)
                if task_files(path):
                    texts += tasks_run(text, path, tree)
                elif path.endswith("sh"):
                    texts.append(tree.text(path) or "")
    return any(map(runs_tests, texts))
