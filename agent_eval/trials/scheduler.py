"""Draws pairs of trials for the statistics, with the sides interleaved in random order."""

import random
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from agent_eval.changes.tree import Sides
from agent_eval.errors import Problem
from agent_eval.graders.judge import Judge
from agent_eval.planning.selection import Selection
from agent_eval.session import Session
from agent_eval.trials.pool import Pool
from agent_eval.trials.runner import Runner
from agent_eval.trials.spend import Spend
from agent_eval.trials.trial import CaseKey, Pair, Trial

Progress = Callable[[int, int], None]

_NOT_RUN = Trial(error="The run stopped before this trial.")


class SuiteTrials:
    """One suite's agents, threads and bill."""

    def __init__(self, selection: Selection, sides: Sides, session: Session, hidden: set[str]) -> None:
        suite = selection.suite
        session = replace(session, spend=Spend(suite.config.max_spend_usd, part_of=session.spend))
        trees = (tree.changed(dict.fromkeys(hidden)) for tree in sides)
        judged = any(entry.case.needs_judge for entry in selection.cases)
        judge = Judge(suite.config.judge, sides, session) if judged and suite.config.judge else None
        self.runners = [
            Runner(suite, agent, tree, judge, session)
            for agent, tree in zip(suite.agents, trees, strict=True)
        ]
        self.cases = {CaseKey(suite.name, entry.case.id): entry for entry in selection.cases}
        self.pool = Pool(suite.config.concurrency, session)


class Scheduler:
    def __init__(self, suites: Sequence[SuiteTrials], progress: Progress) -> None:
        self.history: dict[CaseKey, list[Pair]] = defaultdict(list)
        self.stopped_by: Problem | None = None
        """Set if the run had to stop. The trials that did end still count."""
        self._suites, self._progress = suites, progress
        self._done = self._total = 0

    def draw(self, counts: Mapping[CaseKey, int]) -> dict[CaseKey, list[Pair]]:
        trials = {
            (key, index): [_NOT_RUN, _NOT_RUN] for key, count in counts.items() for index in range(count)
        }
        self._total += 2 * len(trials)
        try:
            for suite in self._suites if not self.stopped_by else ():
                self._run(suite, {slot: pair for slot, pair in trials.items() if slot[0] in suite.cases})
        except Problem as problem:
            if not self._done:
                raise
            self.stopped_by = problem
        drawn = {key: [Pair(*trials[key, index]) for index in range(count)] for key, count in counts.items()}
        for key, pairs in drawn.items():
            self.history[key] += pairs
        return drawn

    def _run(self, suite: SuiteTrials, trials: dict[tuple[CaseKey, int], list[Trial]]) -> None:
        # A pair's two trials start together, so that a slow minute at the provider hits both.
        order = [
            (slot, side)
            for slot in random.sample(list(trials), len(trials))
            for side in random.sample((0, 1), 2)
        ]
        jobs = [partial(suite.runners[side].trial, suite.cases[key]) for (key, _), side in order]
        self._progress(self._done, self._total)
        for index, trial in suite.pool.run(jobs):
            slot, side = order[index]
            trials[slot][side] = trial
            self._done += 1
            self._progress(self._done, self._total)
