"""The files and lines that differ between the sides."""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from agent_eval.repo.tree import SUBMODULE, Sides, Tree

_FILES_PER_DIFF = 200
_FILE_HEADER = re.compile(rb"^diff --git a/(\d+) ", re.MULTILINE)
_HUNK_HEADER = re.compile(rb"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
# Spelled out so that nobody's git config changes the hunks, and with them an accept token.
_PLAIN_DIFF = (
    *("--unified=0", "--inter-hunk-context=0", "--diff-algorithm=myers", "--indent-heuristic"),
    *("--text", "--no-color", "--no-ext-diff", "--no-textconv", "--src-prefix=a/"),
)


@dataclass(frozen=True)
class Hunk:
    """Base's lines `removed` are replaced by head's lines `added`. Both count from 0."""

    path: str
    removed: range
    added: range


def changed_paths(sides: Sides) -> list[str]:
    """A rename is a deletion and an addition. A submodule's files count if both its commits are fetched."""
    base, head = sides.base.entries, sides.head.entries
    changed = {path for path, _ in base.items() ^ head.items()}
    for path in sorted(changed):
        if is_unfetched_submodule(sides, path):
            changed -= {*sides.base.under(path), *sides.head.under(path)}
    return sorted(changed)


def is_unfetched_submodule(sides: Sides, path: str) -> bool:
    """Whether this is a submodule whose files one of the sides lacks."""
    return any(
        path in tree.entries and tree.entries[path].mode == SUBMODULE and not tree.under(path)
        for tree in sides
    )


def lines(tree: Tree, path: str) -> list[bytes]:
    entry = tree.entries.get(path)
    if entry is None:
        return []
    return [entry.oid.encode()] if entry.mode == SUBMODULE else io.BytesIO(tree.content(entry)).readlines()


def hunks(sides: Sides, path: str) -> list[Hunk]:
    return hunks_by_path(sides, [path])[path]


def hunks_by_path(sides: Sides, paths: Sequence[str]) -> dict[str, list[Hunk]]:
    found: dict[str, list[Hunk]] = {}
    edited = []
    for path in paths:
        if _is_replaced(sides, path):
            found[path] = [Hunk(path, *(range(len(lines(tree, path))) for tree in sides))]
        else:
            found[path] = []
            edited.append(path)
    for start in range(0, len(edited), _FILES_PER_DIFF):
        for hunk in _edits(sides, edited[start : start + _FILES_PER_DIFF]):
            found[hunk.path].append(hunk)
    return found


def _is_replaced(sides: Sides, path: str) -> bool:
    before, after = sides.base.entries.get(path), sides.head.entries.get(path)
    return not before or not after or before.mode != after.mode or before.mode == SUBMODULE


def _edits(sides: Sides, paths: Sequence[str]) -> Iterator[Hunk]:
    """One diff serves many files, in two trees that name them by number."""
    git = sides.head.git
    listings = (
        "".join(f"100644 blob {tree.entries[path].oid}\t{number}\n" for number, path in enumerate(paths))
        for tree in sides
    )
    trees = git.output("mktree", "--batch", "--missing", stdin="\n".join(listings).encode()).decode().split()
    _, *parts = _FILE_HEADER.split(git.output("diff-tree", "--patch", *_PLAIN_DIFF, *trees))
    for number, diff in zip(parts[::2], parts[1::2], strict=True):
        for found in _HUNK_HEADER.findall(diff):
            yield Hunk(paths[int(number)], _span(*found[:2]), _span(*found[2:]))


def first_changed_line(sides: Sides, path: str) -> int | None:
    """On head, where annotations go."""
    before = [] if _is_replaced(sides, path) else lines(sides.base, path)
    after = lines(sides.head, path)
    differing = (number for number, (old, new) in enumerate(zip_longest(before, after), 1) if old != new)
    return min(next(differing, 0), len(after)) or None


def line_on_head(sides: Sides, hunk: Hunk) -> int | None:
    return min(hunk.added.start + 1, len(lines(sides.head, hunk.path))) or None


def _span(start: bytes, count: bytes) -> range:
    length = int(count or 1)
    # An empty span is numbered by the line before it.
    first = int(start) - 1 if length else int(start)
    return range(first, first + length)
