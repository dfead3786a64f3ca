"""Tells the statistics which cases to draw, and under which gates."""

from agent_eval.core.trial import CaseKey
from agent_eval.plan.selection import Selection
from agent_eval.run.trials.suite_runner import skipped_in
from agent_eval.stats.design import CaseDesign, SuiteDesign


def design(selection: Selection, *, trials: int | None = None, whole_suite: bool = False) -> SuiteDesign:
    """With `whole_suite`, the cases that were not selected are included, in case `min_score` needs them."""
    suite = selection.suite
    entries = [*selection.cases, *skipped_in(selection)] if whole_suite else selection.cases
    cases = [
        CaseDesign(
            key=CaseKey(suite.name, entry.case.id),
            trials=entry.case.first_trials(trials or suite.config.trials),
            weight=entry.case.weight,
            critical=entry.case.critical,
            added=entry.added,
            known_failing=entry.case.known_failing,
            skipped=index >= len(selection.cases),
        )
        for index, entry in enumerate(entries)
    ]
    return SuiteDesign(suite.name, suite.config.gates, cases)
