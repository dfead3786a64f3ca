"""What a run takes from earlier results on base and on the default branch, and what it leaves for later."""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

from agent_eval.config.loading import RulesLoader
from agent_eval.core import text
from agent_eval.core.errors import FatalError
from agent_eval.core.finding import Finding
from agent_eval.core.options import Options
from agent_eval.core.results import CaseResult, Measurement, SuiteHistory
from agent_eval.core.trial import CaseKey, Trial
from agent_eval.plan.selection import Selection
from agent_eval.repo import local
from agent_eval.repo.tree import Sides, Tree
from agent_eval.run.coverage.spot_checks import with_known_cases
from agent_eval.run.memory import history
from agent_eval.run.memory.edits import Edit
from agent_eval.run.memory.history import WHOLE_SUITE, Point, Result
from agent_eval.run.memory.stored_results import StoredResults, version_of
from agent_eval.run.sampling.comparison import Comparison
from agent_eval.run.sampling.sampler import Sampler
from agent_eval.run.trials.judging import judge_calls
from agent_eval.run.trials.suite_runner import SuiteRunner
from agent_eval.runtime.store import Store
from agent_eval.stats.design import Draw, Level
from agent_eval.stats.measures import SCORE

LOWERS_THE_LEVEL = ("case-worse", "score-drop", "slow-decline")
"""The kinds of finding that set a new level once they are accepted and merged."""


class SuiteMemory:
    def __init__(self, selection: Selection, sides: Sides, options: Options, store: Store) -> None:
        self._sides, self._options = sides, options
        self.suite, self.store = selection.suite, store
        self.stored = StoredResults(store, options.config, self.suite, sides.base)
        self._selection = selection
        self.had_history = bool(self.stored.history.points)
        self.before_the_merge: dict[str, list[Trial]] = {}
        """For `remember`: the earlier trials of the cases that the merge may have reached."""
        self._rechecked: tuple[Point, Comparison] | None = None
        if self.stored.history.edits and self.is_on_default_branch(sides.base.commit):
            self.stored.history.note_merges(sides.base, self._time, self.stored.version)

    @cached_property
    def selection(self) -> Selection:
        """With `--case` or `--tag`, no other case runs."""
        if self._options.narrowed:
            return self._selection
        return with_known_cases(self._selection, self._sides, self.stored.trials)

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
        stored, keys = self.stored, self._keys
        pending = stored.history.accepted.get(stored.version, ())
        return [
            Level(point.commit, known, partial(self._open, point, comparison))
            for point, scores in history.levels(self._points(), pending)
            if point.version != stored.version and point.commit != self._sides.base.commit
            if (known := {keys[case]: score for case, score in scores.items() if case in keys})
        ]

    def keep(self, comparison: Comparison, decided: Measurement) -> None:
        """Only base's trials are kept, and they become history only if base is on the default branch."""
        fresh = {}
        for key in self._keys.values():
            if key in comparison.pairs and key.id in self.stored.case_keys:
                trials = [*comparison.checks[key], *(pair.base for pair in comparison.fresh(key))]
                fresh[key.id] = [trial for trial in trials if not trial.reused]
                if fresh[key.id] and key in decided.stale:
                    self.stored.forget(key.id)
        self.note_judge_price(comparison.runner_of(self.suite), comparison.sampler)
        self.keep_trials(fresh, decided.findings)

    def keep_trials(self, fresh: Mapping[str, Sequence[Trial]], findings: Sequence[Finding]) -> None:
        stored, base = self.stored, self._sides.base
        if self._rechecked and not any(f.kind == "slow-decline" for f in self._own(findings)):
            point, pairs = self._rechecked[0], self._rechecked[1].pairs
            new = {key: SCORE.values(p.base for p in own if not p.base.reused) for key, own in pairs.items()}
            if scores := {stored.names[key.id]: own for key, own in new.items() if own}:
                stored.history.recheck(point, scores)
        for case, trials in fresh.items():
            if completed := [trial for trial in trials if trial.error is None]:
                stored.add(case, completed)
        if self.is_on_default_branch(base.commit):
            known = {stored.names[case]: trials for case in fresh if (trials := stored.trials(case))}
            stored.history.add(base.commit, self._time, stored.version, known)
        stored.save_history()

    def keep_acceptances(self, findings: Sequence[Finding]) -> None:
        """If head is merged, an accepted regression sets the new level: of its case, or of the suite."""
        names = self.stored.names
        accepted = {
            names.get(each.case, "") if each.case else WHOLE_SUITE
            for each in self._own(findings)
            if each.kind in LOWERS_THE_LEVEL and each.accepted
        }
        if accepted:
            paths = {*(change.path for change in self._selection.changes), *self.suite.rule_files}
            edit = Edit.of(self._sides, paths, self._time)
            self.stored.history.accept(version_of(self.suite, self._sides.head, 1), accepted, edit)
            self.stored.save_history()

    def with_last_pass(self, case: CaseResult) -> CaseResult:
        if case.suite != self.suite.name or case.status != "failing" or case.known_failing:
            return case
        commit = self.stored.history.last_passed.get(self.stored.names.get(case.id, ""))
        return case.model_copy(update={"last_passed": commit})

    def chart(self, cases: Sequence[CaseResult]) -> Iterator[SuiteHistory]:
        names = self.stored.names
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
    def _keys(self) -> dict[str, CaseKey]:
        return {name: CaseKey(self.suite.name, case) for case, name in self.stored.names.items()}

    @cached_property
    def _time(self) -> int:
        header = self._sides.base.git.text("cat-file", "commit", self._sides.base.commit)
        return int(next(line for line in header.split("\n") if line.startswith("committer ")).split()[-2])

    def _points(self) -> list[Point]:
        return self.stored.history.up_to(self._sides.base.commit, self._time)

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

    def note_judge_price(self, runners: SuiteRunner, sampler: Sampler) -> None:
        """A trial does not hold what its grading cost, so it is taken from the rest of the spend."""
        paid = [(key, trial) for key, trial in sampler.paid if key in runners.cases]
        calls = sum(judge_calls(runners.cases[key]) for key, trial in paid if trial.summary)
        if calls and (total := runners.session.spend.total_usd) is not None:
            agent = sum(trial.summary.usage.paid_usd or 0 for _, trial in paid if trial.summary)
            self.stored.history.usd_per_judge_call = max(0, total - agent) / calls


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
