"""Trials that ran in another process, and what has to be the same for them to count."""

import hashlib
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple, Protocol

from agent_eval.config.policies import meaning
from agent_eval.core.text import case_name
from agent_eval.core.trial import CaseKey, Trial
from agent_eval.repo.tree import Tree

ALONE, REMEMBERED = "head alone", "remembered"


class Slot(NamedTuple):
    """A trial's place in a run. Each is filled once, so that no result is counted twice."""

    key: CaseKey
    number: int
    """A case's pairs count up from 0, through screening and on through confirming."""
    side: int | str
    """0 for base and 1 for head, ALONE, REMEMBERED, or a name for the files of some third tree."""

    def __str__(self) -> str:
        side = ("base", "head")[self.side] if isinstance(self.side, int) else self.side
        return f"Trial {self.number + 1} of {case_name(*self.key)} ({side})"


class Store(Protocol):
    def get(self, slot: Slot) -> Trial | None: ...

    def put(self, slot: Slot, trial: Trial) -> None: ...

    def pin(self, key: CaseKey, remembered: Sequence[Trial]) -> Sequence[Trial]:
        """The remembered trials with which the stored ones were drawn, or else those that are given."""


def digest(*parts: object) -> str:
    """Of JSON-like data and models, and of this very program."""
    return hashlib.sha256(f"{_own_code()}{meaning(parts)}".encode()).hexdigest()


def files_digest(tree: Tree, paths: Iterable[str]) -> str:
    listing = [(path, tree.entries[path][:2]) for path in sorted(paths) if path in tree.entries]
    return hashlib.sha256(ascii(listing).encode()).hexdigest()


@cache
def _own_code() -> str:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
