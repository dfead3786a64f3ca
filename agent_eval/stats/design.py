"""What the gates need to know of a run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from agent_eval.core.gates import Gates
from agent_eval.core.trial import CaseKey, Pair, Trial

Draw = Callable[[Mapping[CaseKey, int]], Mapping[CaseKey, Sequence[Pair]]]
"""Runs so many fresh pairs of trials of each case, all interleaved, and returns exactly that many."""
DrawAlone = Callable[[Mapping[CaseKey, int]], Mapping[CaseKey, Sequence[Trial]]]
"""The same for trials of one side alone."""


@dataclass(frozen=True)
class CaseDesign:
    key: CaseKey
    trials: int
    """Pairs in the first round."""
    weight: float = 1
    critical: bool = False
    added: bool = False
    known_failing: str | None = None
    skipped: bool = False
    """The change does not concern this case. It may be drawn to estimate the whole suite's mean."""
    remembered: Sequence[Trial] = ()
    """Completed trials of base from earlier runs: with them, head is screened alone."""
    unchanged: Sequence[Pair] = ()
    """Replays in which both sides sent the same requests and ended alike. They are no evidence against
    head, so the case only counts for the whole suite's mean."""


@dataclass(frozen=True)
class Level:
    """How well the default branch did at an earlier commit."""

    commit: str
    scores: Mapping[CaseKey, float]
    open: Callable[[], Draw | None]
    """Gives pairs in which that commit takes the place of base. None if it cannot be run."""


@dataclass(frozen=True)
class SuiteDesign:
    name: str | None
    gates: Gates
    cases: Sequence[CaseDesign]
    levels: Sequence[Level] = ()
