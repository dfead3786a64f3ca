"""Paths inside a repository, as text. The root is the empty folder."""

import posixpath
from collections.abc import Callable, Iterable


def joined(*parts: str) -> str:
    """Without `.` and `..`, as far as they can be left out. The root itself is `.`."""
    return posixpath.normpath(posixpath.join(*parts))


def is_within(path: str, place: str) -> bool:
    """Whether it is that file or folder, or lies below it."""
    return place in (path, "", ".") or path.startswith(f"{place}/")


def folders_above(path: str) -> list[str]:
    """From its own folder up to the root."""
    parts = path.split("/")
    return ["/".join(parts[:end]) for end in reversed(range(len(parts)))]


def reachable(starts: Iterable[str], leads_to: Callable[[str], Iterable[str]]) -> set[str]:
    """These names, and all that they lead to at any depth."""
    found, waiting = set(), list(starts)
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += leads_to(name)
    return found
