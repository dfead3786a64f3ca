"""Runs a plan's cases, and has the gates decide on them."""

from dataclasses import dataclass

from agent_eval.changes.diff import first_changed_line
from agent_eval.planning.coverage import Loaded
from agent_eval.planning.plan import Plan
from agent_eval.planning.selection import Selection
from agent_eval.reports.report import Finding
from agent_eval.session import Session
from agent_eval.trials.scheduler import Progress, Scheduler, SuiteTrials
from agent_eval.trials.trial import CaseKey, Pair
from agent_eval.verdict.decide import decide
from agent_eval.verdict.design import CaseDesign, Decision, SuiteDesign


@dataclass(frozen=True)
class Evaluation:
    decision: Decision
    loaded: dict[str | None, Loaded]


def run_cases(plan: Plan, session: Session, progress: Progress) -> Evaluation:
    selections = [selection for selection in plan.selections if selection.cases]
    hidden = {path for suite in plan.suites for path in suite.case_files}
    scheduler = Scheduler([SuiteTrials(each, plan.sides, session, hidden) for each in selections], progress)
    designs = [_design(selection) for selection in selections]
    decision = decide(designs, scheduler.draw) if designs else Decision([], [], [], [])
    if scheduler.stopped_by:
        decision.findings.insert(0, Finding.from_problem(scheduler.stopped_by))
    inputs = {
        (each.suite.name, entry.case.id): entry.case.input for each in selections for entry in each.cases
    }
    for case in decision.cases:
        case.input = inputs[case.suite, case.id]
    by_suite = {selection.suite.name: selection for selection in selections}
    for finding in decision.findings:
        if finding.case and finding.gate != "error":
            _add_lead(
                finding,
                plan,
                by_suite[finding.suite],
                scheduler.history[CaseKey(finding.suite, finding.case)],
            )
    pairs: dict[str | None, list[Pair]] = {selection.suite.name: [] for selection in plan.selections}
    for key, drawn in scheduler.history.items():
        pairs[key.suite] += drawn
    return Evaluation(decision, {name: Loaded(plan.sides, drawn) for name, drawn in pairs.items()})


def _design(selection: Selection) -> SuiteDesign:
    suite = selection.suite
    cases = [
        CaseDesign(
            key=CaseKey(suite.name, entry.case.id),
            trials=entry.case.first_trials(suite.config.trials),
            weight=entry.case.weight,
            critical=entry.case.critical,
            added=entry.added,
            known_failing=entry.case.known_failing,
        )
        for entry in selection.cases
    ]
    return SuiteDesign(suite.name, suite.config.gates, cases)


def _add_lead(finding: Finding, plan: Plan, selection: Selection, pairs: list[Pair]) -> None:
    """Points at the first changed line of a file that the agent loaded, or failing that may have."""
    loaded, suite = Loaded(plan.sides, pairs), selection.suite
    not_rules = [
        change for change in selection.changes if change.path not in {*suite.rule_files, *suite.scripts}
    ]
    likeliest = min(
        not_rules,
        key=lambda change: ((True, None, False).index(loaded.includes(change)), not change.known),
        default=None,
    )
    if likeliest:
        finding.path, finding.line = likeliest.path, first_changed_line(plan.sides, likeliest.path)
