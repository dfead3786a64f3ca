"""Writes the files that a command makes for the user. Nothing is ever overwritten."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from agent_eval.core.errors import FatalError
from agent_eval.runtime.signals import uninterrupted


def require_new(path: Path) -> None:
    if os.path.lexists(path):
        raise FatalError("This file exists, and is never overwritten.", fix="Name a new one.", path=str(path))


def write_all(root: Path, files: Mapping[str, str | bytes], fix: str) -> None:
    """All of them or none."""
    with uninterrupted(), ExitStack() as undo:
        for path, content in files.items():
            try:
                _create(root / path, content.encode() if isinstance(content, str) else content, undo)
            except OSError as error:
                cause = f"This file cannot be written: {error.strerror}. Nothing was changed."
                raise FatalError(cause, fix=fix, path=path) from None
        undo.pop_all()


def _create(file: Path, content: bytes, undo: ExitStack) -> None:
    for folder in reversed(file.parents):
        if not folder.exists():
            folder.mkdir()
            undo.callback(folder.rmdir)
    with file.open("xb") as opened:
        undo.callback(file.unlink)
        opened.write(content)
