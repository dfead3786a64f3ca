"""Runs one suite's trials, with its judge, on its threads and under its spend cap."""

import logging
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from agent_eval.agents.agent import AgentSettings
from agent_eval.checks.judge import Judge
from agent_eval.checks.questions import Reuse
from agent_eval.config.suites import EffectiveCase
from agent_eval.core.trial import CaseKey, Trial
from agent_eval.plan.plan import Plan
from agent_eval.plan.selection import Selection
from agent_eval.repo.tree import Tree
from agent_eval.run.trials.judging import Judging
from agent_eval.run.trials.recordings import Recordings
from agent_eval.run.trials.trial_runner import TrialRunner
from agent_eval.runtime.pool import Pool
from agent_eval.runtime.session import Session
from agent_eval.runtime.spend import Forecast, Spend

REDRAWS = 3
# After this many errors with no other result, the agent is down, and redraws would only cost time.
ERRORS_IN_A_ROW = 20

_log = logging.getLogger(__name__)


class Job(NamedTuple):
    entry: EffectiveCase
    runner: TrialRunner
    redraws: int = 0
    """Its trial has an error only if so many more had one too."""
    reuse: Reuse | None = None
    replays: Trial | None = None
    """An earlier trial, whose recording answers for as long as the requests are the same."""
    is_recorded: bool = False


class SuiteRunner:
    def __init__(self, plan: Plan, selection: Selection, session: Session) -> None:
        """Raises FatalError if no trial could run, as without a key."""
        self.suite = suite = selection.suite
        self.session = session = replace(
            session, spend=Spend(suite.config.max_spend_usd, part_of=session.spend)
        )
        entries = (*selection.cases, *skipped_in(selection))
        self.cases = {CaseKey(suite.name, entry.case.id): entry for entry in entries}
        self.recordings = Recordings(session, plan)
        self.pool = Pool(suite.config.concurrency, session)
        self._free_places = threading.Semaphore(suite.config.concurrency)
        """Holds the limit even where a job of the pool starts trials of its own."""
        self._errors_in_a_row, self._lock = 0, threading.Lock()
        self.judge = Judge(suite.config.judge, plan.sides, session) if suite.config.judge else None
        self.judging = Judging(self.judge, suite.config.timeout_s, session) if self.judge else None
        if self.judge and any(entry.case.needs_judge for entry in selection.cases):
            self.judge.connect()
        self._hidden = dict.fromkeys(path for each in plan.suites for path in each.case_files)
        """No agent sees these files."""
        self.runners = [
            self._runner(tree, agent, session) for tree, agent in zip(plan.sides, suite.agents, strict=True)
        ]

    def run(self, jobs: Sequence[Job], *, forecast: bool = False) -> Iterator[tuple[int, Trial]]:
        """Starts the jobs in order, and gives each one's index and trial as it ends.

        With `forecast`, it raises as soon as it is clear that the jobs would pass the spend cap."""
        ahead = Forecast(self.session.spend, len(jobs), self.suite.config.concurrency)
        trial_of = partial(self._within, ahead) if forecast else self._trial
        return self.pool.run([partial(trial_of, job) for job in jobs])

    def with_cases(self, cases: Sequence[EffectiveCase]) -> "SuiteRunner":
        """Other cases, on the same workspaces and under the same spend cap."""
        other = copy(self)
        other.cases = {CaseKey(self.suite.name, entry.case.id): entry for entry in cases}
        return other

    @contextmanager
    def variant(self, tree: Tree, agent: AgentSettings | None = None) -> Iterator[TrialRunner]:
        """A runner on a third tree, by default with head's agent. Its files last as long as the block."""
        with self.session.scoped() as session:
            yield self._runner(tree, agent or self.suite.config.agent, session)

    def with_base(self, tree: Tree, agent: AgentSettings) -> "SuiteRunner":
        """Head against an earlier commit, which may name other keys than base and head do."""
        for name in agent.secret_names():
            self.session.secrets.add(os.environ.get(name))
        other = copy(self)
        other.runners = [self._runner(tree, agent, self.session), self.runners[1]]
        return other

    def _runner(self, tree: Tree, agent: AgentSettings, session: Session) -> TrialRunner:
        return TrialRunner(self.suite, agent, tree.changed(self._hidden), self.judging, session)

    def _trial(self, job: Job) -> Trial:
        with self._free_places:
            run = partial(job.runner.trial, job.entry, job.reuse)
            trial = self.recordings.run(job.replays, job.is_recorded, run)
            if trial.went_live and self.judging and (mistake := self.judging.mistake_in(job.entry)):
                trial = Trial(error=self.session.secrets.mask(mistake))
        with self._lock:
            self._errors_in_a_row = 0 if trial.error is None else self._errors_in_a_row + 1
        is_hopeless = self._errors_in_a_row >= ERRORS_IN_A_ROW or self.session.stopping.is_set()
        if trial.error is None or not job.redraws or is_hopeless:
            return trial
        _log.debug("Redrawing %s after: %s", job.entry.case.id, trial.error)
        return self._trial(job._replace(redraws=job.redraws - 1, replays=None))

    def _within(self, forecast: Forecast, job: Job) -> Trial:
        forecast.require_rest_fits()
        trial = self._trial(job)
        forecast.add(trial.summary.usage.paid_usd if trial.summary else None)
        return trial


def skipped_in(selection: Selection) -> list[EffectiveCase]:
    """The suite's other cases that count towards the floor."""
    selected = {entry.case.id for entry in selection.cases}
    others = (entry for entry in selection.suite.cases if entry.case.id not in selected)
    return [entry for entry in others if entry.case.known_failing is None]
