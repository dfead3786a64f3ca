"""A suite's remembered trials and its history in the store."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from pydantic import ValidationError

from agent_eval.config.cases import Case
from agent_eval.config.suites import EffectiveSuite
from agent_eval.core.keys import key_of
from agent_eval.core.trial import Trial
from agent_eval.plan.behaviour import ChangeClassifier
from agent_eval.repo.tree import Sides, Tree
from agent_eval.run.memory.history import History
from agent_eval.run.stored.identity import NO_EFFECT_ON_A_TRIAL, TrialKeys, files_key
from agent_eval.runtime.store import Store

MOST_TRIALS = 10

# Users' histories hold the next two keys, so these must outlast changes to the models. They leave out
# defaults, so that a new field changes neither. tests/run/test_released_history.py holds the rest.


def version_of(suite: EffectiveSuite, tree: Tree, side: int) -> str:
    """What the agent is on one side: all of its behaviour files, and its settings."""
    agent = suite.agents[side]
    own = replace(suite, base_agent=agent)
    files = ChangeClassifier(Sides(tree, tree), tree.entries).classified_by([own])
    rules = {*suite.rule_files, *suite.case_files}
    paths = (file.path for file in files if file.matches and file.path not in rules)
    return key_of(files_key(tree, paths), (type(agent).__name__, agent.model_dump(exclude_defaults=True)))


def name_of(case: Case) -> str:
    """What the history calls a case. Its graders are no part of that, or a pull request could end the
    history by adding a check or a guard. An old commit is always graded anew."""
    return key_of(case.model_dump(exclude={*NO_EFFECT_ON_A_TRIAL, "checks"}, exclude_defaults=True))


class StoredResults:
    """For one suite and one tree as its base."""

    def __init__(self, store: Store, config_path: str, suite: EffectiveSuite, tree: Tree) -> None:
        self._suite, self._tree, self._keys = suite, tree, TrialKeys(suite)
        self._trials = store.table("base-trials", Trial)
        self._histories = store.table("history", History, lasting=True)
        self._history_key = key_of(ascii(config_path), suite.name)
        self._cases = {each.case.id: each for each in suite.cases if not each.added_checks}
        self._known: dict[str, list[tuple[float, Trial]]] = {}
        self.history = self._histories.get(self._history_key) or _from_the_top(store, self._history_key)

    @cached_property
    def version(self) -> str:
        return version_of(self._suite, self._tree, 0)

    @cached_property
    def case_keys(self) -> dict[str, str]:
        """By id, for the cases that can be remembered."""
        return {name: self._keys.case(entry) for name, entry in self._cases.items()}

    @cached_property
    def names(self) -> dict[str, str]:
        """By id."""
        return {each.case.id: name_of(each.case) for each in self._suite.cases}

    def trials(self, case: str) -> list[Trial]:
        return [trial for _, trial in self._read(case)]

    def add(self, case: str, trials: Sequence[Trial]) -> None:
        marked = [(time.time(), replace(trial, remembered=True, reused=False)) for trial in trials]
        self._write(case, [*self._read(case), *marked])

    def forget(self, case: str) -> None:
        self._write(case, [])

    def take_over(self, case: str, earlier: "StoredResults") -> None:
        """For a case that the change between the two trees cannot reach."""
        is_same = earlier.case_keys.get(case) == self.case_keys[case]
        if is_same and not self._read(case) and (stored := earlier._read(case)):
            self._write(case, stored)

    def save_history(self) -> None:
        self._histories.put(self._history_key, self.history)

    @cached_property
    def _side(self) -> str:
        return self._keys.side(0, self.version)

    def _read(self, case: str) -> list[tuple[float, Trial]]:
        if case in self._cases and case not in self._known:
            self._known[case] = [
                (ran_at, replace(trial, remembered=True))
                for ran_at, trial in self._trials.read(key_of(self._side, self.case_keys[case]))
                if trial.summary and trial.error is None
            ]
        return self._known.get(case, [])

    def _write(self, case: str, trials: list[tuple[float, Trial]]) -> None:
        most = max(MOST_TRIALS, self._cases[case].case.first_trials(self._suite.config.trials))
        self._known[case] = trials[-most:]
        self._trials.replace(key_of(self._side, self.case_keys[case]), self._known[case])


def _from_the_top(store: Store, key: str) -> History:
    """The first release kept the history at the top of the cache folder."""
    with suppress(OSError, ValidationError):
        if store.cache:
            return History.model_validate_json((store.cache / f"{key}.history.json").read_bytes())
    return History(format=1)
