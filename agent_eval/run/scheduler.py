"""Draws pairs of trials for the statistics, with the sides interleaved in random order."""

import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from agent_eval.core.errors import FatalError
from agent_eval.core.options import Progress
from agent_eval.core.trial import NOT_RUN, CaseKey, Pair, Trial
from agent_eval.run.cache import Cache
from agent_eval.run.store import Slot, Store
from agent_eval.run.suite_runner import SuiteRunner
from agent_eval.run.trial_runner import TrialRunner
from agent_eval.runtime.signals import Interrupted


class Scheduler:
    def __init__(self, rigs: Sequence[SuiteRunner], progress: Progress, stores: Sequence[Store] = ()) -> None:
        """A trial that one of the `stores` holds is not run again."""
        self.history: dict[CaseKey, list[Pair]] = defaultdict(list)
        self.stopped_by: FatalError | None = None
        """Set if the run had to stop. The trials that did end still count."""
        self.reused = 0
        self.rigs, self._progress, self.stores = rigs, progress, stores
        self._done = self._total = 0
        for rig in rigs:
            rig.session.paces.on_wait = lambda reason: progress(self._done, self._total, reason)

    @property
    def notes(self) -> list[str]:
        return [store.failure for store in self.stores if isinstance(store, Cache) and store.failure]

    def draw(self, counts: Mapping[CaseKey, int]) -> dict[CaseKey, list[Pair]]:
        starts = {key: len(self.history[key]) for key in counts}
        numbers = {key: range(starts[key], starts[key] + count) for key, count in counts.items()}
        wanted = [(key, number) for key in counts for number in numbers[key]]
        random.shuffle(wanted)
        # A pair's two trials start together, so that a slow minute at the provider hits both.
        slots = [Slot(key, number, side) for key, number in wanted for side in random.sample((0, 1), 2)]
        trials: dict[Slot, Trial] = {}
        try:
            for rig in self.rigs if not self.stopped_by else ():
                own = [slot for slot in slots if slot.key in rig.cases]
                for slot, trial in self.fill(rig, own, dict(enumerate(rig.runners))):
                    trials[slot] = trial
        except KeyboardInterrupt:
            self.stopped_by = Interrupted()
            for rig in self.rigs:
                rig.session.stopping.set()
        except FatalError as problem:
            if not self._done:
                raise
            self.stopped_by = problem
        for key in counts:
            self.history[key] += (
                Pair(*(trials.get(Slot(key, number, side), NOT_RUN) for side in (0, 1)))
                for number in numbers[key]
            )
        return {key: self.history[key][starts[key] :] for key in counts}

    def fill(
        self, rig: SuiteRunner, slots: Sequence[Slot], runners: Mapping[int | str, TrialRunner]
    ) -> Iterator[tuple[Slot, Trial]]:
        """Each slot's trial as it ends. `runners` are by side."""
        self._total += len(slots)
        missing = []
        for slot in slots:
            if stored := next(filter(None, (store.get(slot) for store in self.stores)), None):
                self._done += 1
                self.reused += stored.reused
                yield slot, stored
            else:
                missing.append(slot)
        self._progress(self._done, self._total)
        jobs = [partial(runners[slot.side].trial, rig.cases[slot.key]) for slot in missing]
        for index, trial in rig.pool.run(jobs):
            for store in self.stores:
                store.put(missing[index], trial)
            self._done += 1
            self._progress(self._done, self._total)
            yield missing[index], trial
