"""Tries every mutant, and keeps what was found however the run ends."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import ceil
from typing import TypeVar

from agent_eval.authoring.mutate.judges_exceptions import RULES_A_CALL, plausible_exceptions
from agent_eval.authoring.mutate.mutants import Mutant, mutants_of
from agent_eval.authoring.mutate.results import MutantResult, Mutation
from agent_eval.authoring.mutate.targets import Target
from agent_eval.authoring.mutate.tester import FIRST_TRIALS, MutantTester
from agent_eval.authoring.streaks import FAILURES, PASSES
from agent_eval.authoring.workbench import Workbench
from agent_eval.config.suites import CaseInForce, SuiteInForce
from agent_eval.core.errors import FatalError, TrialError
from agent_eval.core.options import Progress
from agent_eval.core.text import count, name
from agent_eval.runtime.spend import CapReached
from agent_eval.stats.measures import COST

T = TypeVar("T")
_KINDS = 3


class Campaign:
    def __init__(self, bench: Workbench, targets: Sequence[Target]) -> None:
        self._bench, self._targets = bench, targets
        self._suites = {each.suite.name: each.suite for target in targets for each in target.selections}
        self._catchers: list[MutantTester] = []
        self._notes: list[str] = []
        self._results = {
            mutant: MutantResult.of(mutant)
            for target in targets
            for rule in target.rules
            for mutant in mutants_of(target.file.path, rule)
        }
        # How many suites have still to try each.
        self._waiting: dict[Mutant, int] = {}

    def cost(self) -> str:
        mutants = judge_calls = calls = 0
        for target in self._targets:
            has_judge = _judged(target) is not None
            own = len(target.rules) * (_KINDS + has_judge)
            mutants += own
            judge_calls += has_judge * ceil(len(target.rules) / RULES_A_CALL)
            calls += own * sum(len(selection.cases) for selection in target.selections)
        calls += FIRST_TRIALS * sum(len(self._cases(suite)) for suite in self._suites.values())
        rules = count(sum(len(target.rules) for target in self._targets), "rule")
        judge = f" and {count(judge_calls, 'call')} for the judge's exceptions" if judge_calls else ""
        return (
            f"{rules} in {count(len(self._targets), 'file')}: {count(mutants, 'mutant')}. "
            f"If none is caught, that takes {count(calls, 'agent call')}{judge}. "
            f"A catch spares the other cases and takes {FAILURES} calls to confirm, "
            f"or {FAILURES - 1 + PASSES - FIRST_TRIALS} for a case's first. "
            f"{self._bench.cap}"
        )

    def run(self, progress: Progress, say: Callable[[str], None]) -> Mutation:
        self._catchers = [
            MutantTester(self._bench.rig(suite), self._bench.tree) for suite in self._suites.values()
        ]
        stopped = None
        try:
            self._add_the_judges_exceptions()
            suites = {target.file.path: len(target.selections) for target in self._targets}
            self._waiting = {mutant: suites[mutant.path] for mutant in self._results}
            for catchers in self._catchers:
                self._try_guards(catchers)
            for catchers in self._catchers:
                self._try_cases(catchers, progress, say)
        except (FatalError, OSError, KeyboardInterrupt) as error:
            stopped = str(FatalError.of(error))
        for mutant, result in self._results.items():
            if result.caught_by:
                result.status = "case"
            elif self._waiting.get(mutant) == 0 and not result.errors:
                result.status = "guard" if result.guards else "unprotected"
        in_order = sorted(self._results, key=lambda mutant: (mutant.path, mutant.rule.span.start))
        return Mutation(
            mutants=[self._results[mutant] for mutant in in_order],
            notes=[*self._notes, *(note for catchers in self._catchers for note in catchers.notes())],
            stopped=stopped,
            agent_calls=len(self._bench.session.agent_calls),
            spend_usd=self._bench.session.spend.total_usd,
        )

    def _add_the_judges_exceptions(self) -> None:
        for target in self._targets:
            if not (suite := _judged(target)):
                continue
            try:
                for mutant in plausible_exceptions(target, self._bench.rig(suite)):
                    self._results[mutant] = MutantResult.of(mutant)
            except CapReached:
                raise
            except (FatalError, TrialError) as error:
                self._notes.append(
                    f"The judge's exceptions for {name(target.file.path)} are missing: {error}"
                )

    def _try_guards(self, catchers: MutantTester) -> None:
        paths = self._selected(catchers.rig.suite)
        mutants = [mutant for mutant in self._results if mutant.path in paths]
        for mutant, attempt in _side_by_side(catchers, mutants, catchers.try_guards):
            self._results[mutant].guards += attempt.caught_by
            self._results[mutant].errors += attempt.errors

    def _try_cases(self, catchers: MutantTester, progress: Progress, say: Callable[[str], None]) -> None:
        suite, session = catchers.rig.suite, catchers.rig.session
        selected, calls = self._selected(suite), len(session.agent_calls)
        spent = session.spend.total_usd or 0
        made, left = session.agent_calls, 0
        session.paces.on_wait = lambda reason: progress(len(made), len(made) + left, reason)
        list(catchers.rig.pool.run([partial(catchers.passes_original, each) for each in self._cases(suite)]))
        able = {
            file.path: [entry for entry in selected[file.path] if catchers.may_catch(entry, file)]
            for file in (target.file for target in self._targets if target.file.path in selected)
        }
        self._notes += (
            f"No case that passes makes the agent load {name(path)}."
            for path, entries in able.items()
            if not entries
        )
        mutants = [m for m, result in self._results.items() if m.path in able and not result.caught_by]
        calls, spent = len(session.agent_calls) - calls, (session.spend.total_usd or 0) - spent
        left = sum(len(able[mutant.path]) for mutant in mutants)
        if calls and spent:
            say(f"At the price of the first trials, that is about {COST.show(spent / calls * left)} more.")
        # Deletions go first: whichever case catches one is the likeliest to catch that rule's other mutants.
        mutants.sort(key=lambda mutant: mutant.kind != "delete")
        for mutant, attempt in _side_by_side(
            catchers, mutants, lambda m: catchers.try_cases(m, able[m.path])
        ):
            result = self._results[mutant]
            result.caught_by, result.suite = attempt.caught_by, suite.name if attempt.caught_by else None
            result.unsteady += attempt.unsteady
            result.errors += attempt.errors
            self._waiting[mutant] -= 1
            left -= len(able[mutant.path])
            progress(len(made), len(made) + left)

    def _selected(self, suite: SuiteInForce) -> dict[str, list[CaseInForce]]:
        """By file."""
        return {
            target.file.path: [entry for entry in selection.cases if not entry.case.known_failing]
            for target in self._targets
            for selection in target.selections
            if selection.suite is suite
        }

    def _cases(self, suite: SuiteInForce) -> list[CaseInForce]:
        return list(
            {entry.case.id: entry for each in self._selected(suite).values() for entry in each}.values()
        )


def _judged(target: Target) -> SuiteInForce | None:
    return next((each.suite for each in target.selections if each.suite.config.judge), None)


def _side_by_side(
    catchers: MutantTester, mutants: Sequence[Mutant], job: Callable[[Mutant], T]
) -> Iterator[tuple[Mutant, T]]:
    for index, result in catchers.rig.pool.run([partial(job, mutant) for mutant in mutants]):
        yield mutants[index], result
