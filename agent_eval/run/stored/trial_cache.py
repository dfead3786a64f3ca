"""Keeps finished trials, so that running the same comparison again costs nothing."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import count, takewhile

from agent_eval.core.keys import key_of
from agent_eval.core.trial import CaseKey, Trial
from agent_eval.run.stored.identity import TrialKeys, files_key
from agent_eval.run.stored.slots import BASE, HEAD, REMEMBERED, Slot, StoredTrial
from agent_eval.run.trials.suite_runner import SuiteRunner
from agent_eval.runtime.store import Store


class TrialCache:
    """One entry for each case and pair of sides. Its trials count as fresh, so they serve no other head.
    What base's trials may do for other heads is in `run/memory`."""

    def __init__(
        self, store: Store, suites: Sequence[SuiteRunner], shards: Mapping[Slot, Trial] | None = None
    ) -> None:
        """The store is read now, before any code of the pull request's agent runs."""
        self._table = store.table("trials", StoredTrial)
        self._keys = {case: key for suite in suites for case, key in _keys(suite)} if store.cache else {}
        self._trials = dict(shards or {})
        for key in self._keys.values():
            for _, each in self._table.read(key):
                is_whole = each.trial.summary or each.trial.error is not None
                # A merge screens against what its shards remembered.
                if is_whole and not (shards and each.slot.side == REMEMBERED):
                    # Of two runs at once the first one counts, so that neither can replace a failure.
                    self._trials.setdefault(each.slot, replace(each.trial, reused=True))

    def get(self, slot: Slot) -> Trial | None:
        return self._trials.get(slot)

    def put(self, slot: Slot, trial: Trial) -> None:
        if key := self._keys.get(slot.key):
            self._table.append(key, StoredTrial(slot=slot, trial=trial))

    def pin(self, key: CaseKey, remembered: Sequence[Trial]) -> Sequence[Trial]:
        """What the first run of this comparison remembered of the case, so that each takes the same path."""
        if (pinned := self.pinned(key)) is not None:
            return pinned
        for number, trial in enumerate(remembered):
            self.put(Slot(key, number, REMEMBERED), trial)
        return remembered

    def pinned(self, key: CaseKey) -> list[Trial] | None:
        """None if no run of this comparison has come to the case."""
        if not any(Slot(key, 0, side) in self._trials for side in (REMEMBERED, BASE, HEAD)):
            return None
        held = takewhile(bool, (self.get(Slot(key, number, REMEMBERED)) for number in count()))
        return [replace(trial, reused=False) for trial in held if trial]


def _keys(suite: SuiteRunner) -> Iterator[tuple[CaseKey, str]]:
    keys = TrialKeys(suite.suite)

    @cache
    def sides(whole_tree: bool) -> list[str]:
        files = (files_key(runner.tree, runner.within_reach(whole_tree)) for runner in suite.runners)
        return [keys.side(side, each) for side, each in enumerate(files)]

    for case, entry in suite.cases.items():
        whole_tree = any(check.needs_workspace or check.needs_judge for check in entry.case.all_checks)
        yield case, key_of(sides(whole_tree), keys.case(entry))
