"""Pairs the files that a change moves, so that their edits can be seen as hunks."""

import posixpath
from collections import defaultdict
from collections.abc import Collection
from difflib import SequenceMatcher
from itertools import islice

from agent_eval.repo.diff import lines
from agent_eval.repo.tree import EXECUTABLE, FILE, SUBMODULE, Sides

# Git's own threshold.
_ALIKE = 0.5
_MOST_COMPARED = 20


def origins(sides: Sides, paths: Collection[str]) -> dict[str, str]:
    """For each of these files that was renamed or made executable, its path on base."""
    base, head = (tree.entries for tree in sides)
    both = (path for path in paths if path in base and path in head)
    found = {path: path for path in both if {base[path].mode, head[path].mode} == {FILE, EXECUTABLE}}
    deleted = [path for path in sorted(paths) if path not in head and base[path].mode != SUBMODULE]
    unpaired: dict[object, dict[str, None]] = defaultdict(dict)
    for old in deleted:
        unpaired[base[old]][old] = unpaired[posixpath.basename(old)][old] = None
    only = deleted if len(deleted) == 1 else []
    for path in (path for path in sorted(paths) if path not in base):
        same_name = [*islice(unpaired[posixpath.basename(path)], _MOST_COMPARED), *only]
        alike = (old for old in same_name if _are_alike(sides, old, path))
        if origin := next(iter(unpaired[head[path]]), None) or next(alike, None):
            found[path], only = origin, []
            del unpaired[base[origin]][origin], unpaired[posixpath.basename(origin)][origin]
    return found


def aligned(sides: Sides, moves: dict[str, str]) -> Sides:
    """With base's files under head's names and modes. `moves` are from `origins`."""
    base, head = sides
    moved = {new: base.entries[old]._replace(mode=head.entries[new].mode) for new, old in moves.items()}
    return Sides(base.changed(dict.fromkeys(moves.values()) | moved), head) if moves else sides


def _are_alike(sides: Sides, old: str, new: str) -> bool:
    if sides.head.entries[new].mode == SUBMODULE:
        return False
    return SequenceMatcher(None, lines(sides.base, old), lines(sides.head, new)).quick_ratio() >= _ALIKE
