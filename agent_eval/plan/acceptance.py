"""The token with which a maintainer accepts findings.

It is a digest of the changed lines, then a short mark for each finding. So it needs no stored state,
expires with any further edit, and covers no finding that it has no mark for.
"""

import base64
import hashlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache, cached_property

from agent_eval.core.errors import FatalError
from agent_eval.core.finding import Finding
from agent_eval.core.options import Acceptance
from agent_eval.repo import renames
from agent_eval.repo.diff import Hunk, hunks_by_path, lines
from agent_eval.repo.skills import subject_of
from agent_eval.repo.tree import Sides

_DIGEST_LENGTH = 24
_MARK_LENGTH = 6
_MOST_MARKS = 30
_ABOUT_FILES = ("rules", "lint", "coverage", "permissions")

_CONTEXT_LINES = (1, 2, 4, 8, 16)


class Acceptances:
    def __init__(
        self,
        sides: Sides,
        paths: Iterable[str],
        offered: Callable[[], Sequence[Acceptance]],
        *,
        self_accept: bool,
    ) -> None:
        """`paths` are the changed behaviour files and rules."""
        self.notes: list[str] = []
        self._sides, self._paths = sides, sorted(set(paths))
        self._offered, self.self_accept = offered, self_accept

    def apply(self, findings: Sequence[Finding]) -> None:
        shared = self._shared_marks(findings)
        for finding in (finding for finding in findings if finding.acceptable):
            marks = (self._mark(finding), shared.get(finding.gate, ""))
            if by := next(filter(None, map(self._accepted_marks.get, marks)), None):
                finding.accepted, finding.accepted_by = True, by

    def apply_merged(self, findings: Sequence[Finding], offered: Iterable[Acceptance]) -> None:
        """For changes that are merged already. Their edits may no longer be told apart, so each token's own
        digest is believed."""
        for acceptance in (each for each in offered if self.self_accept or not each.by_author):
            digest, marks = _parsed(acceptance.token)
            for finding in findings:
                if self._mark(finding, digest) in marks:
                    finding.accepted, finding.accepted_by = True, acceptance.by

    def token(self, findings: Sequence[Finding]) -> str | None:
        if not any(finding.acceptable and not finding.accepted for finding in findings):
            return None
        shared = self._shared_marks(findings)
        marks = {
            shared.get(finding.gate) or self._mark(finding) for finding in findings if finding.acceptable
        }
        return f"{self._digest}-{''.join(sorted(marks))}"

    def _shared_marks(self, findings: Sequence[Finding]) -> dict[str, str]:
        """Many findings of a gate that has no noise get one mark, which stands for exactly that set."""
        sets = {gate: {self._mark(each) for each in findings if each.gate == gate} for gate in _ABOUT_FILES}
        return {
            gate: _short_hash(sorted(marks), _MARK_LENGTH)
            for gate, marks in sets.items()
            if len(marks) > _MOST_MARKS
        }

    def _mark(self, finding: Finding, digest: str | None = None) -> str:
        # Where there is a case, or for a suite's figures, the path is only a hint and may move.
        subject = finding.case or (finding.path if finding.gate in _ABOUT_FILES else None)
        if finding.gate == "probe":
            subject = subject_of(self._sides, finding.path or "")
        return _short_hash((digest or self._digest, finding.kind, finding.suite, subject), _MARK_LENGTH)

    @cached_property
    def _digest(self) -> str:
        return _short_hash(_edits(self._sides, self._paths), _DIGEST_LENGTH)

    @cached_property
    def _accepted_marks(self) -> dict[str, str]:
        try:
            offered = self._offered()
        except FatalError as problem:
            self.notes.append(f"Acceptances could not be read: {problem}")
            return {}
        marks: dict[str, str] = {}
        for acceptance in offered:
            digest, listed = _parsed(acceptance.token)
            if digest != self._digest or any(len(mark) != _MARK_LENGTH for mark in listed):
                self._note(f"The token from `{acceptance.by}` is for another version of this change.")
            elif acceptance.by_author and not self.self_accept:
                self._note(f"`{acceptance.by}` wrote this change, and `self_accept` is off.")
            else:
                for mark in listed:
                    marks.setdefault(mark, acceptance.by)
        return marks

    def _note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


def _parsed(token: str) -> tuple[str, set[str]]:
    """Its digest and its marks."""
    digest, _, marks = token.strip().lower().partition("-")
    return digest, {marks[start : start + _MARK_LENGTH] for start in range(0, len(marks), _MARK_LENGTH)}


def _short_hash(value: object, length: int) -> str:
    return base64.b32encode(hashlib.sha256(ascii(value).encode()).digest()).decode().lower()[:length]


def _edits(sides: Sides, paths: Collection[str]) -> list[object]:
    """The change without line numbers, so that a rebase keeps it. Equal only for the same edits in the same
    places of these files."""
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
    """Each hunk, with as few of base's lines as tell its place from every other. The lines next to it
    always count: a change that merges without a conflict leaves them alone, and may well repeat one."""

    def around(start: int, context: int) -> tuple[tuple[bytes, ...], ...]:
        return tuple(before[max(start - context, 0) : start]), tuple(before[start : start + max(context, 1)])

    @cache
    def places(context: int) -> Counter[object]:
        return Counter(around(start, context) for start in range(len(before) + 1))

    def place(hunk: Hunk) -> object:
        start = hunk.removed.start
        for context in _CONTEXT_LINES:
            if places(context)[around(start, context)] == 1:
                return around(start, context)
        return start

    return [
        (
            place(hunk),
            before[hunk.removed.start : hunk.removed.stop],
            after[hunk.added.start : hunk.added.stop],
        )
        for hunk in hunks
    ]
