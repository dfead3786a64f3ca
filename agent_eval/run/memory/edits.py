"""Recognizes a change on the default branch, however it was merged and whatever was merged before it."""

from collections.abc import Iterable

from agent_eval.core.finding import Part
from agent_eval.core.keys import key_of
from agent_eval.repo.diff import lines
from agent_eval.repo.tree import Sides, Tree

MOST_FILES = MOST_LINES = 20


class FileEdit(Part):
    exists: bool
    added: set[str]
    removed: set[str]
    """Digests of lines that only one side has."""

    def is_in(self, tree: Tree, path: str) -> bool:
        own = _digests(tree, path)
        return (path in tree.entries) == self.exists and self.added <= own and not self.removed & own


class Edit(Part):
    after: int
    """The time of its base. An earlier commit may lack a removed line too."""
    files: dict[str, FileEdit]

    @classmethod
    def of(cls, sides: Sides, paths: Iterable[str], time: int) -> "Edit":
        files: dict[str, FileEdit] = {}
        for path in sorted(paths):
            before, after = (_digests(tree, path) for tree in sides)
            if before != after:
                added, removed = (set(sorted(each)[:MOST_LINES]) for each in (after - before, before - after))
                files[path] = FileEdit(exists=path in sides.head.entries, added=added, removed=removed)
            if len(files) == MOST_FILES:
                break
        return cls(after=time, files=files)

    def is_in(self, tree: Tree, time: int) -> bool:
        found = (edit.is_in(tree, path) for path, edit in self.files.items())
        return bool(self.files) and time >= self.after and all(found)


def _digests(tree: Tree, path: str) -> set[str]:
    return {key_of(line.strip().hex()) for line in lines(tree, path)}
