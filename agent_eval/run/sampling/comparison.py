"""Two sides of some suites, and the pairs of trials that the statistics draw from them."""

import logging
import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle, starmap

from agent_eval.config.suites import EffectiveSuite
from agent_eval.core.errors import FatalError
from agent_eval.core.text import names
from agent_eval.core.trial import NOT_RUN, CaseKey, Pair, Trial
from agent_eval.run.sampling.sampler import Sampler
from agent_eval.run.stored.known_passes import KnownPasses
from agent_eval.run.stored.slots import ALONE, BASE, BASE_ALONE, HEAD, REMEMBERED, Slot
from agent_eval.run.trials.suite_runner import Job, SuiteRunner
from agent_eval.runtime.signals import Interrupted

_log = logging.getLogger(__name__)


@dataclass
class Comparison:
    suites: Sequence[SuiteRunner]
    """The sides are their `runners`."""
    sampler: Sampler
    passes: KnownPasses | None = None
    sides: tuple[str, str] = (BASE, HEAD)
    """What the two sides' trials are stored as."""
    pairs: dict[CaseKey, list[Pair]] = field(init=False, default_factory=lambda: defaultdict(list))
    """Every pair that `draw` returned, and each trial of `draw_head` beside a remembered one."""
    remembered: dict[CaseKey, Sequence[Trial]] = field(init=False, default_factory=dict)
    """Base's earlier trials. They only screen."""
    recorded: dict[CaseKey, Sequence[Trial]] = field(init=False, default_factory=dict)
    """Base's earlier trials that have a recording. Head's first trials replay one each."""
    unchanged: dict[CaseKey, list[Pair]] = field(init=False, default_factory=dict)
    """The cases in which head did the same as base on every recording."""

    def runner_of(self, suite: EffectiveSuite) -> SuiteRunner:
        return next(each for each in self.suites if each.suite is suite)

    def fresh(self, key: CaseKey) -> list[Pair]:
        """The only pairs that a finding may rest on."""
        return [pair for pair in self.pairs[key] if not pair.base.remembered]

    def of_suite(self, name: str | None) -> list[Pair]:
        return [pair for key, pairs in self.pairs.items() if key.suite == name for pair in pairs]

    def new_on_base(self, key: CaseKey) -> list[Trial]:
        """Those of this comparison, and none that is remembered."""
        return [*self.sampler.trials(key, BASE_ALONE), *self.sampler.trials(key, BASE)]

    def replay_from(self, key: CaseKey, trials: Sequence[Trial], least: int) -> None:
        """Settles whose recordings head replays: those of `trials`, unless stored ones replayed others."""
        pinned = self.sampler.cache.pinned(key)
        recorded = [trial for trial in (trials if pinned is None else pinned) if trial.recording]
        if len(recorded) >= least:
            self.recorded[key] = recorded

    def screen_against(self, key: CaseKey, trials: Sequence[Trial], least: int) -> Sequence[Trial]:
        """Settles what the case is screened against: `trials`, unless stored ones were drawn with others."""
        trials = self.sampler.cache.pin(key, trials)
        self.remembered[key] = trials if len(trials) >= least else ()
        return self.remembered[key]

    def by_slot(self) -> dict[Slot, Trial]:
        """All that another process needs in order to come to the same point."""
        return self.sampler.filled | {
            Slot(key, number, REMEMBERED): trial
            for key, trials in self.remembered.items()
            for number, trial in enumerate(trials)
        }

    def look_ahead(self, keys: Sequence[CaseKey]) -> dict[CaseKey, list[Trial]]:
        """One trial of head for each case, and one more on each recording while they all end unchanged.
        `draw_head` then starts with these, so that none is paid for twice."""
        heads: dict[CaseKey, list[Trial]] = {key: [] for key in keys}
        while slots := [Slot(key, len(heads[key]), ALONE) for key in keys]:
            self._fill(slots)
            for slot in slots:
                heads[slot.key].append(self.sampler.filled.get(slot, NOT_RUN))
            keys = [
                k for k in keys if heads[k][-1].unchanged and len(heads[k]) < len(self.recorded.get(k, ()))
            ]
        for key, own in heads.items():
            if own[-1].unchanged and len(own) == len(self.recorded.get(key, ())):
                self.unchanged[key] = list(map(Pair, self.recorded[key], own))
        return heads

    def replay_notes(self) -> Iterator[str]:
        """Why recordings did not make cases free, where no edit of a prompt explains it."""
        for suite in self.suites:
            missed = (key for key in suite.cases if key not in self.unchanged)
            on_base = {key.id: [*self.recorded.get(key, ()), *self.new_on_base(key)] for key in missed}
            yield from suite.recordings.notes(on_base)
        heads = ((slot.key.id, trial) for slot, trial in self.sampler.filled.items() if trial.summary)
        if cases := sorted({case for case, t in heads if t.replayed and not (t.went_live or t.unchanged)}):
            yield (
                f"In {names(cases, 3)}, the model saw nothing new, but head's answer, calls or grades "
                "differ from base's recording. So new trials are needed."
            )

    def draw(self, counts: Mapping[CaseKey, int]) -> dict[CaseKey, list[Pair]]:
        """So many new pairs of each case, in random order. The statistics redraw those that errored."""
        drawn = {key: list(starmap(Pair, rows)) for key, rows in self._round(counts, self.sides).items()}
        for key, pairs in drawn.items():
            self.pairs[key] += pairs
        return drawn

    def draw_head(self, counts: Mapping[CaseKey, int]) -> dict[CaseKey, list[Trial]]:
        drawn = {key: [head for (head,) in rows] for key, rows in self._round(counts, (ALONE,)).items()}
        for key, heads in drawn.items():
            self.pairs[key] += map(Pair, cycle(self.remembered.get(key, ())), heads)
        return drawn

    def draw_base(self, counts: Mapping[CaseKey, int]) -> dict[CaseKey, list[Trial]]:
        """To check memory with, so no reply may come from a recording."""
        return {key: [base for (base,) in rows] for key, rows in self._round(counts, (BASE_ALONE,)).items()}

    def _round(self, counts: Mapping[CaseKey, int], sides: Sequence[str]) -> dict[CaseKey, list[list[Trial]]]:
        rows = {
            key: [[self.sampler.next_slot(key, side) for side in sides] for _ in range(count)]
            for key, count in counts.items()
        }
        wanted = [row for own in rows.values() for row in own]
        _log.debug("Drawing %d %s of %d cases", len(wanted), "pairs" if sides[1:] else "trials", len(counts))
        random.shuffle(wanted)
        # A pair's two trials start together, so that a slow minute at the provider hits both.
        self._fill([slot for row in wanted for slot in random.sample(row, len(row))])
        trials = self.sampler.filled
        return {
            key: [[trials.get(slot, NOT_RUN) for slot in row] for row in own] for key, own in rows.items()
        }

    def _fill(self, slots: Sequence[Slot]) -> None:
        """An error before the first trial is raised, as there is then nothing to report."""
        if self.sampler.status.stopped_by:
            return
        try:
            for suite in self.suites:
                jobs = {slot: self._job(suite, slot) for slot in slots if slot.key in suite.cases}
                self.sampler.fill(suite, jobs, forecast=True)
        except KeyboardInterrupt:
            self.sampler.status.stop(Interrupted())
        except FatalError as error:
            if not self.sampler.filled:
                raise
            self.sampler.status.stop(error)

    def _job(self, suite: SuiteRunner, slot: Slot) -> Job:
        entry, on_base = suite.cases[slot.key], slot.side in (self.sides[0], BASE_ALONE)
        job = Job(entry, suite.runners[not on_base], is_recorded=slot.side in (BASE, BASE_ALONE))
        if slot.side == ALONE and slot.number < len(recorded := self.recorded.get(slot.key, ())):
            job = job._replace(replays=recorded[slot.number])
        screening = (ALONE, BASE_ALONE) if self.remembered.get(slot.key) else self.sides
        is_first = slot.side in screening and slot.number < entry.case.first_trials(suite.suite.config.trials)
        # Later trials may be bet on, so each must get a verdict of its own.
        if self.passes and (is_first or job.replays):
            return job._replace(reuse=self.passes.reuse(suite.suite, on_base=on_base))
        return job
