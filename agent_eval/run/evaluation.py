"""Runs a plan's cases, and has the gates decide on them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from agent_eval.core.finding import Finding
from agent_eval.core.options import Options, Progress, ShardNumber
from agent_eval.core.results import CaseStats, Measurement
from agent_eval.core.trial import CaseKey, Pair
from agent_eval.plan.plan import Plan
from agent_eval.plan.selection import Selection
from agent_eval.repo import diff
from agent_eval.repo.tree import Sides
from agent_eval.run.blame.pieces import hunk_text
from agent_eval.run.coverage.case_notes import case_notes
from agent_eval.run.coverage.changed_answers import changed_answers
from agent_eval.run.coverage.coverage import Loaded
from agent_eval.run.coverage.model_calls import unused_gateways, with_cost_causes
from agent_eval.run.coverage.spot_checks import with_reached_cases
from agent_eval.run.memory.memory import SuiteMemory, memories, widened, with_history
from agent_eval.run.memory.price import over_the_limit, priced
from agent_eval.run.probes.probes import Probes
from agent_eval.run.stored import shards
from agent_eval.run.stored.cache import Cache
from agent_eval.run.stored.known_passes import KnownPasses
from agent_eval.run.stored.store import Store
from agent_eval.run.trials.scheduler import Scheduler
from agent_eval.run.trials.suite_runner import skipped_in, suite_runners
from agent_eval.runtime.session import Session
from agent_eval.stats.decide import decide, draw_ahead
from agent_eval.stats.design import CaseDesign, SuiteDesign


@dataclass(frozen=True)
class Evaluation:
    measurement: Measurement
    loaded: dict[str | None, Loaded]
    scheduler: Scheduler


def run_cases(plan: Plan, options: Options, session: Session, progress: Progress | None) -> Evaluation:
    merged = [shards.Merged(options.merge, plan, session)] if options.merge else []
    remembered = memories(plan.selections, plan.sides, options)
    selections = [each for each in widened(plan.selections, remembered) if each.cases or each.spot_checks]
    remembered = [memory for memory in remembered if memory.selection.cases or memory.selection.spot_checks]
    scheduler = _scheduler(plan, selections, options, session, progress, merged)
    probes = Probes(plan, scheduler, options, session, progress)
    for warning in over_the_limit(plan, priced(plan, remembered)) if remembered and not merged else ():
        options.warn(warning)
    reached = (with_reached_cases(selection, plan.sides, scheduler) for selection in selections)
    selections = [selection for selection in reached if selection.cases]
    designs = _designs(selections, remembered, scheduler, whole_suite=not options.narrowed)
    decided = decide(designs, scheduler.draw, scheduler.draw_head) if designs else Measurement()
    completed = (c for c in decided.cases if all(side.errors == side.redrawn for side in (c.base, c.head)))
    scheduler.cache_errors({CaseKey(case.suite, case.id) for case in completed})
    for memory in remembered:
        memory.keep(scheduler, decided.findings)
    explained = [with_cost_causes(finding, scheduler.history) for finding in decided.findings]
    findings = list(_with_places(explained, plan, scheduler))
    findings += unused_gateways((selection.suite for selection in selections), scheduler.history)
    if options.narrowed:
        findings += _failures_of_chosen_cases(decided)
    notes = [*decided.notes, *scheduler.notes, *case_notes(scheduler, session.secrets)]
    measurement = replace(
        decided, findings=findings, cases=_with_texts(decided.cases, scheduler), notes=notes
    )
    measurement = with_history(measurement, remembered)
    pairs: dict[str | None, list[Pair]] = {selection.suite.name: [] for selection in plan.selections}
    for key, drawn in scheduler.history.items():
        pairs[key.suite] += drawn
    loaded = {name: Loaded(plan.sides, drawn) for name, drawn in pairs.items()}
    return Evaluation(probes.added_to(measurement), loaded, scheduler)


def run_shard(
    plan: Plan, shard: ShardNumber, options: Options, session: Session, progress: Progress | None
) -> shards.Shard:
    selections = [selection for selection in shards.cases_of(plan.selections, shard) if selection.cases]
    scheduler = _scheduler(plan, selections, options, session, progress, [])
    designs = _designs(selections, memories(selections, plan.sides, options), scheduler)
    incomplete = draw_ahead(designs, scheduler.draw, scheduler.draw_head)
    if scheduler.stopped_by:
        raise scheduler.stopped_by
    scheduler.cache_errors(scheduler.history.keys() - incomplete)
    return shards.make_shard(plan, shard, scheduler.history, scheduler.remembered, incomplete)


def _scheduler(
    plan: Plan,
    selections: Sequence[Selection],
    options: Options,
    session: Session,
    progress: Progress | None,
    earlier: Sequence[Store],
) -> Scheduler:
    suites = suite_runners(plan, selections, session)
    caches = [Cache(options.cache, suites)] if options.cache and suites else []
    is_judged = any(suite.judge for suite in suites)
    passes = KnownPasses(options.cache, session.secrets) if is_judged else None
    return Scheduler(suites, progress, [*earlier, *caches], passes)


def _designs(
    selections: Sequence[Selection],
    remembered: Sequence[SuiteMemory],
    scheduler: Scheduler,
    *,
    whole_suite: bool = False,
) -> list[SuiteDesign]:
    by_name = {memory.suite.name: memory for memory in remembered}
    designs = []
    for selection in selections:
        plain = design(selection, whole_suite=whole_suite)
        # Also without a cache, since the shards of a merge may have had one.
        memory = by_name.get(plain.name)
        recalled = memory.recall(selection) if memory else {}
        cases = [
            replace(case, remembered=scheduler.remember(case.key, recalled.get(case.key, ()), case.trials))
            for case in plain.cases
        ]
        designs.append(replace(plain, cases=cases, levels=memory.levels(scheduler) if memory else ()))
    return designs


def design(selection: Selection, *, trials: int | None = None, whole_suite: bool = False) -> SuiteDesign:
    """With `whole_suite`, the cases that were not selected are included, in case `min_score` needs them."""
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


def _with_texts(cases: Sequence[CaseStats], scheduler: Scheduler) -> list[CaseStats]:
    """Adds what the statistics do not read: each case's input, and how far its answers changed."""
    inputs = {key: entry.case.input for suite in scheduler.suites for key, entry in suite.cases.items()}
    changes = changed_answers(scheduler.history)
    return [
        replace(
            case,
            input=inputs[key := CaseKey(case.suite, case.id)],
            answer_change=None if case.status in ("regressed", "error") else changes.get(key),
        )
        for case in cases
    ]


def _failures_of_chosen_cases(decided: Measurement) -> Iterator[Finding]:
    """Whoever names a case asks whether it passes, and not only whether it got worse."""
    named = {(finding.suite, finding.case) for finding in decided.findings if not finding.acceptable}
    for case in decided.cases:
        completed = case.head.trials - case.head.errors
        if (failed := completed - case.head.passed) and (case.suite, case.id) not in named:
            message = f"`{case.id}` failed {failed} of {completed} trials on head."
            yield Finding(
                gate="score", kind="chosen-case-fails", message=message, suite=case.suite, case=case.id
            )


def _with_places(findings: Sequence[Finding], plan: Plan, scheduler: Scheduler) -> Iterator[Finding]:
    """Points a case's finding at the first change in a file that the agent loaded, or else may have."""
    selections = {selection.suite.name: selection for selection in plan.selections}
    first_change: Callable[[str], dict[str, object]] = cache(partial(_first_change, plan.sides))
    for finding in findings:
        path = None
        if finding.case and finding.gate != "error":
            loaded = Loaded(plan.sides, scheduler.history[CaseKey(finding.suite, finding.case)])
            path = _likeliest_file(selections[finding.suite], loaded)
        yield finding.model_copy(update=first_change(path)) if path else finding


def _likeliest_file(selection: Selection, loaded: Loaded) -> str | None:
    rules = {*selection.suite.rule_files, *selection.suite.scripts}
    likeliest = min(
        (change for change in selection.changes if change.path not in rules),
        key=lambda change: ((True, None, False).index(loaded.includes(change)), not change.known),
        default=None,
    )
    return likeliest.path if likeliest else None


def _first_change(sides: Sides, path: str) -> dict[str, object]:
    shown = next((hunk_text(sides, hunk) for hunk in diff.hunks(sides, path)), None)
    return {"path": path, "line": diff.first_changed_line(sides, path), "diff": shown or None}
