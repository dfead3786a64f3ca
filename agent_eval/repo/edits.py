"""A change told without line numbers, so that it reads the same after a rebase."""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import cache

from agent_eval.repo import renames
from agent_eval.repo.diff import Hunk, hunks_by_path, lines
from agent_eval.repo.tree import Sides

_CONTEXT_LINES = (1, 2, 4, 8, 16)


def edits(sides: Sides, paths: Collection[str]) -> list[object]:
    """Equal for two changes only if they do the same to the same places in these files."""
    moves = renames.origins(sides, paths)
    gone = {old for new, old in moves.items() if old != new}
    kept, aligned = sorted(set(paths) - gone), renames.aligned(sides, moves)
    hunks = hunks_by_path(aligned, kept)
    return [
        (
            path,
            moves.get(path),
            [entry and entry.mode for entry in (tree.entries.get(path) for tree in aligned)],
            _placed(hunks[path], *(lines(tree, path) for tree in aligned)),
        )
        for path in kept
    ]


def _placed(hunks: Sequence[Hunk], before: list[bytes], after: list[bytes]) -> list[object]:
    """Each hunk, with as few of base's lines as tell its place from every other."""

    def around(start: int, reach: int) -> tuple[tuple[bytes, ...], ...]:
        return tuple(before[max(start - reach, 0) : start]), tuple(before[start : start + max(reach, 1)])

    @cache
    def places(reach: int) -> Counter[object]:
        return Counter(around(start, reach) for start in range(len(before) + 1))

    def place(hunk: Hunk) -> object:
        start, reaches = hunk.removed.start, (0, *_CONTEXT_LINES) if hunk.removed else _CONTEXT_LINES
        return next(
            (around(start, reach) for reach in reaches if places(reach)[around(start, reach)] == 1), start
        )

    return [
        (
            place(hunk),
            before[hunk.removed.start : hunk.removed.stop],
            after[hunk.added.start : hunk.added.stop],
        )
        for hunk in hunks
    ]
