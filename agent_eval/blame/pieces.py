"""A change as pieces that can be applied to base in any combination."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from agent_eval.changes import diff
from agent_eval.changes.diff import Hunk
from agent_eval.changes.tree import SUBMODULE, Entry, Sides, Tree
from agent_eval.planning.selection import Selection
from agent_eval.reports.report import Culprit

_SHOWN_LINES = 12


@dataclass(frozen=True)
class Piece:
    hunk: Hunk | None = None
    files: tuple[str, ...] = ()
    """Taken from head whole."""
    is_agent: bool = False
    """Head's `agent` section."""


class Pieces:
    def __init__(self, sides: Sides, selection: Selection, config_path: str) -> None:
        self._sides, self._config_path = sides, config_path
        suite = selection.suite
        rules = {*suite.rule_files, *suite.scripts}
        paths = [change.path for change in selection.changes if change.path not in rules]
        self.all = list(self._of_files(paths))
        if suite.base_agent != suite.config.agent:
            self.all.append(Piece(is_agent=True))
        self.several = len(self.all) > 1
        # The agent's own code may use files that nobody listed.
        if others := sorted({*diff.changed_paths(sides)} - {*paths, *rules}):
            self.all.append(Piece(files=tuple(others)))

    def applied(self, pieces: Iterable[Piece]) -> dict[str, Entry | None]:
        """What takes the place of base's files."""
        base, head = self._sides
        entries: dict[str, Entry | None] = {}
        by_file = defaultdict(list)
        for piece in pieces:
            entries |= {path: head.entries.get(path) for path in piece.files}
            if piece.hunk:
                by_file[piece.hunk.path].append(piece.hunk)
        for path, hunks in by_file.items():
            lines, new = diff.lines(base, path), diff.lines(head, path)
            for hunk in sorted(hunks, key=lambda hunk: hunk.added.start, reverse=True):
                lines[hunk.removed.start : hunk.removed.stop] = new[hunk.added.start : hunk.added.stop]
            entries[path] = Entry.of(b"".join(lines), head.entries[path].mode)
        return entries

    def culprit(self, piece: Piece) -> Culprit:
        if piece.is_agent:
            return Culprit(path=self._config_path, line=None, what="the `agent` section")
        hunk = piece.hunk or diff.hunks(self._sides, piece.files[0])[0]
        if len(piece.files) > 1:
            return Culprit(path=hunk.path, line=None, what=f"{len(piece.files):,} files, changed together")
        base, head = self._sides
        shown = [*_marked("-", base, hunk.path, hunk.removed), *_marked("+", head, hunk.path, hunk.added)]
        return Culprit(path=hunk.path, line=diff.line_on_head(self._sides, hunk), diff="\n".join(shown))

    def _of_files(self, paths: Sequence[str]) -> Iterator[Piece]:
        base, head = (tree.entries for tree in self._sides)
        deleted = {base[path]: path for path in paths if path not in head}
        # Half a rename would break the case, and take the blame.
        renamed = {
            path: deleted.pop(head[path]) for path in paths if path not in base and head[path] in deleted
        }
        for path in sorted({*paths} - {*renamed.values()}):
            if path in renamed:
                yield Piece(files=(path, renamed[path]))
            elif path in base and path in head and base[path].mode == head[path].mode:
                yield from map(Piece, diff.hunks(self._sides, path) if head[path].mode != SUBMODULE else ())
            else:
                yield Piece(files=(path,))


def _marked(mark: str, tree: Tree, path: str, span: range) -> list[str]:
    lines = diff.lines(tree, path)[span.start : span.stop]
    shown = [f"{mark} {line.decode(errors='replace').rstrip()}" for line in lines[:_SHOWN_LINES]]
    return shown + ["…"] * (len(lines) > _SHOWN_LINES)
