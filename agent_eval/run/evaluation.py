"""Runs a plan's cases, and has the gates decide on them."""

from collections.abc import Sequence
from dataclasses import dataclass

from agent_eval.core.finding import Finding
from agent_eval.core.options import Options, Progress, Share
from agent_eval.core.trial import CaseKey, Pair
from agent_eval.plan.plan import Plan
from agent_eval.plan.selection import Selection
from agent_eval.repo.diff import first_changed_line
from agent_eval.report.format import Shard
from agent_eval.run import shards
from agent_eval.run.cache import Cache
from agent_eval.run.coverage import Loaded
from agent_eval.run.scheduler import Scheduler
from agent_eval.run.store import Store
from agent_eval.run.suite_runner import skipped_in, suite_runners
from agent_eval.runtime.session import Session
from agent_eval.stats.decide import decide, draw_ahead
from agent_eval.stats.design import CaseDesign, Decision, SuiteDesign


@dataclass(frozen=True)
class Evaluation:
    decision: Decision
    loaded: dict[str | None, Loaded]
    scheduler: Scheduler


def run_share(plan: Plan, share: Share, options: Options, session: Session, progress: Progress) -> Shard:
    selections = [selection for selection in shards.dealt(plan.selections, share) if selection.cases]
    scheduler = _scheduler(plan, selections, options, session, progress, [])
    incomplete = draw_ahead(list(map(design, selections)), scheduler.draw)
    if scheduler.stopped_by:
        raise scheduler.stopped_by
    return shards.packed(plan, share, scheduler.history, incomplete)


def run_cases(
    plan: Plan, options: Options, session: Session, progress: Progress, earlier: Sequence[Store]
) -> Evaluation:
    selections = [selection for selection in plan.selections if selection.cases]
    scheduler = _scheduler(plan, selections, options, session, progress, earlier)
    designs = [design(selection, whole_suite=not options.narrowed) for selection in selections]
    decision = decide(designs, scheduler.draw) if designs else Decision([], [], [], [])
    if scheduler.stopped_by:
        decision.findings.insert(0, Finding.from_error(scheduler.stopped_by))
    inputs = {key: entry.case.input for rig in scheduler.rigs for key, entry in rig.cases.items()}
    for case in decision.cases:
        case.input = inputs[CaseKey(case.suite, case.id)]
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
    return Evaluation(decision, {name: Loaded(plan.sides, drawn) for name, drawn in pairs.items()}, scheduler)


def _scheduler(
    plan: Plan,
    selections: Sequence[Selection],
    options: Options,
    session: Session,
    progress: Progress,
    earlier: Sequence[Store],
) -> Scheduler:
    rigs = suite_runners(plan, selections, session)
    caches = [Cache(options.cache, rigs)] if options.cache and rigs else []
    return Scheduler(rigs, progress, [*earlier, *caches])


def design(selection: Selection, *, trials: int | None = None, whole_suite: bool = False) -> SuiteDesign:
    """With `whole_suite`, the cases that were not selected are there for the floor to call on."""
    suite = selection.suite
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
        for index, entry in enumerate([*selection.cases, *(skipped_in(selection) if whole_suite else ())])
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
