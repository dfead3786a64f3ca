"""Finds free places for new files, and writes all of them or none."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from agent_eval.core.errors import FatalError
from agent_eval.repo.git import Git, GitFailed
from agent_eval.runtime.signals import uninterrupted


def free_place(root: Path, *choices: str) -> str:
    """The first of these paths where a new file would harm nothing, and reach the repository."""
    problems = []
    for path in choices:
        if not (problem := obstacle(root, path)):
            return path
        problems.append(problem)
    raise problems[0]


def obstacle(root: Path, path: str) -> FatalError | None:
    if not (why := _why_not(root, path)):
        return None
    cause = f"This file cannot be added: {why}. Nothing was written."
    return FatalError(cause, fix="Clear the way, and run `agent-eval init` again.", path=path)


def _why_not(root: Path, path: str) -> str | None:
    for folder in Path(path).parents[:-1]:
        if (root / folder).is_symlink() or (root / folder).is_file():
            return f"`{folder}` is a file or a symlink"
    try:
        Git(root).output("check-ignore", "--quiet", "--", path)
    except GitFailed:
        return "something else has its name" if os.path.lexists(root / path) else None
    return "git ignores it"


def write_all(root: Path, files: Mapping[str, str]) -> None:
    with uninterrupted(), ExitStack() as undo:
        for path, text in files.items():
            try:
                _create(root / path, text, undo)
            except OSError as error:
                cause = f"This file cannot be written: {error.strerror}. Nothing was changed."
                raise FatalError(
                    cause, fix="Mend that, and run `agent-eval init` again.", path=path
                ) from None
        undo.pop_all()


def _create(file: Path, text: str, undo: ExitStack) -> None:
    for folder in reversed(file.parents):
        if not folder.exists():
            folder.mkdir()
            undo.callback(folder.rmdir)
    with file.open("x", encoding="utf-8", newline="\n") as opened:
        undo.callback(file.unlink)
        opened.write(text)
