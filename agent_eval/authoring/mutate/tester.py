"""One suite's cases and guards, tried on mutants."""

import re
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from agent_eval.authoring.mutate.mutants import Mutant
from agent_eval.authoring.streaks import FAILURES, PASSES, streak, unbroken
from agent_eval.config.settings import Guard
from agent_eval.config.suites import CaseInForce
from agent_eval.core import text
from agent_eval.core.errors import TrialError
from agent_eval.core.trial import Pair, Trial
from agent_eval.plan.behaviour import Change
from agent_eval.repo.skills import skill_at
from agent_eval.repo.tree import Sides, Tree
from agent_eval.run.coverage import Loaded
from agent_eval.run.guards import guards_on
from agent_eval.run.suite_runner import SuiteRunner

FIRST_TRIALS = 2
_CONTROL_TRIALS = 2


class Attempt(NamedTuple):
    caught_by: list[str]
    errors: list[str]
    unsteady: Sequence[str] = ()


class MutantTester:
    """Many threads may each try a mutant at once."""

    def __init__(self, suite_runner: SuiteRunner, tree: Tree) -> None:
        self.suite_runner, self._tree = suite_runner, tree
        self._on_original: dict[str, list[Trial]] = {}
        self._locks = {entry.case.id: threading.Lock() for entry in suite_runner.cases.values()}
        self._catches: dict[tuple[str, int | None], Counter[str]] = defaultdict(Counter)
        self._guards: list[Guard] = []
        self._guard_notes: list[str] = []
        with guards_on(tree, suite_runner.suite, suite_runner.session) as guards:
            for guard in suite_runner.suite.config.guards:
                if failure := guards.failure(guard):
                    self._guard_notes.append(
                        f"A guard fails on the original, so it catches nothing: {failure}"
                    )
                else:
                    self._guards.append(guard)

    def try_guards(self, mutant: Mutant) -> Attempt:
        attempt = Attempt([], [])
        concerned = [g for g in self._guards if not g.file or self._tree.file(g.file) == mutant.path]
        if not concerned:
            return attempt
        with guards_on(
            mutant.applied(self._tree), self.suite_runner.suite, self.suite_runner.session
        ) as guards:
            for guard in concerned:
                try:
                    attempt.caught_by.extend(filter(None, [guards.failure(guard)]))
                except TrialError as error:
                    attempt.errors.append(f"A guard could not be decided: {error}")
        return attempt

    def passes_original(self, entry: CaseInForce, times: int = FIRST_TRIALS) -> bool:
        """Its trials on the original serve every mutant."""
        with self._locks[entry.case.id]:
            trials = self._on_original.setdefault(entry.case.id, [])
            if unbroken(trials, passing=True):
                more = times - len(trials)
                trials += streak(
                    self.suite_runner.runners[1], entry, self.suite_runner.session, passing=True, length=more
                )
            return unbroken(trials, passing=True)

    def may_catch(self, entry: CaseInForce, file: Change) -> bool:
        """No case can notice a change to the body of a file that it does not make the agent load."""
        trials = self._on_original[entry.case.id]
        if trials[-1].error is not None:
            return True
        loaded = Loaded(Sides(self._tree, self._tree), (Pair(trial, trial) for trial in trials))
        return trials[-1].passed and loaded.includes(file) is not False

    def try_cases(self, mutant: Mutant, entries: Sequence[CaseInForce]) -> Attempt:
        errors: list[str] = []
        unsteady: list[str] = []
        if not entries:
            return Attempt([], errors)
        with self.suite_runner.variant(mutant.applied(self._tree)) as runner:
            for entry in self._likeliest_first(mutant, entries):
                name = entry.case.id
                trials = []
                if self.passes_original(entry):
                    trials = streak(runner, entry, self.suite_runner.session, passing=False, length=FAILURES)
                passed_long_ago = len(self._on_original[name]) == PASSES
                if unbroken(trials, passing=False) and self.passes_original(entry, PASSES):
                    if passed_long_ago and not self._still_passes(entry):
                        errors.append(f"{text.name(name)} has stopped passing on the original.")
                        continue
                    for line in (mutant.rule.line, None):
                        self._catches[mutant.path, line][name] += 1
                    return Attempt([name], [], unsteady)
                if cause := next(filter(None, (t.error for t in (*trials, *self._on_original[name]))), None):
                    errors.append(f"{text.name(name)} errored: {cause}")
                elif len(trials) > 1:
                    unsteady.append(name)
        return Attempt([], errors, unsteady)

    def notes(self) -> Iterator[str]:
        yield from self._guard_notes
        for name, trials in list(self._on_original.items()):
            if trials and trials[-1].error is None and not trials[-1].passed:
                how = "is flaky" if len(trials) > 1 else "fails"
                case = text.name(text.case_name(self.suite_runner.suite.name, name))
                yield f"{case} {how} on the original, so it catches nothing."

    def _still_passes(self, entry: CaseInForce) -> bool:
        """An agent that breaks midway, as when it answers "usage limit reached", fails on every mutant."""
        original, session = self.suite_runner.runners[1], self.suite_runner.session
        return streak(original, entry, session, passing=False, length=_CONTROL_TRIALS)[-1].passed

    def _likeliest_first(self, mutant: Mutant, entries: Sequence[CaseInForce]) -> list[CaseInForce]:
        """By catches on this line, by likeness to the rule, and then by catches in the file."""
        on_line, in_file = (self._catches[mutant.path, line] for line in (mutant.rule.line, None))
        rule, skill = _fragments(mutant.rule.text), skill_at(self._tree, mutant.path)

        def priority(entry: CaseInForce) -> tuple[float, ...]:
            case = entry.case
            own = _fragments(case.model_dump_json(include={"input", "checks"}, exclude_defaults=True))
            is_tied = bool(skill and skill.name in case.skill)
            return on_line[case.id], len(rule & own), in_file[case.id], is_tied, case.critical

        return sorted(entries, key=priority, reverse=True)


@cache
def _fragments(text: str) -> frozenset[str]:
    """Longer words, and pairs of characters in scripts that have no spaces."""
    return frozenset(re.findall(r"[a-z0-9]{4,}", text.lower()) + re.findall(r"(?=([^\x00-\u3040]{2}))", text))
