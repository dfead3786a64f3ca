"""Tests mutants with one suite's cases and guards."""

import re
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

from agent_eval.authoring.confirmation import FAILS, PASSES, Series
from agent_eval.authoring.mutate.mutants import Mutant
from agent_eval.authoring.mutate.rule_files import RuleFile
from agent_eval.authoring.project import Project
from agent_eval.config.settings import Guard
from agent_eval.config.suites import EffectiveCase, EffectiveSuite
from agent_eval.core import text
from agent_eval.core.errors import TrialError
from agent_eval.core.trial import Pair
from agent_eval.plan.behaviour import Change
from agent_eval.repo.skills import skill_at
from agent_eval.repo.tree import Sides
from agent_eval.run.coverage.loaded import Loaded
from agent_eval.run.guards import guards_on

FIRST_PASSES = 2
_CONTROL_TRIALS = 4


class Attempt(NamedTuple):
    caught_by: list[str]
    errors: list[str]
    unsteady: Sequence[str] = ()


class MutantTester:
    """Many threads may each test a mutant at once."""

    def __init__(self, project: Project, suite: EffectiveSuite, rule_files: Sequence[RuleFile]) -> None:
        self.suite_runner, self._tree, self._project = project.suite_runner(suite), project.tree, project
        self.selected = {
            rule_file.file.path: (rule_file.file, selection.cases)
            for rule_file in rule_files
            for selection in rule_file.selections
            if selection.suite is suite
        }
        entries, original = self.suite_runner.cases.values(), self.suite_runner.runners[1]
        self._on_original = {e.case.id: project.series(PASSES, suite, original, e) for e in entries}
        self._locks = {entry.case.id: threading.Lock() for entry in entries}
        self._catches: dict[tuple[str, int | None], Counter[str]] = defaultdict(Counter)
        self._guards: list[Guard] = []
        self._failing_guards: list[str] = []
        with guards_on(self._tree, suite, self.suite_runner.session) as guards:
            for guard in suite.config.guards:
                if failure := guards.failure(guard):
                    self._failing_guards.append(failure)
                else:
                    self._guards.append(guard)

    def in_parallel(
        self, job: Callable[[Mutant], Attempt], mutants: Sequence[Mutant]
    ) -> Iterator[tuple[Mutant, Attempt]]:
        for index, attempt in self.suite_runner.pool.run([partial(job, mutant) for mutant in mutants]):
            yield mutants[index], attempt

    def try_guards(self, mutant: Mutant) -> Attempt:
        attempt = Attempt([], [])
        concerned = [g for g in self._guards if not g.file or self._tree.file(g.file) == mutant.path]
        if not concerned:
            return attempt
        suite, session = self.suite_runner.suite, self.suite_runner.session
        with guards_on(mutant.applied(self._tree), suite, session) as guards:
            for guard in concerned:
                try:
                    attempt.caught_by.extend(filter(None, [guards.failure(guard)]))
                except TrialError as error:
                    attempt.errors.append(f"A guard could not be decided: {error}")
        return attempt

    def able_to_catch(self) -> dict[str, list[EffectiveCase]]:
        """Runs the cases on the original, and gives those that are worth trying on each file's mutants."""
        entries = {entry.case.id: entry for _, cases in self.selected.values() for entry in cases}
        jobs = [partial(self._passes_original, entry) for entry in entries.values()]
        list(self.suite_runner.pool.run(jobs))
        return {
            path: [entry for entry in cases if self._may_catch(entry, file)]
            for path, (file, cases) in self.selected.items()
        }

    def _passes_original(self, entry: EffectiveCase, up_to: int | None = FIRST_PASSES) -> bool:
        """Its trials on the original serve every mutant."""
        with self._locks[entry.case.id]:
            return self._on_original[entry.case.id].run(up_to)

    def _may_catch(self, entry: EffectiveCase, file: Change) -> bool:
        """No case can notice a change to the body of a file that it does not make the agent load."""
        original = self._on_original[entry.case.id]
        if original.error is not None:
            return True
        loaded = Loaded(Sides(self._tree, self._tree), (Pair(trial, trial) for trial in original.trials))
        return not original.is_rejected and loaded.includes(file) is not False

    def try_cases(self, mutant: Mutant, entries: Sequence[EffectiveCase]) -> Attempt:
        errors: list[str] = []
        unsteady: list[str] = []
        if not entries:
            return Attempt([], errors)
        with self.suite_runner.variant(mutant.applied(self._tree)) as runner:
            for entry in self._likeliest_first(mutant, entries):
                name = entry.case.id
                original = self._on_original[name]
                mutated = self._project.series(FAILS, self.suite_runner.suite, runner, entry)
                fails = self._passes_original(entry) and mutated.run()
                was_confirmed_earlier = original.is_confirmed
                if fails and self._passes_original(entry, up_to=None):
                    if was_confirmed_earlier and not self._still_passes(original):
                        errors.append(f"{text.name(name)} has stopped passing on the original.")
                        continue
                    for line in (mutant.rule.line, None):
                        self._catches[mutant.path, line][name] += 1
                    return Attempt([name], [], unsteady)
                if cause := mutated.error or original.error:
                    errors.append(f"{text.name(name)} errored: {cause}")
                elif mutated.as_expected:
                    unsteady.append(name)
        return Attempt([], errors, unsteady)

    def notes(self) -> Iterator[str]:
        for failure in self._failing_guards:
            yield f"A guard fails on the original, so it catches nothing: {failure}"
        for name, original in self._on_original.items():
            if original.is_rejected:
                how = "is flaky" if original.as_expected else "fails"
                case = text.name(text.case_name(self.suite_runner.suite.name, name))
                yield f"{case} {how} on the original, so it catches nothing."

    @staticmethod
    def _still_passes(original: Series) -> bool:
        """An agent that breaks midway, as when it answers "usage limit reached", fails on every mutant."""
        return any(original.run_trial().passed for _ in range(_CONTROL_TRIALS))

    def _likeliest_first(self, mutant: Mutant, entries: Sequence[EffectiveCase]) -> list[EffectiveCase]:
        """By catches on this line, by likeness to the rule, and then by catches in the file."""
        on_line, in_file = (self._catches[mutant.path, line] for line in (mutant.rule.line, None))
        rule, skill = _fragments(mutant.rule.text), skill_at(self._tree, mutant.path)

        def priority(entry: EffectiveCase) -> tuple[float, ...]:
            case = entry.case
            said = case.model_dump_json(include={"input", "replies", "user", "checks"}, exclude_defaults=True)
            is_tied = bool(skill and skill.name in case.skill)
            return on_line[case.id], len(rule & _fragments(said)), in_file[case.id], is_tied, case.critical

        return sorted(entries, key=priority, reverse=True)


@cache
def _fragments(text: str) -> frozenset[str]:
    """Longer words, and pairs of characters in scripts that have no spaces."""
    return frozenset(re.findall(r"[a-z0-9]{4,}", text.lower()) + re.findall(r"(?=([^\x00-\u3040]{2}))", text))
