"""Makes and tests every mutant, and keeps the results however the run ends."""

from collections import Counter
from collections.abc import Callable, Sequence

from agent_eval.authoring.mutate.exceptions import model_written_exceptions
from agent_eval.authoring.mutate.mutants import Mutant, mutants_of
from agent_eval.authoring.mutate.results import MutantResult, MutationResult
from agent_eval.authoring.mutate.rule_files import RuleFile
from agent_eval.authoring.mutate.tester import MutantTester
from agent_eval.authoring.project import Project
from agent_eval.core.errors import FatalError, TrialError
from agent_eval.core.options import Progress
from agent_eval.core.text import name
from agent_eval.runtime.spend import SpendLimitReached
from agent_eval.stats.measures import COST


class MutationRun:
    def __init__(self, project: Project, rule_files: Sequence[RuleFile], notes: Sequence[str]) -> None:
        self._project, self._rule_files, self._notes = project, rule_files, list(notes)
        self._results = {
            mutant: MutantResult.of(mutant)
            for rule_file in rule_files
            for rule in rule_file.rules
            for mutant in mutants_of(rule_file.file.path, rule)
        }
        self._suites_tried: Counter[Mutant] = Counter()

    def run(self, progress: Progress, say: Callable[[str], None]) -> MutationResult:
        suites = {each.suite.name: each.suite for file in self._rule_files for each in file.selections}
        testers = [MutantTester(self._project, suite, self._rule_files) for suite in suites.values()]
        stopped = None
        try:
            self._add_model_written_exceptions()
            for tester in testers:
                self._try_guards(tester)
            for tester in testers:
                self._try_cases(tester, progress, say)
        except (FatalError, OSError, KeyboardInterrupt) as error:
            stopped = str(FatalError.of(error))
        to_try = {rule_file.file.path: len(rule_file.selections) for rule_file in self._rule_files}
        for mutant, result in self._results.items():
            if result.caught_by:
                result.status = "case"
            elif self._suites_tried[mutant] == to_try[mutant.path] and not result.errors:
                result.status = "guard" if result.guards else "unprotected"
        in_order = sorted(self._results, key=lambda mutant: (mutant.path, mutant.rule.position))
        return MutationResult(
            mutants=[self._results[mutant] for mutant in in_order],
            notes=[*self._notes, *(note for tester in testers for note in tester.notes())],
            stopped=stopped,
            agent_calls=len(self._project.session.agent_calls),
            spend_usd=self._project.session.spend.total_usd,
        )

    def _add_model_written_exceptions(self) -> None:
        for rule_file in self._rule_files:
            if not (suite := rule_file.judged_suite):
                continue
            try:
                for mutant in model_written_exceptions(rule_file, self._project.suite_runner(suite)):
                    self._results[mutant] = MutantResult.of(mutant)
            except SpendLimitReached:
                raise
            except (FatalError, TrialError) as error:
                path = name(rule_file.file.path)
                self._notes.append(f"The judge's exceptions for {path} are missing: {error}")

    def _try_guards(self, tester: MutantTester) -> None:
        mutants = [mutant for mutant in self._results if mutant.path in tester.selected]
        for mutant, attempt in tester.in_parallel(tester.try_guards, mutants):
            self._results[mutant].guards += attempt.caught_by
            self._results[mutant].errors += attempt.errors

    def _try_cases(self, tester: MutantTester, progress: Progress, say: Callable[[str], None]) -> None:
        suite, session = tester.suite_runner.suite, tester.suite_runner.session
        made, left = session.agent_calls, 0
        session.rate_limiters.on_wait = lambda reason: progress(len(made), len(made) + left, reason)
        calls, spent = len(made), session.spend.total_usd or 0
        able = tester.able_to_catch()
        calls, spent = len(made) - calls, (session.spend.total_usd or 0) - spent
        for path in able:
            if not able[path]:
                self._notes.append(f"No case that passes makes the agent load {name(path)}.")
        mutants = [m for m, result in self._results.items() if m.path in able and not result.caught_by]
        left = sum(len(able[mutant.path]) for mutant in mutants)
        if calls and spent:
            say(f"At the price of the first trials, that is about {COST.show(spent / calls * left)} more.")
        # Deletions go first: whichever case catches one is the likeliest to catch that rule's other mutants.
        mutants.sort(key=lambda mutant: mutant.kind != "delete")
        for mutant, attempt in tester.in_parallel(lambda m: tester.try_cases(m, able[m.path]), mutants):
            result = self._results[mutant]
            result.caught_by, result.suite = attempt.caught_by, suite.name if attempt.caught_by else None
            result.unsteady += attempt.unsteady
            result.errors += attempt.errors
            self._suites_tried[mutant] += 1
            left -= len(able[mutant.path])
            progress(len(made), len(made) + left)
