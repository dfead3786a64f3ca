"""A change as pieces that can be applied to base in any combination."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from agent_eval.core.finding import Culprit
from agent_eval.plan.selection import Selection
from agent_eval.repo import diff, renames
from agent_eval.repo.diff import Hunk
from agent_eval.repo.tree import SUBMODULE, Entry, Sides, Tree

_SHOWN_LINES = 12


@dataclass(frozen=True)
class Piece:
    hunk: Hunk | None = None
    file: str | None = None
    """Taken from head whole."""
    name: str | None = None


# Half a renamed folder would break the case, and take the blame.
MOVES = Piece(name="all renames and changes of mode")
AGENT = Piece(name="head's `agent` section")


class Pieces:
    def __init__(self, sides: Sides, selection: Selection, config_path: str) -> None:
        self._sides, self._config_path = sides, config_path
        suite = selection.suite
        rules = {*suite.rule_files, *suite.scripts}
        paths = {change.path for change in selection.changes} - rules
        self._origins = renames.origins(sides, paths)
        self._aligned = renames.aligned(sides, self._origins)
        self.all = [MOVES] if self._origins else []
        if suite.base_agent != suite.config.agent:
            self.all.append(AGENT)
        for path in sorted(paths):
            before, after = (tree.entries.get(path) for tree in self._aligned)
            if before and after and before.mode == after.mode != SUBMODULE:
                self.all += map(Piece, diff.hunks(self._aligned, path))
            elif before != after:
                self.all.append(Piece(file=path))
        self.several = len(self.all) > 1
        # The agent's own code may use files that nobody listed.
        self.all += (Piece(file=path) for path in sorted({*diff.changed_paths(sides)} - paths - rules))

    def applied(self, pieces: Collection[Piece]) -> Tree:
        start, head = self._aligned if MOVES in pieces else self._sides
        entries: dict[str, Entry | None] = {}
        by_file = defaultdict(list)
        for piece in pieces:
            if piece.hunk:
                by_file[piece.hunk.path].append(piece.hunk)
            elif piece.file:
                entries[piece.file] = head.entries.get(piece.file)
        for path, hunks in by_file.items():
            lines, new = (diff.lines(tree, path) for tree in self._aligned)
            for hunk in sorted(hunks, key=lambda hunk: hunk.added.start, reverse=True):
                lines[hunk.removed.start : hunk.removed.stop] = new[hunk.added.start : hunk.added.stop]
            name = path if MOVES in pieces else self._origins.get(path, path)
            entries[name] = Entry.of(b"".join(lines), start.entries[name].mode)
        return start.changed(entries)

    def culprit(self, piece: Piece) -> Culprit:
        if piece == AGENT:
            return Culprit(path=self._config_path, line=None, what="the `agent` section")
        if piece == MOVES:
            others = f", or that of {len(self._origins) - 1:,} more" if len(self._origins) > 1 else ""
            return Culprit(path=min(self._origins), line=None, what=f"its new name or mode{others}")
        hunk = piece.hunk or diff.hunks(self._aligned, piece.file or "")[0]
        line = diff.line_on_head(self._aligned, hunk)
        return Culprit(path=hunk.path, line=line, diff=hunk_text(self._aligned, hunk))


def hunk_text(sides: Sides, hunk: Hunk) -> str:
    removed = _marked("-", sides.base, hunk.path, hunk.removed)
    return "\n".join(removed + _marked("+", sides.head, hunk.path, hunk.added))


def _marked(mark: str, tree: Tree, path: str, span: range) -> list[str]:
    lines = diff.lines(tree, path)[span.start : span.stop]
    shown = [f"{mark} {line.decode(errors='replace').rstrip()}" for line in lines[:_SHOWN_LINES]]
    return [*shown, "…"] if len(lines) > _SHOWN_LINES else shown
