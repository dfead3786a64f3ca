"""One graded run of one case on one side."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from agent_eval.core.transcript import Transcript

SideName = Literal["base", "head"]


class CaseKey(NamedTuple):
    suite: str | None
    id: str


@dataclass(frozen=True, slots=True)
class Grade:
    check: str
    passed: bool
    reason: str
    added: bool = False
    """The pull request adds this check to a case that base already has."""


@dataclass(frozen=True, slots=True)
class Trial:
    """Either `error` is set and the trial is neither a pass nor a failure, or it has a `trace`."""

    passed: bool = False
    score: float = 0
    """The weighted mean of the checks, from 0 to 1. Added checks stay out, so they cannot dilute it."""
    grades: tuple[Grade, ...] = ()
    trace: Transcript | None = None
    error: str | None = None
    reused: bool = False


NOT_RUN = Trial(error="The run stopped before this trial.")


class Pair(NamedTuple):
    base: Trial
    head: Trial
