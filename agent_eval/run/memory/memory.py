"""What a run takes from earlier results on base and on the default branch, and what it leaves for later."""

import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

from agent_eval.config.loading import RulesLoader
from agent_eval.core import text
from agent_eval.core.errors import FatalError
from agent_eval.core.finding import Finding
from agent_eval.core.keys import key_of
from agent_eval.core.options import Options
from agent_eval.core.results import CaseResult, Measurement, SuiteHistory
from agent_eval.core.trial import CaseKey, Trial
from agent_eval.plan.selection import Selection
from agent_eval.repo import local
from agent_eval.repo.tree import Sides, Tree
from agent_eval.run.coverage.spot_checks import with_known_cases
from agent_eval.run.memory import history
from agent_eval.run.memory.history import WHOLE_SUITE, Edit, History, Point, Result
from agent_eval.run.sampling.comparison import Comparison
from agent_eval.run.stored.base_trials import BaseTrials
from agent_eval.run.stored.identity import name_of, version_of
from agent_eval.run.trials.judging import judge_calls
from agent_eval.runtime.store import Store
from agent_eval.stats.design import Draw, Level
from agent_eval.stats.measures import SCORE

LOWERS_THE_LEVEL = ("case-worse", "score-drop", "slow-decline")
"""The kinds of finding that set a new level once they are accepted and merged."""


class SuiteMemory:
    def __init__(self, selection: Selection, sides: Sides, options: Options, store: Store) -> None:
        self._selection, self._sides, self._options = selection, sides, options
        self.suite, self.store = selection.suite, store
        self.stored = BaseTrials(store, self.suite, sides.base)
        self._table = store.table("history", History, lasting=True)
        self._key = key = key_of(ascii(options.config), self.suite.name)
        self.history = self._table.get(key) or history.of_first_release(store, key) or History(format=1)
        self.had_history = bool(self.history.points)
        self._rechecked: tuple[Point, Comparison] | None = None
        if self.history.edits and self.is_on_default_branch(sides.base.commit):
            self.history.note_merges(sides.base, self._time, self.stored.version)

    @cached_property
    def selection(self) -> Selection:
        """With the spot checks settled, as far as base's trials can."""
        return with_known_cases(self._selection, self._sides, self.stored.trials)

    @cached_property
    def names(self) -> dict[str, str]:
        """What the history calls each case, by its id."""
        return {each.case.id: name_of(each.case) for each in self.suite.cases}

    def recall(self, selection: Selection) -> dict[CaseKey, list[Trial]]:
        """Base's trials, for each selected case that has enough of them to be screened on head alone."""
        suite, head = self.suite, self._sides.head
        # A demanded gain is judged on the first round, and a deleted file can only be read on base.
        deleted = any(change.path not in head.entries for change in selection.changes)
        if suite.config.gates.min_score_gain is not None or deleted:
            return {}
        return {
            CaseKey(suite.name, each.case.id): trials
            for each in selection.cases
            if not each.added
            and len(trials := self.stored.trials(each.case.id)) >= each.case.first_trials(suite.config.trials)
        }

    def levels(self, comparison: Comparison) -> list[Level]:
        version = self.stored.version
        keys = {name: CaseKey(self.suite.name, case) for case, name in self.names.items()}
        return [
            Level(point.commit, known, partial(self._open, point, comparison))
            for point, scores in history.levels(self._points(), self.history.accepted.get(version, ()))
            if point.version != version and point.commit != self._sides.base.commit
            if (known := {keys[case]: score for case, score in scores.items() if case in keys})
        ]

    def keep(self, comparison: Comparison, decided: Measurement) -> None:
        """Only base's trials are kept, and they become history only if base is on the default branch."""
        cases = comparison.runner_of(self.suite).cases
        ran = [key for key in cases if key in comparison.pairs and key.id in self.stored.case_keys]
        for key in ran:
            if fresh := [trial for trial in comparison.new_on_base(key) if not trial.reused]:
                if key in decided.stale:
                    self.stored.forget(key.id)
                self.stored.add(key.id, fresh)
        self.note_judge_price(comparison)
        # What a pull request adds or edits is no record of the default branch.
        self.save_history([key.id for key in ran if not cases[key].added], decided.findings)

    def save_history(self, cases: Iterable[str], findings: Sequence[Finding] = ()) -> None:
        """With base's results in these cases, and those of an earlier commit that ran again."""
        if self._rechecked and not any(f.kind == "slow-decline" for f in self._own(findings)):
            point, pairs = self._rechecked[0], self._rechecked[1].pairs
            new = {key: SCORE.values(p.base for p in own if not p.base.reused) for key, own in pairs.items()}
            if scores := {self.names[key.id]: own for key, own in new.items() if own}:
                self.history.recheck(point, scores)
        if self.is_on_default_branch(commit := self._sides.base.commit):
            known = {self.names[case]: trials for case in cases if (trials := self.stored.trials(case))}
            self.history.add(commit, self._time, self.stored.version, known)
        self._table.put(self._key, self.history)

    def note_judge_price(self, comparison: Comparison) -> None:
        """A trial does not hold what its grading cost, so it is taken from the rest of the spend."""
        runner = comparison.runner_of(self.suite)
        calls, agent_usd = 0, 0.0
        for slot, trial in comparison.sampler.paid.items():
            if trial.summary and slot.key in runner.cases:
                calls += judge_calls(runner.cases[slot.key])
                agent_usd += trial.summary.usage.paid_usd or 0
        if calls and (total := runner.session.spend.total_usd) is not None:
            self.history.usd_per_judge_call = max(0, total - agent_usd) / calls

    def keep_acceptances(self, findings: Sequence[Finding]) -> None:
        """If head is merged, an accepted regression sets the new level: of its case, or of the suite."""
        accepted = {
            self.names.get(each.case, "") if each.case else WHOLE_SUITE
            for each in self._own(findings)
            if each.kind in LOWERS_THE_LEVEL and each.accepted
        }
        if accepted:
            paths = {*(change.path for change in self._selection.changes), *self.suite.rule_files}
            edit = Edit.of(self._sides, paths, self._time)
            self.history.accept(version_of(self.suite, self._sides.head, 1), accepted, edit)
            self._table.put(self._key, self.history)

    def with_last_pass(self, case: CaseResult) -> CaseResult:
        if case.suite != self.suite.name or case.status != "failing" or case.known_failing:
            return case
        commit = self.history.last_passed.get(self.names.get(case.id, ""))
        return case.model_copy(update={"last_passed": commit})

    def chart(self, cases: Sequence[CaseResult]) -> Iterator[SuiteHistory]:
        names = self.names
        weights = {names[e.case.id]: e.case.weight for e in self.suite.cases}
        on_head = {
            names[case.id]: Result(score=case.head.score, cost_usd=case.head.cost_usd)
            for case in cases
            if case.suite == self.suite.name and case.id in names and case.head.score is not None
        }
        head = Point(commit=self._sides.head.commit, time=int(time.time()), version="", cases=on_head)
        if points := list(history.chart(self._points(), weights)):
            *_, last = history.chart([*self._points(), head], weights)
            yield SuiteHistory(suite=self.suite.name, points=points, head=last if on_head else None)

    def is_on_default_branch(self, commit: str) -> bool:
        with suppress(FatalError):
            if self._options.on_default_branch:
                return self._options.on_default_branch(commit)
            return local.on_default_branch(self._sides.base.git, commit)
        return False

    @cached_property
    def _time(self) -> int:
        header = self._sides.base.git.text("cat-file", "commit", self._sides.base.commit)
        return int(next(line for line in header.split("\n") if line.startswith("committer ")).split()[-2])

    def _points(self) -> list[Point]:
        return self.history.up_to(self._sides.base.commit, self._time)

    def _own(self, findings: Sequence[Finding]) -> list[Finding]:
        return [finding for finding in findings if finding.suite == self.suite.name]

    def _open(self, point: Point, comparison: Comparison) -> Draw | None:
        """The commit's own files and agent, with today's cases. Nothing but an ancestor of base is run."""
        base = self._sides.base
        try:
            if not (point.commit.isalnum() and self.is_on_default_branch(point.commit)):
                return None
            if base.git.text("merge-base", point.commit, base.commit) != point.commit:
                return None
            tree = Tree.at(base.git, point.commit)
            rules = RulesLoader(self._options.config).load(tree)
            if not rules or self.suite.name not in rules.suites:
                return None
            runner = comparison.runner_of(self.suite).with_base(
                tree, rules.suites[self.suite.name].config.agent
            )
        except FatalError:
            return None
        earlier = Comparison(
            [runner], comparison.sampler, sides=(point.commit, f"head against {point.commit}")
        )
        self._rechecked = point, earlier
        return earlier.draw


Memories = Mapping[str | None, SuiteMemory]


def memories(selections: Collection[Selection], sides: Sides, options: Options, store: Store) -> Memories:
    """By suite. One that base does not have has nothing to remember."""
    wanted = (each for each in selections if store.cache and not each.suite.added)
    return {each.suite.name: SuiteMemory(each, sides, options, store) for each in wanted}


def widened(selections: Sequence[Selection], known: Memories) -> list[Selection]:
    """With the skipped cases that memory shows the change to reach."""
    return [known[each.suite.name].selection if each.suite.name in known else each for each in selections]


def with_history(measurement: Measurement, suites: Collection[SuiteMemory]) -> Measurement:
    cases = measurement.cases
    for suite in suites:
        cases = list(map(suite.with_last_pass, cases))
    new = [suite.suite.name for suite in suites if not suite.had_history]
    return replace(
        measurement,
        cases=cases,
        history=[chart for suite in suites for chart in suite.chart(cases)],
        notes=[*measurement.notes, _no_history(new)] if new else measurement.notes,
    )


def _no_history(suites: Sequence[str | None]) -> str:
    named = [suite for suite in suites if suite]
    of = f" for {text.names(named, 3)}" if named else ""
    return (
        f"The cache had no history of the default branch{of}, so a slow decline before today cannot be seen. "
        "That is normal on a first run. GitHub also removes a cache that no run has restored for 7 days."
    )
