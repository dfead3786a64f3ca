"""One version of a repository under its own config, as `mutate`, `suggest` and `calibrate` use it."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from agent_eval.checks.judge import json_in
from agent_eval.config.suites import EffectiveCase, EffectiveSuite
from agent_eval.core import text
from agent_eval.core.errors import FatalError, TrialError
from agent_eval.core.masking import Secrets
from agent_eval.core.options import Options
from agent_eval.core.trial import Trial
from agent_eval.pipeline import plan_and_bind
from agent_eval.plan.behaviour import Change, ChangeClassifier, readers
from agent_eval.plan.plan import Plan
from agent_eval.repo.local import repository_root
from agent_eval.repo.tree import SUBMODULE, SYMLINK, Sides, Tree
from agent_eval.run.trials.suite_runner import REDRAWS, Job, SuiteRunner
from agent_eval.run.trials.trial_runner import TrialRunner
from agent_eval.runtime.session import Session, open_session

_TRIES = 2
_QUOTED_CHARACTERS = 200


@dataclass(frozen=True)
class Project:
    plan: Plan
    """Has the tree on both sides, and every case selected."""
    session: Session
    _suite_runners: dict[str | None, SuiteRunner] = field(default_factory=dict)

    @classmethod
    def on(cls, tree: Tree, config: str, session: Session) -> "Project":
        plan = plan_and_bind(Sides(tree, tree), Options(config=config, run_all=True), session)
        return cls(plan, session)

    @property
    def tree(self) -> Tree:
        return self.plan.sides.head

    @property
    def spend_note(self) -> str:
        return f"The run stops at `max_spend_usd` (${self.session.spend.cap_usd:g})."

    @cached_property
    def suite_runners(self) -> list[SuiteRunner]:
        """One for each suite."""
        return [self.suite_runner(selection.suite) for selection in self.plan.selections]

    def suite_runner(self, suite: EffectiveSuite) -> SuiteRunner:
        """Made when first asked for, so that a suite that is not used needs no key."""
        if suite.name not in self._suite_runners:
            [selection] = [each for each in self.plan.selections if each.suite is suite]
            self._suite_runners[suite.name] = SuiteRunner(self.plan, selection, self.session)
        return self._suite_runners[suite.name]

    def trial(self, suite: EffectiveSuite, runner: TrialRunner, case: EffectiveCase) -> Trial:
        """It has an error only if its redraws had one too."""
        self.session.stop_if_asked()
        [(_, trial)] = self.suite_runner(suite).run([Job(case, runner, REDRAWS)])
        return trial

    def files(self, names: Sequence[str] = ()) -> list[Change]:
        """The files that reach an agent: these, those in these folders, or with no names, all."""
        if not names:
            return self._reaching(self.tree.entries)
        return list(
            {file.path: file for name in names for file in self.files_at(from_root(name), name)}.values()
        )

    def readers(self, file: Change, tree: Tree | None = None) -> list[EffectiveSuite]:
        return readers(file, tree or self.tree)

    def files_at(self, path: str, name: str) -> list[Change]:
        """`path` starts at the repository's root, and `name` is what a message calls it."""
        real = self.tree.file(path)
        paths = [real] if real else list(filter(None, map(self.tree.file, self.tree.walk(path))))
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
        return list(
            filter(self.readers, ChangeClassifier(self.plan.sides, real).classified_by(self.plan.suites))
        )


def from_root(name: str) -> str:
    """The real place of what the user names, which is tried from the current folder first."""
    if Path(name).exists():
        return os.path.relpath(Path(name).resolve(), repository_root(Path.cwd()))
    return os.path.normpath(name)


@contextmanager
def masked_session(secrets: Secrets) -> Iterator[Session]:
    """Whatever ends the block leaves it as a FatalError without secrets."""
    try:
        with open_session(secrets) as session:
            yield session
    except Exception as error:
        raise FatalError(secrets.mask(str(FatalError.of(error)))) from None


def ask_for_list(
    suite_runner: SuiteRunner, instructions: str, data: Mapping[str, Any], key: str
) -> list[Any]:
    """The list under `key` in the judge's reply. Raises TrialError if there is none."""
    assert suite_runner.judge
    secrets = suite_runner.session.secrets
    question = json.dumps(secrets.mask_all(data), ensure_ascii=False, indent=1)
    for _ in range(_TRIES):
        reply = suite_runner.judge.connect().ask(
            instructions, question, timeout_s=suite_runner.suite.config.timeout_s
        )
        values = (value for value, _ in json_in(reply.text))
        found = (value.get(key) if isinstance(value, dict) else value for value in values)
        if lists := [value for value in found if isinstance(value, list)]:
            return secrets.mask_all(lists[-1])
    said = reply.gave_up or text.clip(secrets.mask(reply.text), _QUOTED_CHARACTERS)
    cut_short = " Raise `max_tokens` in its `params`." if reply.stop == "truncated" else ""
    raise TrialError(f"The judge gave no readable list in {_TRIES} tries.{cut_short} It said: {said}")
