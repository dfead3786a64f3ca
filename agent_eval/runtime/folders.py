"""Listing and removing what a process may have left in any state."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

Stamp = tuple[int, int]


def remove(path: Path) -> None:
    """Removes whatever is there, also folders that a trial made read-only."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    _remove_folder(os.fspath(path))


def _remove_folder(folder: str) -> None:
    """Without pathlib, which would take most of the time for a large workspace."""
    os.chmod(folder, 0o700)  # noqa: PTH101
    with os.scandir(folder) as listing:
        entries = list(listing)
    for entry in entries:
        with suppress(FileNotFoundError):
            (_remove_folder if entry.is_dir(follow_symlinks=False) else os.unlink)(entry.path)
    os.rmdir(folder)  # noqa: PTH106


def stamps(folder: Path) -> dict[str, Stamp]:
    """Each file and symlink below a folder, by its relative path, with the times of its last change."""
    found: dict[str, Stamp] = {}
    waiting = [""]
    while waiting:
        inner = waiting.pop()
        with suppress(OSError), os.scandir(folder / inner) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(f"{inner}{entry.name}/")
                else:
                    status = entry.stat(follow_symlinks=False)
                    found[inner + entry.name] = status.st_mtime_ns, status.st_ctime_ns
    return found


def written_since(before: Mapping[str, Stamp], folder: Path) -> list[str]:
    return [path for path, stamp in stamps(folder).items() if before.get(path) != stamp]
