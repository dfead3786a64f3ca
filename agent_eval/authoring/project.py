"""One version of a repository under its own config, as `mutate`, `suggest` and `calibrate` use it."""

import itertools
import os
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from agent_eval.authoring.confirmation import Requirement, Series
from agent_eval.config.suites import EffectiveCase, EffectiveSuite
from agent_eval.core.errors import FatalError
from agent_eval.core.options import Options
from agent_eval.core.text import count
from agent_eval.core.trial import Trial
from agent_eval.pipeline import plan_and_bind
from agent_eval.plan.behaviour import Change, ChangeClassifier, readers
from agent_eval.repo.local import repository_root
from agent_eval.repo.tree import SUBMODULE, SYMLINK, Sides, Tree
from agent_eval.run.trials.suite_runner import REDRAWS, Job, SuiteRunner
from agent_eval.run.trials.trial_runner import TrialRunner
from agent_eval.runtime.session import Session


class Project:
    def __init__(self, tree: Tree, config: str, session: Session, most_calls: int | None = None) -> None:
        self.tree, self.session, self._most_calls = tree, session, most_calls
        self.plan = plan_and_bind(Sides(tree, tree), Options(config=config, run_all=True), session)
        self._runners: dict[str | None, SuiteRunner] = {}
        self._numbers = itertools.count(1)

    @property
    def spend_note(self) -> str:
        return f"The run stops at `max_spend_usd` (${self.session.spend.cap_usd:g})."

    @property
    def suite_runners(self) -> list[SuiteRunner]:
        """One for each suite."""
        return [self.suite_runner(selection.suite) for selection in self.plan.selections]

    def suite_runner(self, suite: EffectiveSuite) -> SuiteRunner:
        """Made when first asked for, so that a suite that is not used needs no key."""
        if suite.name not in self._runners:
            [selection] = [each for each in self.plan.selections if each.suite is suite]
            self._runners[suite.name] = SuiteRunner(self.plan, selection, self.session)
        return self._runners[suite.name]

    def series(
        self, requirement: Requirement, suite: EffectiveSuite, runner: TrialRunner, case: EffectiveCase
    ) -> Series:
        return Series(requirement, partial(self._trial, suite, Job(case, runner, REDRAWS)))

    def _trial(self, suite: EffectiveSuite, job: Job) -> Trial:
        """It has an error only if its redraws had one too."""
        number = max(next(self._numbers), len(self.session.agent_calls) + 1)
        if self._most_calls and number > self._most_calls:
            raise FatalError(f"All {count(self._most_calls, 'agent call')} of `--max-calls` were used.")
        self.session.stop_if_asked()
        [(_, trial)] = self.suite_runner(suite).run([job])
        return trial

    def files(self, names: Sequence[str] = ()) -> list[Change]:
        """The files that reach an agent: these, those in these folders, or with no names, all."""
        if not names:
            return self._reaching(self.tree.entries)
        files = (file for name in names for file in self.files_at(from_root(name), name))
        return list({file.path: file for file in files}.values())

    def files_at(self, path: str, name: str) -> list[Change]:
        """`path` starts at the repository's root, and `name` is what a message calls it."""
        paths = list(filter(None, map(self.tree.file, self.tree.at_or_below(path))))
        if not paths:
            fix = "Check the spelling, and that git does not ignore it."
            raise FatalError("The repository has no such file.", fix=fix, path=name)
        if found := self._reaching(paths):
            return found
        fix = "Name a prompt or a skill that is under `paths`, and that the agent is given."
        raise FatalError("This reaches no suite's agent, so no case could test it.", fix=fix, path=name)

    def _reaching(self, paths: Iterable[str]) -> list[Change]:
        # What a link leads to is classified under its own path.
        real = [path for path in paths if self.tree.entries[path].mode not in (SYMLINK, SUBMODULE)]
        files = ChangeClassifier(self.plan.sides, real).classified_by(self.plan.suites)
        return [file for file in files if readers(file, self.tree)]


def from_root(name: str) -> str:
    """The real place of what the user names, which is tried from the current folder first."""
    if Path(name).exists():
        return os.path.relpath(Path(name).resolve(), repository_root(Path.cwd()))
    return os.path.normpath(name)
