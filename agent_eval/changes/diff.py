"""The files and lines that differ between the sides."""

import io
import re
from dataclasses import dataclass

from agent_eval.changes.tree import SUBMODULE, Sides, Tree

_HUNK_HEADER = re.compile(rb"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
# Spelled out so that nobody's git config changes the hunks, and with them an accept token.
_PLAIN_DIFF = (
    *("--unified=0", "--inter-hunk-context=0", "--diff-algorithm=myers", "--indent-heuristic"),
    *("--text", "--no-color", "--no-ext-diff", "--no-textconv"),
)


@dataclass(frozen=True)
class Hunk:
    """Base's lines `removed` give way to head's lines `added`. Both count from 0."""

    path: str
    removed: range
    added: range


def changed_paths(sides: Sides) -> list[str]:
    """A rename is a deletion and an addition. A submodule's files count if both its commits are at hand."""
    base, head = sides.base.entries, sides.head.entries
    changed = {path for path, _ in base.items() ^ head.items()}
    for path in sorted(changed):
        if out_of_sight(sides, path):
            changed -= {*sides.base.under(path), *sides.head.under(path)}
    return sorted(changed)


def out_of_sight(sides: Sides, path: str) -> bool:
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
    before, after = sides.base.entries.get(path), sides.head.entries.get(path)
    if not before or not after or before.mode != after.mode or before.mode == SUBMODULE:
        return [Hunk(path, range(len(lines(sides.base, path))), range(len(lines(sides.head, path))))]
    diff = sides.head.git.output("diff", *_PLAIN_DIFF, before.oid, after.oid)
    return [Hunk(path, _span(*found[:2]), _span(*found[2:])) for found in _HUNK_HEADER.findall(diff)]


def first_changed_line(sides: Sides, path: str) -> int | None:
    """On head, where annotations go."""
    found = hunks(sides, path)
    return line_on_head(sides, found[0]) if found else None


def line_on_head(sides: Sides, hunk: Hunk) -> int | None:
    return min(hunk.added.start + 1, len(lines(sides.head, hunk.path))) or None


def _span(start: bytes, count: bytes) -> range:
    length = int(count or 1)
    # An empty span is numbered by the line before it.
    first = int(start) - 1 if length else int(start)
    return range(first, first + length)
