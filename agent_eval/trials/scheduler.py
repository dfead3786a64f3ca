"""Draws pairs of trials for the statistics, with the sides interleaved in random order."""

import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial

from agent_eval.errors import Problem
from agent_eval.options import Progress
from agent_eval.trials.rig import Rig
from agent_eval.trials.store import Slot, Store
from agent_eval.trials.trial import CaseKey, Pair, Trial

_NOT_RUN = Trial(error="The run stopped before this trial.")


class Scheduler:
    def __init__(self, rigs: Sequence[Rig], progress: Progress, stores: Sequence[Store] = ()) -> None:
        """A trial that one of the `stores` holds is not run again."""
        self.history: dict[CaseKey, list[Pair]] = defaultdict(list)
        self.stopped_by: Problem | None = None
        """Set if the run had to stop. The trials that did end still count."""
        self._rigs, self._progress, self._stores = rigs, progress, stores
        self._done = self._total = 0

    def draw(self, counts: Mapping[CaseKey, int]) -> dict[CaseKey, list[Pair]]:
        starts = {key: len(self.history[key]) for key in counts}
        numbers = {key: range(starts[key], starts[key] + count) for key, count in counts.items()}
        wanted = [(key, number) for key in counts for number in numbers[key]]
        random.shuffle(wanted)
        # A pair's two trials start together, so that a slow minute at the provider hits both.
        slots = [Slot(key, number, side) for key, number in wanted for side in random.sample((0, 1), 2)]
        trials = {slot: trial for slot in slots if (trial := self._stored(slot))}
        self._total += len(slots)
        self._done += len(trials)
        try:
            for rig in self._rigs if not self.stopped_by else ():
                self._run(
                    rig, [slot for slot in slots if slot.key in rig.cases and slot not in trials], trials
                )
        except Problem as problem:
            if not self._done:
                raise
            self.stopped_by = problem
        for key in counts:
            self.history[key] += (
                Pair(*(trials.get(Slot(key, number, side), _NOT_RUN) for side in (0, 1)))
                for number in numbers[key]
            )
        return {key: self.history[key][starts[key] :] for key in counts}

    def _stored(self, slot: Slot) -> Trial | None:
        return next(filter(None, (store.get(slot) for store in self._stores)), None)

    def _run(self, rig: Rig, slots: list[Slot], trials: dict[Slot, Trial]) -> None:
        jobs = [partial(rig.runners[slot.side].trial, rig.cases[slot.key]) for slot in slots]
        self._progress(self._done, self._total)
        for index, trial in rig.pool.run(jobs):
            trials[slots[index]] = trial
            for store in self._stores:
                store.put(slots[index], trial)
            self._done += 1
            self._progress(self._done, self._total)
