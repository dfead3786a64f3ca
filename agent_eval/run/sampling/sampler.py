"""Gives a trial for each job: the stored one of its slot, or else a new one."""

import logging
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from agent_eval.core.finding import Finding
from agent_eval.core.text import count
from agent_eval.core.trial import CaseKey, Trial
from agent_eval.run.sampling.status import RunStatus
from agent_eval.run.stored.slots import Slot
from agent_eval.run.stored.trial_cache import TrialCache
from agent_eval.run.trials.suite_runner import Job, SuiteRunner
from agent_eval.runtime.store import Store

_log = logging.getLogger(__name__)


class Sampler:
    def __init__(self, status: RunStatus, cache: TrialCache | None = None) -> None:
        self.status, self.cache = status, cache or TrialCache(Store(), [])
        self.paid: dict[Slot, Trial] = {}
        """The trials that ran in this process."""
        self.filled: dict[Slot, Trial] = {}
        """Also holds the trials of a `fill` that was stopped."""
        self._numbers: Counter[tuple[CaseKey, str]] = Counter()

    def next_slot(self, key: CaseKey, side: str) -> Slot:
        self._numbers[key, side] += 1
        return Slot(key, self._numbers[key, side] - 1, side)

    def trials(self, key: CaseKey, side: str) -> list[Trial]:
        """So far, in the order of their slots."""
        slots = (Slot(key, number, side) for number in range(self._numbers[key, side]))
        return [self.filled[slot] for slot in slots if slot in self.filled]

    def fill(self, suite: SuiteRunner, jobs: Mapping[Slot, Job], *, forecast: bool = False) -> list[Trial]:
        wanted = [slot for slot in jobs if slot not in self.filled]
        stored = {slot: trial for slot in wanted if (trial := self.cache.get(slot))}
        self.filled |= stored
        self.status.count(done=len(stored), total=len(wanted), reused=sum(t.reused for t in stored.values()))
        missing = [slot for slot in wanted if slot not in stored]
        for index, trial in suite.run([jobs[slot] for slot in missing], forecast=forecast):
            slot = missing[index]
            self.paid[slot] = self.filled[slot] = trial
            self.status.count(done=1)
            _log.debug("%s: %s", slot, trial.error or ("passed" if trial.passed else "failed"))
            if trial.error is None:
                self.cache.put(slot, trial)
        return [self.filled[slot] for slot in jobs]

    def keep_errors(self, completed: Collection[CaseKey]) -> None:
        """Errors that were redrawn are results too: without them, a second run would not see that head
        errors more often. Those of a case that could not be completed are tried again."""
        if self.status.stopped_by:
            return
        for slot, trial in self.paid.items():
            if trial.error is not None and slot.key in completed:
                self.cache.put(slot, trial)


def errors_in(trials: Sequence[Trial], *, suite: str | None = None, where: str = "") -> list[Finding]:
    """For trials that are only stored, and that no gate decides on."""
    if not (causes := [trial.error for trial in trials if trial.error is not None]):
        return []
    message = f"{len(causes):,} of {count(len(trials), 'trial')} errored{where}: {causes[0]}"
    return [Finding(gate="error", kind="trial-errors", suite=suite, message=message)]
