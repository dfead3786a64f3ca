"""Gives a trial for each job: the stored one of its slot, or else a new one."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial

from agent_eval.core.trial import CaseKey, Trial
from agent_eval.run.sampling.status import RunStatus
from agent_eval.run.stored.slots import Slot
from agent_eval.run.stored.trial_cache import TrialCache
from agent_eval.run.trials.scheduler import Around, Job, Scheduler
from agent_eval.run.trials.suite_runner import SuiteRunner
from agent_eval.runtime.spend import Forecast
from agent_eval.runtime.store import Store

_log = logging.getLogger(__name__)


class Sampler:
    def __init__(self, status: RunStatus, cache: TrialCache | None = None) -> None:
        self.status, self.cache = status, cache or TrialCache(Store(), [])
        self.paid: list[tuple[CaseKey, Trial]] = []
        """The trials that ran in this process."""
        self.filled: dict[Slot, Trial] = {}
        """Also holds the trials of a `fill` that was stopped."""
        self._scheduler = Scheduler()
        self._numbers: Counter[tuple[CaseKey, str]] = Counter()

    def next_slot(self, key: CaseKey, side: str) -> Slot:
        self._numbers[key, side] += 1
        return Slot(key, self._numbers[key, side] - 1, side)

    def fill(self, suite: SuiteRunner, jobs: Mapping[Slot, Job], *, forecast: bool = False) -> list[Trial]:
        """With `forecast`, it raises as soon as it is clear that the jobs would pass the spend cap."""
        held = {slot: trial for slot in jobs if (trial := self.filled.get(slot) or self.cache.get(slot))}
        new = [trial for slot, trial in held.items() if slot not in self.filled]
        self.status.count(
            done=len(new), total=len(jobs) - len(held) + len(new), reused=sum(each.reused for each in new)
        )
        self.filled |= held
        missing = [slot for slot in jobs if slot not in held]
        ahead = Forecast(suite.session.spend, len(missing), suite.suite.config.concurrency)
        around = partial(_within, ahead) if forecast else None
        for index, trial in self._run(suite, [jobs[slot] for slot in missing], around):
            _log.debug("%s: %s", missing[index], trial.error or ("passed" if trial.passed else "failed"))
            self.filled[missing[index]] = trial
            self.cache.put(missing[index], trial)
        return [self.filled[slot] for slot in jobs]

    def run(self, suite: SuiteRunner, jobs: Sequence[Job]) -> Iterator[tuple[int, Trial]]:
        """New trials, which are not stored. Each comes with the index of its job, as it ends."""
        self.status.count(total=len(jobs))
        return self._run(suite, jobs)

    def _run(
        self, suite: SuiteRunner, jobs: Sequence[Job], around: Around | None = None
    ) -> Iterator[tuple[int, Trial]]:
        for index, trial in self._scheduler.run(suite, jobs, around):
            self.status.count(done=1)
            self.paid.append((CaseKey(suite.suite.name, jobs[index].entry.case.id), trial))
            yield index, trial

    def keep_errors(self, completed: Collection[CaseKey]) -> None:
        """Once it is known which cases were completed in spite of them."""
        if not self.status.stopped_by:
            self.cache.keep_errors(completed)


def _within(forecast: Forecast, job: Callable[[], Trial]) -> Trial:
    forecast.require_rest_fits()
    trial = job()
    forecast.add(trial.summary.usage.paid_usd if trial.summary else None)
    return trial
