"""Runs every trial: the gate's pairs, and single trials for blame, `mutate` and `suggest`."""

import logging
import random
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import cycle, starmap

from agent_eval.checks.questions import Reuse
from agent_eval.config.suites import EffectiveCase
from agent_eval.core.errors import FatalError
from agent_eval.core.options import Progress
from agent_eval.core.trial import NOT_RUN, CaseKey, Pair, Trial
from agent_eval.run.stored.cache import Cache
from agent_eval.run.stored.known_passes import KnownPasses
from agent_eval.run.stored.store import ALONE, Slot, Store
from agent_eval.run.trials.suite_runner import SuiteRunner
from agent_eval.run.trials.trial_runner import TrialRunner
from agent_eval.runtime.signals import Interrupted
from agent_eval.runtime.spend import Forecast

REDRAWS = 3
# After this many errors with no other result, the agent is down, and redraws would only cost time.
ERRORS_IN_A_ROW = 20

_log = logging.getLogger(__name__)


class Scheduler:
    def __init__(
        self,
        suites: Sequence[SuiteRunner] = (),
        progress: Progress | None = None,
        stores: Sequence[Store] = (),
        passes: KnownPasses | None = None,
    ) -> None:
        """`suites` are those that `draw` serves. A trial that one of the `stores` holds is not run again."""
        self.suites, self._stores, self._passes = suites, stores, passes
        self.history: dict[CaseKey, list[Pair]] = defaultdict(list)
        """Every pair that `draw` returned, and each trial of `draw_head` beside a remembered one."""
        self.remembered: dict[CaseKey, Sequence[Trial]] = {}
        self.ran: list[tuple[CaseKey, Trial]] = []
        """The trials that this process paid for."""
        self._others: dict[int | str, TrialRunner] = {}
        self.stopped_by: FatalError | None = None
        """Set if `draw` had to stop. The trials that did end still count."""
        self.reused = 0
        self._progress = progress
        self._lock = threading.Lock()
        self._numbers: Counter[tuple[CaseKey, int | str]] = Counter()
        self._done = self._total = self._errors_in_a_row = 0
        if progress:
            for suite in suites:
                suite.session.rate_limiters.on_wait = lambda reason: progress(self._done, self._total, reason)

    @property
    def notes(self) -> list[str]:
        return [store.failure for store in self._stores if isinstance(store, Cache) and store.failure]

    def cache_errors(self, completed: Collection[CaseKey]) -> None:
        """Once it is known which cases were completed in spite of them."""
        for store in self._stores if not self.stopped_by else ():
            if isinstance(store, Cache):
                store.keep_errors(completed)

    def remember(self, key: CaseKey, trials: Sequence[Trial], least: int) -> Sequence[Trial]:
        """Settles what the case is screened against: `trials`, unless a store's were drawn with others."""
        for store in self._stores:
            trials = store.pin(key, trials)
            if not isinstance(store, Cache):
                break
        self.remembered[key] = trials if len(trials) >= least else ()
        return self.remembered[key]

    def fresh(self, key: CaseKey) -> list[Pair]:
        return [pair for pair in self.history[key] if not pair.base.remembered]

    def draw(self, counts: Mapping[CaseKey, int]) -> dict[CaseKey, list[Pair]]:
        """So many new pairs of each case, in random order. The statistics redraw those that errored."""
        drawn = {key: list(starmap(Pair, rows)) for key, rows in self._draw(counts, (0, 1)).items()}
        for key, pairs in drawn.items():
            self.history[key] += pairs
        return drawn

    def draw_head(self, counts: Mapping[CaseKey, int]) -> dict[CaseKey, list[Trial]]:
        drawn = {key: [head for (head,) in rows] for key, rows in self._draw(counts, (ALONE,)).items()}
        for key, heads in drawn.items():
            self.history[key] += map(Pair, cycle(self.remembered.get(key, ())), heads)
        return drawn

    def draw_against(
        self, runner: TrialRunner, name: str, kept: dict[CaseKey, list[Pair]], counts: Mapping[CaseKey, int]
    ) -> dict[CaseKey, list[Pair]]:
        """As `draw`, with `runner` in the place of base. The pairs join `kept`, and not the history."""
        self._others[name] = runner
        rows = self._draw(counts, (name, f"head against {name}"))
        drawn = {key: list(starmap(Pair, own)) for key, own in rows.items()}
        for key, pairs in drawn.items():
            kept.setdefault(key, []).extend(pairs)
        return drawn

    def _draw(
        self, counts: Mapping[CaseKey, int], sides: Sequence[int | str]
    ) -> dict[CaseKey, list[list[Trial]]]:
        rows = {
            key: [[self._next_slot(key, side) for side in sides] for _ in range(count)]
            for key, count in counts.items()
        }
        wanted = [row for own in rows.values() for row in own]
        _log.debug("Drawing %d %s of %d cases", len(wanted), "pairs" if sides[1:] else "trials", len(counts))
        random.shuffle(wanted)
        # A pair's two trials start together, so that a slow minute at the provider hits both.
        trials = self._until_stopped([slot for row in wanted for slot in random.sample(row, len(row))])
        return {
            key: [[trials.get(slot, NOT_RUN) for slot in row] for row in own] for key, own in rows.items()
        }

    def run(
        self,
        suite: SuiteRunner,
        runner: TrialRunner,
        cases: Sequence[EffectiveCase],
        *,
        redraws: int = REDRAWS,
        stored_as: str = "",
    ) -> Iterator[tuple[EffectiveCase, Trial]]:
        """One trial for each of `cases`, as it ends. It has an error only if its redraws had one too.

        `stored_as` is a digest of the runner's files and agent. Only with it are the stores used."""
        slots = {self._next_slot(CaseKey(suite.suite.name, each.case.id), stored_as): each for each in cases}
        jobs = {slot: partial(self._trial, suite, runner, each, redraws) for slot, each in slots.items()}
        for slot, trial in self._fill(suite, jobs, self._stores if stored_as else ()):
            yield slots[slot], trial

    def _until_stopped(self, slots: Sequence[Slot]) -> dict[Slot, Trial]:
        trials: dict[Slot, Trial] = {}
        try:
            for suite in self.suites if not self.stopped_by else ():
                jobs = {slot: self._job(suite, slot) for slot in slots if slot.key in suite.cases}
                for slot, trial in self._fill(suite, jobs, self._stores, foresee=True):
                    trials[slot] = trial
        except KeyboardInterrupt:
            self.stopped_by = Interrupted()
            for suite in self.suites:
                suite.session.stopping.set()
        except FatalError as error:
            if not self._done:
                raise
            self.stopped_by = error
            for suite in self.suites:
                suite.session.stopping.set()
        return trials

    def _job(self, suite: SuiteRunner, slot: Slot) -> Callable[[], Trial]:
        entry, reuse = suite.cases[slot.key], None
        # Later trials may be bet on, so each must get a verdict of its own.
        screening = (ALONE,) if self.remembered.get(slot.key) else (0, 1)
        if (
            self._passes
            and slot.side in screening
            and slot.number < entry.case.first_trials(suite.suite.config.trials)
        ):
            reuse = self._passes.reuse(suite.suite, on_base=slot.side == 0)
        runner = self._others.get(slot.side) or suite.runners[slot.side != 0]
        return partial(self._trial, suite, runner, entry, 0, reuse)

    def _fill(
        self,
        suite: SuiteRunner,
        jobs: Mapping[Slot, Callable[[], Trial]],
        stores: Sequence[Store],
        *,
        foresee: bool = False,
    ) -> Iterator[tuple[Slot, Trial]]:
        held = {slot: trial for slot in jobs for store in reversed(stores) if (trial := store.get(slot))}
        self.reused += sum(trial.reused for trial in held.values())
        self._count(done=len(held), total=len(jobs))
        yield from held.items()
        missing = [slot for slot in jobs if slot not in held]
        to_run = [jobs[slot] for slot in missing]
        if foresee:
            forecast = Forecast(suite.session.spend, len(missing), suite.suite.config.concurrency)
            to_run = [partial(_within_forecast, forecast, job) for job in to_run]
        for index, trial in suite.pool.run(to_run):
            _log.debug("%s: %s", missing[index], trial.error or ("passed" if trial.passed else "failed"))
            for store in stores:
                store.put(missing[index], trial)
            self._count(done=1)
            self.ran.append((missing[index].key, trial))
            yield missing[index], trial

    def _trial(
        self,
        suite: SuiteRunner,
        runner: TrialRunner,
        case: EffectiveCase,
        redraws: int,
        reuse: Reuse | None = None,
    ) -> Trial:
        while True:
            with suite.free_places:
                trial = runner.trial(case, reuse)
            with self._lock:
                self._errors_in_a_row = 0 if trial.error is None else self._errors_in_a_row + 1
            is_hopeless = self._errors_in_a_row >= ERRORS_IN_A_ROW or suite.session.stopping.is_set()
            if trial.error is None or not redraws or is_hopeless:
                return trial
            _log.debug("Redrawing %s after: %s", case.case.id, trial.error)
            redraws -= 1

    def _next_slot(self, key: CaseKey, side: int | str) -> Slot:
        with self._lock:
            self._numbers[key, side] += 1
            return Slot(key, self._numbers[key, side] - 1, side)

    def _count(self, *, done: int = 0, total: int = 0) -> None:
        with self._lock:
            self._done += done
            self._total += total
            if self._progress:
                self._progress(self._done, self._total)


def _within_forecast(forecast: Forecast, job: Callable[[], Trial]) -> Trial:
    forecast.require_rest_fits()
    trial = job()
    forecast.add(trial.summary.usage.paid_usd if trial.summary else None)
    return trial
