"""One side's files, read from git objects: the checkout and its attributes play no part."""

import hashlib
import os
import posixpath
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from agent_eval.core import limits
from agent_eval.core.errors import FatalError
from agent_eval.core.text import decode
from agent_eval.repo.git import Git

FILE, EXECUTABLE, SYMLINK, SUBMODULE = "100644", "100755", "120000", "160000"


class Entry(NamedTuple):
    mode: str
    oid: str
    content: bytes | None = None
    """Set for a file that exists only in memory."""

    @classmethod
    def of(cls, content: bytes, mode: str = FILE) -> "Entry":
        return cls(mode, hashlib.sha256(content).hexdigest(), content)


class Resolved(NamedTuple):
    path: str
    links: tuple[str, ...]
    """The symlinks passed on the way."""


@dataclass(frozen=True, eq=False)
class Tree:
    git: Git
    commit: str
    entries: Mapping[str, Entry] = field(repr=False)

    @classmethod
    def at(cls, git: Git, commit: str, *, tree: str | None = None) -> "Tree":
        return cls(git, commit, dict(_entries(git, tree or commit)))

    def changed(self, entries: Mapping[str, Entry | None]) -> "Tree":
        """A copy with these files put in or, for None, taken out."""
        merged = {**self.entries, **entries}
        return Tree(self.git, self.commit, {path: entry for path, entry in merged.items() if entry})

    def content(self, entry: Entry, most: int | None = None) -> bytes:
        return self.git.blob(entry.oid, most) if entry.content is None else entry.content[:most]

    def read(self, path: str, most: int | None = None) -> bytes | None:
        """The file that opening `path` would give. Symlinks are followed, but never out of the tree."""
        real = self.file(path)
        return None if real is None else self.content(self.entries[real], most)

    def text(self, path: str) -> str | None:
        """Lossy, for searching a file of any kind. For a model or a check, use `written_text`."""
        content = self.read(path)
        return None if content is None else decode(content, lossy=True)

    def file(self, path: str) -> str | None:
        """The real path of the file at `path`, if there is one."""
        resolved = self.resolve(path)
        entry = self.entries.get(resolved.path) if resolved else None
        return resolved.path if resolved and entry and entry.mode != SUBMODULE else None

    def has(self, path: str) -> bool:
        """Whether `path` leads to a file, a folder or a submodule."""
        found = self.resolve(path)
        return bool(found and (found.path in self.entries or self.under(found.path)))

    def resolve(self, path: str) -> Resolved | None:
        """Where `path` leads, whether or not anything is there. None if that is outside, or a loop."""
        if self._leading_elsewhere.isdisjoint(path.split("/")):
            return Resolved(path, ())
        if path.startswith("/"):
            return None
        done: list[str] = []
        links: list[str] = []
        waiting = path.split("/")[::-1]
        while waiting:
            part = waiting.pop()
            if part == "..":
                if not done:
                    return None
                done.pop()
            elif part not in ("", "."):
                here = "/".join([*done, part])
                target = self.links.get(here)
                if target is None:
                    done.append(part)
                elif target.startswith("/") or len(links) == limits.SYMLINK_HOPS:
                    return None
                else:
                    links.append(here)
                    waiting += target.split("/")[::-1]
        return Resolved("/".join(done), tuple(links))

    def route(self, path: str) -> tuple[str, ...]:
        """The symlinks on the way, then where `path` leads. A change to any of them changes what it gives."""
        resolved = self.resolve(path)
        return (*resolved.links, resolved.path) if resolved else ()

    def under(self, folder: str) -> list[str]:
        """The entries below a real folder, in order."""
        if not folder:
            return self._paths
        # "0" is the character after "/".
        return self._paths[bisect_left(self._paths, f"{folder}/") : bisect_left(self._paths, f"{folder}0")]

    def walk(self, folder: str) -> list[str]:
        """The names below a folder as a program would list them, through symlinks."""
        resolved = self.resolve(folder)
        if resolved is None:
            return []
        start = len(resolved.path) + 1 if resolved.path else 0
        names = (posixpath.join(folder, path[start:]) for path in self._reachable(resolved.path, ()))
        return [posixpath.normpath(name) for name in names]

    def at_or_below(self, path: str) -> list[str]:
        """That file, or the names below that folder."""
        return [posixpath.normpath(path)] if self.file(path) else self.walk(path)

    @cached_property
    def names(self) -> list[str]:
        """Every entry, and every other name that a symlinked folder gives to one."""
        return list(self._reachable("", ()))

    @cached_property
    def links(self) -> dict[str, str]:
        symlinks = ((path, entry) for path, entry in self.entries.items() if entry.mode == SYMLINK)
        return {path: os.fsdecode(self.content(entry)) for path, entry in symlinks}

    @cached_property
    def _leading_elsewhere(self) -> set[str]:
        """A path with none of these parts is already real, as most are."""
        return {"", ".", "..", *map(posixpath.basename, self.links)}

    @cached_property
    def _paths(self) -> list[str]:
        return sorted(self.entries)

    def _reachable(self, folder: str, entered: tuple[str, ...]) -> Iterator[str]:
        through_links = 0
        for path in self.under(folder):
            yield path
            target = self.resolve(path) if path in self.links else None
            if target is None or not target.path or target.path in entered:
                continue
            if path.startswith(f"{target.path}/") or len(entered) == limits.SYMLINK_HOPS:
                continue
            for inner in self._reachable(target.path, (*entered, target.path)):
                through_links += 1
                if through_links > limits.SYMLINK_NAMES:
                    cause = f"Symlinked folders lead to more than {limits.SYMLINK_NAMES:,} files."
                    raise FatalError(cause, fix="Remove links that lead to each other.", path=path)
                yield path + inner[len(target.path) :]


class Sides(NamedTuple):
    base: Tree
    head: Tree


def _entries(git: Git, tree: str, prefix: str = "") -> Iterator[tuple[str, Entry]]:
    for row in os.fsdecode(git.output("ls-tree", "-r", "-z", "--full-tree", tree)).split("\0")[:-1]:
        about, path = row.split("\t", 1)
        mode, _, oid = about.split()
        if not {"", ".", "..", ".git"}.isdisjoint(path.lower().split("/")):
            raise FatalError("git would refuse to check out this path.", fix="Remove it.", path=prefix + path)
        yield prefix + path, Entry(mode, oid)
        if mode == SUBMODULE and git.commit(oid):
            yield from _entries(git, oid, f"{prefix}{path}/")
