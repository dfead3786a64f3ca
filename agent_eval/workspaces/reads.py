"""Sees which files a process reads, by their access times. The process needs no change for it."""

import os
import posixpath
import stat
import tempfile
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

# Earlier than any modification time, so that the first read moves it under `relatime` too.
_UNREAD_NS = 86_400 * 10**9


class ReadWatch:
    """Make one just before the process starts, and ask it before anything else opens the files."""

    def __init__(self, folder: Path, paths: Collection[str]) -> None:
        """`paths` are relative to the folder. Only regular files are seen, so a link gives its target."""
        self._works = records_reads(folder.parent)
        files = {f"{folder}/{path}": path for path in paths} | dict(_bytecode(folder, paths))
        self._files = {file: path for file, path in files.items() if self._works and mark_unread(file)}

    def files_read(self) -> frozenset[str] | None:
        """None where the file system keeps no access times."""
        if not self._works:
            return None
        return frozenset(path for file, path in self._files.items() if _was_read(file))


def mark_unread(file: str | Path) -> bool:
    """False if there is no regular file."""
    try:
        status = os.lstat(file)
    except OSError:
        return False
    if stat.S_ISREG(status.st_mode) and status.st_atime_ns != _UNREAD_NS:
        os.utime(file, ns=(_UNREAD_NS, status.st_mtime_ns))
    return stat.S_ISREG(status.st_mode)


@cache
def records_reads(folder: Path) -> bool:
    """False on a file system that is mounted with `noatime`."""
    with tempfile.NamedTemporaryFile(dir=folder, buffering=0) as probe:
        probe.write(b".")
        mark_unread(probe.name)
        Path(probe.name).read_bytes()
        return _was_read(probe.name)


def _was_read(file: str) -> bool:
    try:
        return os.lstat(file).st_atime_ns != _UNREAD_NS
    except OSError:
        return False


def _bytecode(folder: Path, paths: Collection[str]) -> Iterator[tuple[str, str]]:
    """Python reads a module's cached bytecode in place of its source."""
    for package in {posixpath.dirname(path) for path in paths if path.endswith(".py")}:
        with suppress(OSError):
            for cached in (folder / package / "__pycache__").iterdir():
                source = posixpath.join(package, f"{cached.name.partition('.')[0]}.py")
                if source in paths:
                    yield str(cached), source
