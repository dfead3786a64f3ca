"""Base's last trials of each case, which serve any head."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from agent_eval.config.suites import EffectiveSuite
from agent_eval.core.keys import key_of
from agent_eval.core.trial import Trial
from agent_eval.repo.tree import Tree
from agent_eval.run.stored.identity import TrialKeys, version_of
from agent_eval.runtime.store import Store

MOST_TRIALS = 10


class BaseTrials:
    """For one suite and one tree as its base."""

    def __init__(self, store: Store, suite: EffectiveSuite, tree: Tree) -> None:
        self._suite, self._tree, self._keys = suite, tree, TrialKeys(suite)
        self._table = store.table("base-trials", Trial)
        self._cases = {each.case.id: each for each in suite.cases if not each.added_checks}
        self._known: dict[str, list[tuple[float, Trial]]] = {}

    @cached_property
    def version(self) -> str:
        return version_of(self._suite, self._tree, 0)

    @cached_property
    def case_keys(self) -> dict[str, str]:
        """By id, for the cases that can be remembered."""
        return {name: self._keys.case(entry) for name, entry in self._cases.items()}

    def trials(self, case: str) -> list[Trial]:
        return [trial for _, trial in self._read(case)]

    def add(self, case: str, trials: Sequence[Trial]) -> None:
        completed = (replace(trial, remembered=True, reused=False) for trial in trials if trial.error is None)
        if new := [(time.time(), trial) for trial in completed]:
            self._write(case, [*self._read(case), *new])

    def forget(self, case: str) -> None:
        self._write(case, [])

    def take_over(self, case: str, earlier: "BaseTrials") -> None:
        """For a case that the change between the two trees cannot reach."""
        is_same = earlier.case_keys.get(case) == self.case_keys[case]
        if is_same and not self._read(case) and (stored := earlier._read(case)):
            self._write(case, stored)

    @cached_property
    def _side(self) -> str:
        return self._keys.side(0, self.version)

    def _read(self, case: str) -> list[tuple[float, Trial]]:
        if case in self._cases and case not in self._known:
            self._known[case] = [
                (ran_at, replace(trial, remembered=True))
                for ran_at, trial in self._table.read(key_of(self._side, self.case_keys[case]))
                if trial.summary and trial.error is None
            ]
        return self._known.get(case, [])

    def _write(self, case: str, trials: list[tuple[float, Trial]]) -> None:
        most = max(MOST_TRIALS, self._cases[case].case.first_trials(self._suite.config.trials))
        self._known[case] = trials[-most:]
        self._table.replace(key_of(self._side, self.case_keys[case]), self._known[case])
