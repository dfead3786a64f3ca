"""What one suite's trials run on: its judge, its threads and its spend cap."""

import os
import tempfile
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import replace
from pathlib import Path

from agent_eval.agents.agent import AgentSettings
from agent_eval.checks.judge import Judge
from agent_eval.config.suites import EffectiveCase, EffectiveSuite
from agent_eval.core.trial import CaseKey
from agent_eval.plan.plan import Plan
from agent_eval.plan.selection import Selection
from agent_eval.repo.tree import Sides, Tree
from agent_eval.run.trials.judging import Judging
from agent_eval.run.trials.recordings import Recordings, dates_in_the_change
from agent_eval.run.trials.trial_runner import TrialRunner
from agent_eval.runtime.folders import remove
from agent_eval.runtime.pool import Pool
from agent_eval.runtime.session import Session
from agent_eval.runtime.spend import Spend


class SuiteRunner:
    def __init__(
        self,
        suite: EffectiveSuite,
        cases: Sequence[EffectiveCase],
        sides: Sides,
        session: Session,
        hidden: Collection[str],
        skipped: Sequence[EffectiveCase] = (),
        written: Collection[str] = (),
    ) -> None:
        """No agent sees the `hidden` files. Raises FatalError if no trial could run, as without a key."""
        self.suite, self._hidden = suite, dict.fromkeys(hidden)
        self.session = replace(session, spend=Spend(suite.config.max_spend_usd, part_of=session.spend))
        self.cases = {CaseKey(suite.name, entry.case.id): entry for entry in (*cases, *skipped)}
        self.recordings = Recordings(self.session, written)
        self.pool = Pool(suite.config.concurrency, self.session)
        self.free_places = threading.Semaphore(suite.config.concurrency)
        """Holds the limit even where a job of the pool starts trials of its own."""
        self.judge = Judge(suite.config.judge, sides, self.session) if suite.config.judge else None
        self.judging = Judging(self.judge, suite.config.timeout_s, self.session) if self.judge else None
        if self.judge and any(entry.case.needs_judge for entry in cases):
            self.judge.connect()
        self.runners = [
            self._runner(tree, agent, self.session) for tree, agent in zip(sides, suite.agents, strict=True)
        ]

    def with_cases(self, cases: Sequence[EffectiveCase]) -> "SuiteRunner":
        """Other cases, on the same workspaces and under the same spend cap."""
        other = copy(self)
        other.cases = {CaseKey(self.suite.name, entry.case.id): entry for entry in cases}
        return other

    @contextmanager
    def variant(self, tree: Tree, agent: AgentSettings | None = None) -> Iterator[TrialRunner]:
        """A runner on a third tree, by default with head's agent. Its files last as long as the block."""
        scratch = Path(tempfile.mkdtemp(dir=self.session.scratch))
        cleanup = self.session.cleanup.enter_context(ExitStack())
        session = replace(self.session, scratch=scratch, cleanup=cleanup)
        yield self._runner(tree, agent or self.suite.config.agent, session)
        # After an exception trials may still be running, so the session cleans up when it has ended them.
        cleanup.close()
        remove(scratch)

    def with_base(self, tree: Tree, agent: AgentSettings) -> "SuiteRunner":
        """Head against an earlier commit, which may name other keys than base and head do."""
        for name in agent.secret_names():
            self.session.secrets.add(os.environ.get(name))
        other = copy(self)
        other.runners = [self._runner(tree, agent, self.session), self.runners[1]]
        return other

    def _runner(self, tree: Tree, agent: AgentSettings, session: Session) -> TrialRunner:
        return TrialRunner(self.suite, agent, tree.changed(self._hidden), self.judging, session)


def suite_runners(plan: Plan, selections: Sequence[Selection], session: Session) -> list[SuiteRunner]:
    hidden = {path for suite in plan.suites for path in suite.case_files}
    written = dates_in_the_change(plan) if session.store.cache else ()
    return [
        SuiteRunner(each.suite, each.cases, plan.sides, session, hidden, skipped_in(each), written)
        for each in selections
    ]


def skipped_in(selection: Selection) -> list[EffectiveCase]:
    """The suite's other cases that count towards the floor."""
    selected = {entry.case.id for entry in selection.cases}
    others = (entry for entry in selection.suite.cases if entry.case.id not in selected)
    return [entry for entry in others if entry.case.known_failing is None]
