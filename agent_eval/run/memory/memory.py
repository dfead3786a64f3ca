"""What a run takes from earlier results on base and on the default branch, and what it leaves for later."""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial

from agent_eval.config.loading import RulesLoader
from agent_eval.core.errors import FatalError
from agent_eval.core.finding import Finding
from agent_eval.core.options import Options
from agent_eval.core.results import CaseStats, Measurement, SuiteHistory
from agent_eval.core.trial import CaseKey, Pair, Trial
from agent_eval.plan.selection import Selection
from agent_eval.repo import local
from agent_eval.repo.tree import Sides, Tree
from agent_eval.run.coverage.spot_checks import with_known_cases
from agent_eval.run.memory import history
from agent_eval.run.memory.history import WHOLE_SUITE, Point, Result
from agent_eval.run.memory.memory_files import MemoryFiles, version_of
from agent_eval.run.trials.judging import judge_calls
from agent_eval.run.trials.scheduler import Scheduler
from agent_eval.stats.design import Draw, Level
from agent_eval.stats.measures import SCORE


class SuiteMemory:
    def __init__(self, selection: Selection, sides: Sides, options: Options) -> None:
        assert options.cache
        self._sides, self._options = sides, options
        self.suite = selection.suite
        self.files = MemoryFiles(options.cache, options.config, self.suite, sides.base)
        self._selection = selection
        self.failure: str | None = None
        """Why the folder could not be written. The run goes on without it."""
        self._rechecked: tuple[Point, dict[CaseKey, list[Pair]]] | None = None

    @cached_property
    def selection(self) -> Selection:
        """With `--case` or `--tag`, no other case runs."""
        if self._options.narrowed:
            return self._selection
        return with_known_cases(self._selection, self._sides, self.files.trials)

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
            and len(trials := self.files.trials(each.case.id)) >= each.case.first_trials(suite.config.trials)
        }

    def levels(self, scheduler: Scheduler) -> list[Level]:
        files, keys = self.files, self._keys
        pending = files.history.accepted.get(files.version, ())
        return [
            Level(point.commit, known, partial(self._open, point, scheduler))
            for point, scores in history.levels(self._points(), pending)
            if point.version != files.version and point.commit != self._sides.base.commit
            if (known := {keys[case]: score for case, score in scores.items() if case in keys})
        ]

    def keep(self, scheduler: Scheduler, findings: Sequence[Finding]) -> None:
        """Only base's trials are kept, and they become history only if base is on the default branch."""
        fresh = {
            key.id: [pair.base for pair in scheduler.fresh(key) if not pair.base.reused]
            for key in self._keys.values()
            if key in scheduler.history and key.id in self.files.digests
        }
        self.note_judge_price(scheduler)
        self.keep_trials(fresh, findings)

    def keep_trials(self, fresh: Mapping[str, Sequence[Trial]], findings: Sequence[Finding]) -> None:
        files, base = self.files, self._sides.base
        if self._rechecked and not any(f.kind == "slow-decline" for f in self._own(findings)):
            point, pairs = self._rechecked
            new = {key: SCORE.values(p.base for p in own if not p.base.reused) for key, own in pairs.items()}
            if scores := {files.names[key.id]: own for key, own in new.items() if own}:
                files.history.recheck(point, scores)
        with self._optional():
            for case, trials in fresh.items():
                if completed := [trial for trial in trials if trial.error is None]:
                    files.add(case, completed)
            if self.is_on_default_branch(base.commit):
                known = {files.names[case]: trials for case in fresh if (trials := files.trials(case))}
                files.history.add(base.commit, self._time, files.version, known)
            files.save_history()

    def keep_acceptances(self, findings: Sequence[Finding]) -> None:
        """If head is merged, an accepted regression sets the new level: of its case, or of the suite."""
        names = self.files.names
        accepted = {
            names.get(each.case, "") if each.case else WHOLE_SUITE
            for each in self._own(findings)
            if each.gate == "regression" and each.kind != "more-errors" and each.accepted
        }
        if accepted:
            with self._optional():
                self.files.history.accept(version_of(self.suite, self._sides.head, 1), accepted)
                self.files.save_history()

    def with_last_pass(self, case: CaseStats) -> CaseStats:
        if case.suite != self.suite.name or case.status != "failing" or case.known_failing:
            return case
        return replace(
            case, last_passed=self.files.history.last_passed.get(self.files.names.get(case.id, ""))
        )

    def chart(self, cases: Sequence[CaseStats]) -> Iterator[SuiteHistory]:
        names = self.files.names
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
        return {name: CaseKey(self.suite.name, case) for case, name in self.files.names.items()}

    @cached_property
    def _time(self) -> int:
        header = self._sides.base.git.text("cat-file", "commit", self._sides.base.commit)
        return int(next(line for line in header.split("\n") if line.startswith("committer ")).split()[-2])

    def _points(self) -> list[Point]:
        return self.files.history.up_to(self._sides.base.commit, self._time)

    def _own(self, findings: Sequence[Finding]) -> list[Finding]:
        return [finding for finding in findings if finding.suite == self.suite.name]

    def _open(self, point: Point, scheduler: Scheduler) -> Draw | None:
        """The commit's own files and agent, with today's cases. Nothing but an ancestor of base is run."""
        base, runners = self._sides.base, next(each for each in scheduler.suites if each.suite is self.suite)
        try:
            if not (point.commit.isalnum() and self.is_on_default_branch(point.commit)):
                return None
            if base.git.text("merge-base", point.commit, base.commit) != point.commit:
                return None
            tree = Tree.at(base.git, point.commit)
            rules = RulesLoader(self._options.config).load(tree)
            if not rules or self.suite.name not in rules.suites:
                return None
            runner = runners.earlier(tree, rules.suites[self.suite.name].config.agent)
        except FatalError:
            return None
        self._rechecked = point, {}
        return partial(scheduler.draw_against, runner, point.commit, self._rechecked[1])

    def note_judge_price(self, scheduler: Scheduler) -> None:
        """A trial does not hold what its grading cost, so it is taken from the rest of the spend."""
        runners = next(each for each in scheduler.suites if each.suite is self.suite)
        paid = [(key, trial) for key, trial in scheduler.ran if key in runners.cases]
        calls = sum(judge_calls(runners.cases[key]) for key, trial in paid if trial.summary)
        if calls and (total := runners.session.spend.total_usd) is not None:
            agent = sum(trial.summary.usage.paid_usd or 0 for _, trial in paid if trial.summary)
            self.files.history.usd_per_judge_call = max(0, total - agent) / calls

    @contextmanager
    def _optional(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.failure = f"The cache `{self._options.cache}` could not be used in full: {error.strerror}."


def memories(selections: Collection[Selection], sides: Sides, options: Options) -> list[SuiteMemory]:
    """A suite that base does not have has nothing to remember."""
    wanted = (each for each in selections if options.cache and not each.suite.added)
    return [SuiteMemory(each, sides, options) for each in wanted]


def widened(selections: Sequence[Selection], suites: Sequence[SuiteMemory]) -> list[Selection]:
    """With the skipped cases that memory shows the change to reach."""
    by_name = {memory.suite.name: memory.selection for memory in suites}
    return [by_name.get(each.suite.name, each) for each in selections]


def with_history(measurement: Measurement, suites: Sequence[SuiteMemory]) -> Measurement:
    cases = measurement.cases
    for suite in suites:
        cases = list(map(suite.with_last_pass, cases))
    failures = (suite.failure for suite in suites if suite.failure)
    return replace(
        measurement,
        cases=cases,
        history=[chart for suite in suites for chart in suite.chart(cases)],
        notes=list(dict.fromkeys([*measurement.notes, *failures])),
    )
