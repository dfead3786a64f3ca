"""Where a suite's remembered trials and history lie in the cache folder, and what they are keyed on."""

import hashlib
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from agent_eval.config.cases import Case
from agent_eval.config.policies import meaning
from agent_eval.config.suites import EffectiveSuite
from agent_eval.core.trial import Trial
from agent_eval.plan.behaviour import ChangeClassifier
from agent_eval.repo.tree import Sides, Tree
from agent_eval.run.memory.history import History
from agent_eval.run.stored.cache import NO_EFFECT_ON_A_TRIAL, remove_expired
from agent_eval.run.stored.store import digest, files_digest

LIFETIME_S = 30 * 86_400
MOST_TRIALS = 10

_TRIALS, _HISTORY = ".base.json", ".history.json"


class _Stored(BaseModel):
    format: Literal[1]
    trials: list[tuple[float, Trial]]
    """Each with the time when it ran, oldest first."""


def version_of(suite: EffectiveSuite, tree: Tree, side: int) -> str:
    """A digest of what the agent is on one side: all of its behaviour files, and its settings."""
    own = replace(suite, base_agent=suite.agents[side])
    files = ChangeClassifier(Sides(tree, tree), tree.entries).classified_by([own])
    rules = {*suite.rule_files, *suite.case_files}
    paths = (file.path for file in files if file.matches and file.path not in rules)
    return _lasting_digest(files_digest(tree, paths), _written(own.base_agent))


def _written(settings: BaseModel | None) -> object:
    """Without defaults, so that a release which adds a key keeps the history."""
    return settings and (type(settings).__name__, settings.model_dump(exclude_defaults=True))


def _lasting_digest(*parts: object) -> str:
    return hashlib.sha256(meaning(parts).encode()).hexdigest()[:24]


class MemoryFiles:
    """For one suite and one tree as its base. A file that cannot be read counts as empty."""

    def __init__(self, folder: Path, config_path: str, suite: EffectiveSuite, tree: Tree) -> None:
        self._folder, self.suite, self.tree = folder, suite, tree
        self._history_file = folder / f"{_lasting_digest(ascii(config_path), suite.name)}{_HISTORY}"
        self._cases = {each.case.id: each.case for each in suite.cases if not each.added_checks}
        self._stored: dict[str, list[tuple[float, Trial]]] = {}
        self.history = History(format=1)
        with suppress(OSError, ValidationError):
            self.history = History.model_validate_json(self._history_file.read_bytes())

    @cached_property
    def version(self) -> str:
        return version_of(self.suite, self.tree, 0)

    @cached_property
    def digests(self) -> dict[str, str]:
        """By id, of each whole case and of what grades it."""
        suite = self.suite
        scripts = {ascii(path): entry and entry[:2] for path, entry in suite.scripts.items()}

        def of(case: Case) -> str:
            asked = case.model_dump(exclude=NO_EFFECT_ON_A_TRIAL, exclude_defaults=True)
            judge = _written(suite.config.judge) if case.needs_judge else None
            return _lasting_digest(asked, [check.name() for check in case.all_checks], judge, graders)

        graders = _lasting_digest(scripts)
        return {name: of(case) for name, case in self._cases.items()}

    @cached_property
    def names(self) -> dict[str, str]:
        """By id, what the history calls each case. Its graders are no part of that, or a pull request could
        end the history by adding a check or a guard. An old commit is always graded anew."""
        left_out = {*NO_EFFECT_ON_A_TRIAL, "checks"}
        return {
            each.case.id: _lasting_digest(each.case.model_dump(exclude=left_out, exclude_defaults=True))
            for each in self.suite.cases
        }

    def trials(self, case: str) -> list[Trial]:
        return [trial for _, trial in self._read(case)]

    def add(self, case: str, trials: Sequence[Trial]) -> None:
        marked = [(time.time(), replace(trial, remembered=True, reused=False)) for trial in trials]
        self._write(case, [*self._read(case), *marked])

    def take_over(self, case: str, earlier: "MemoryFiles") -> None:
        """For a case that the change between the two trees cannot reach."""
        is_same = case in earlier.digests and earlier.digests[case] == self.digests.get(case)
        if is_same and not self._read(case) and (stored := earlier._read(case)):
            self._write(case, stored)

    def save_history(self) -> None:
        self._replace(self._history_file, self.history.model_dump_json())
        remove_expired(self._folder, _TRIALS, LIFETIME_S)

    @cached_property
    def _launch(self) -> str:
        agent = self.suite.base_agent
        passed_on = {name: os.environ.get(name) for name in getattr(agent, "env", ())}
        return digest(self.suite.name, self.version, agent, passed_on, self.suite.config.timeout_s)

    def _file(self, case: str) -> Path:
        return self._folder / f"{_lasting_digest(self._launch, self.digests[case])}{_TRIALS}"

    def _read(self, case: str) -> list[tuple[float, Trial]]:
        if case in self.digests and case not in self._stored:
            self._stored[case] = []
            with suppress(OSError, ValidationError):
                self._stored[case] = [
                    (ran_at, replace(trial, remembered=True))
                    for ran_at, trial in _Stored.model_validate_json(self._file(case).read_bytes()).trials
                    if trial.summary and trial.error is None and 0 <= time.time() - ran_at <= LIFETIME_S
                ]
        return self._stored.get(case, [])

    def _write(self, case: str, trials: list[tuple[float, Trial]]) -> None:
        most = max(MOST_TRIALS, self._cases[case].first_trials(self.suite.config.trials))
        self._stored[case] = trials[-most:]
        self._replace(self._file(case), _Stored(format=1, trials=self._stored[case]).model_dump_json())

    def _replace(self, file: Path, text: str) -> None:
        """Whole or not at all, also when two runs share the folder."""
        partial = file.with_suffix(f".{os.getpid()}.part")
        partial.write_text(text, encoding="utf-8")
        partial.replace(file)
