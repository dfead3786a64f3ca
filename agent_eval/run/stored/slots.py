"""A trial's place in a run, under which it is stored."""

from typing import NamedTuple

from agent_eval.core.finding import Part
from agent_eval.core.text import case_name
from agent_eval.core.trial import CaseKey, Trial

BASE, HEAD, ALONE, REMEMBERED = "base", "head", "head alone", "remembered"
BASE_ALONE = "base alone"


class Slot(NamedTuple):
    """Each is filled once, so that no result is counted twice."""

    key: CaseKey
    number: int
    """A case's pairs count up from 0, through screening and on through confirming."""
    side: str
    """One of the names above, or a name for the files of some third tree."""

    def __str__(self) -> str:
        return f"Trial {self.number + 1} of {case_name(*self.key)} ({self.side})"


class StoredTrial(Part):
    """One of a case's trials, in the cache or in a shard's report."""

    slot: Slot
    trial: Trial
