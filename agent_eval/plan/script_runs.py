"""Runs a guard's or a check's command on variants of base, and records what it used."""

import posixpath
import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from agent_eval.core.errors import TrialError
from agent_eval.repo.git import NO_MAINTENANCE, Git
from agent_eval.repo.tree import SYMLINK, Entry, Tree
from agent_eval.runtime.processes import shell
from agent_eval.runtime.session import Session
from agent_eval.workspaces.checkout import grader_environment
from agent_eval.workspaces.edits import copy_files
from agent_eval.workspaces.reads import ReadWatch
from agent_eval.workspaces.workspace import Workspace, WorkspacePool

Files = Mapping[str, Entry | None]
"""Files to put in or, for None, take out."""

# Each stub does nothing but make a folder when it is started as a program. They are written to pass linters.
_STUBS = {
    "shell": 'mkdir -p "$AGENT_EVAL_STARTED/NUMBER"\n',
    "python": '"""Stub."""\n\nimport os\n\nif __name__ == "__main__":\n'
    '    os.makedirs(os.environ["AGENT_EVAL_STARTED"] + "/NUMBER", exist_ok=True)\n',
    "node": 'if (process.argv[1].endsWith("NAME")) {\n'
    '  const folder = process.env.AGENT_EVAL_STARTED + "/NUMBER";\n'
    '  import("node:fs").then((fs) => fs.mkdirSync(folder, { recursive: true }));\n}\n',
}
_SUFFIXES = {
    **dict.fromkeys((".sh", ".bash", ".zsh"), "shell"),
    **dict.fromkeys((".js", ".cjs", ".mjs", ".ts"), "node"),
    ".py": "python",
}
_SHEBANG = re.compile(rb"#!.*?(sh\b|python|node).*\n")


class Run(NamedTuple):
    code: int | None
    """None if it timed out."""
    output: str
    read: frozenset[str]
    started: frozenset[str]
    """The stubs that it started."""

    @property
    def passed(self) -> bool:
        return self.code == 0


class ScriptRuns:
    def __init__(self, base: Tree, session: Session) -> None:
        self._base, self._session = base, session
        self._workspaces = WorkspacePool(base, session, lambda workspace: None)
        self._done: dict[object, Run] = {}

    def run(self, command: str, timeout_s: float, files: Files, stubs: Collection[str], stdin: str) -> Run:
        """`stubs` are files of base for which `language` has an answer."""
        stubbed = sorted(stubs)
        files = {**files, **{path: self._stub(path, number) for number, path in enumerate(stubbed)}}
        files = {path: entry for path, entry in files.items() if entry != self._base.entries.get(path)}
        key = (command, stdin, frozenset(files.items()))
        if key not in self._done:
            with self._workspaces.acquire() as workspace:
                tree = self._base.changed(files)
                if files:
                    _commit(files, tree, workspace)
                self._done[key] = self._watched(command, timeout_s, stdin, tree, stubbed, workspace)
        return self._done[key]

    def language(self, path: str) -> str | None:
        entry = self._base.entries[path]
        if entry.mode == SYMLINK or not self._base.file(path):
            return None
        if suffix := posixpath.splitext(path)[1]:
            return _SUFFIXES.get(suffix)
        shebang = _SHEBANG.match(self._base.content(entry, 200))
        return shebang and {b"sh": "shell"}.get(shebang[1], shebang[1].decode())

    def _stub(self, path: str, number: int) -> Entry:
        entry = self._base.entries[path]
        shebang = _SHEBANG.match(self._base.content(entry, 200))
        code = _STUBS[self.language(path) or ""].replace("NUMBER", str(number))
        code = code.replace('"NAME"', ascii(posixpath.basename(path)).replace("'", '"'))
        return Entry.of((shebang[0] if shebang else b"") + code.encode(), entry.mode)

    def _watched(
        self, command: str, timeout_s: float, stdin: str, tree: Tree, stubs: list[str], workspace: Workspace
    ) -> Run:
        marks = workspace.temp / "started"
        env = grader_environment(workspace) | {"AGENT_EVAL_STARTED": str(marks)}
        watch = ReadWatch(workspace.folder, tree.entries)
        try:
            done = self._session.processes.run(
                shell(command), cwd=workspace.folder, env=env, timeout_s=timeout_s, stdin=stdin
            )
            code, output = done.code, done.stdout + done.stderr
        except TrialError:
            code, output = None, ""
        read = watch.files_read()
        # Where reads cannot be seen, any file may have been used.
        read = frozenset(tree.entries) if read is None else read
        # A symlink is never seen itself, but decides what is read.
        links = {link for link in tree.links if not read.isdisjoint(_behind(link, tree))}
        started = frozenset(path for number, path in enumerate(stubs) if (marks / str(number)).exists())
        return Run(code, output, read | links, started)


def _behind(link: str, tree: Tree) -> list[str]:
    target = tree.resolve(link)
    return [target.path, *tree.under(target.path)] if target else []


def _commit(paths: Collection[str], tree: Tree, workspace: Workspace) -> None:
    """Commands list files with git, and fail on uncommitted changes."""
    copy_files(paths, tree, workspace)
    git = Git.private(workspace.folder)
    git.output("add", "--all", "--force")
    git.output(*NO_MAINTENANCE, "commit", "--quiet", "--amend", "--allow-empty", "--no-edit")
