"""What the gates need to know of a run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from agent_eval.core.gates import Gates
from agent_eval.core.trial import CaseKey, Pair

Draw = Callable[[Mapping[CaseKey, int]], Mapping[CaseKey, Sequence[Pair]]]
"""Runs so many fresh pairs of trials of each case, all interleaved, and returns exactly that many."""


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


@dataclass(frozen=True)
class SuiteDesign:
    name: str | None
    gates: Gates
    cases: Sequence[CaseDesign]
