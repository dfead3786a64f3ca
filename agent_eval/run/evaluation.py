"""Runs a plan's trials, by the kind of run: guards alone, a price, one shard, or the whole evaluation."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from agent_eval.core.errors import FatalError
from agent_eval.core.finding import Finding
from agent_eval.core.options import Options, ShardNumber
from agent_eval.core.results import CaseResult, Measurement
from agent_eval.core.trial import CaseKey, Trial
from agent_eval.plan.plan import Plan, needs_no_trials
from agent_eval.plan.probes import probe_targets
from agent_eval.plan.selection import Selection
from agent_eval.run.coverage.loaded import BySuite, Loaded
from agent_eval.run.coverage.spot_checks import with_reached_cases
from agent_eval.run.explaining.changed_answers import changed_answers
from agent_eval.run.explaining.cost_causes import with_cost_causes
from agent_eval.run.explaining.places import with_places
from agent_eval.run.explaining.request_changes import request_changes
from agent_eval.run.explaining.unexercised import never_exercised, unused_gateways
from agent_eval.run.guards import guard_findings
from agent_eval.run.memory.memory import Memories, memories, widened, with_history
from agent_eval.run.memory.price import over_the_limit, priced
from agent_eval.run.probes.probes import Probes
from agent_eval.run.sampling.comparison import Comparison
from agent_eval.run.sampling.design import design
from agent_eval.run.sampling.sampler import Sampler, errors_in
from agent_eval.run.sampling.status import RunStatus
from agent_eval.run.stored import shards
from agent_eval.run.stored.known_passes import KnownPasses
from agent_eval.run.stored.slots import Slot
from agent_eval.run.stored.trial_cache import TrialCache
from agent_eval.run.trials.suite_runner import SuiteRunner
from agent_eval.runtime.session import Session
from agent_eval.runtime.spend import SpendLimitReached
from agent_eval.stats.both_ways import decide_both_ways
from agent_eval.stats.decide import decide, draw_ahead
from agent_eval.stats.design import SuiteDesign


class Trials(NamedTuple):
    measurement: Measurement
    comparison: Comparison | None = None
    """If cases were decided."""
    loaded: BySuite = {}
    shard: shards.Shard | None = None


def run_trials(plan: Plan, options: Options, session: Session, status: RunStatus) -> Trials:
    """The guards, and then the cases unless a guard fails. After an error, the later stages still run."""
    try:
        if not plan.selections and not options.shard and not options.merge:
            return Trials(Measurement())
        failed_guards = guard_findings(plan, session, with_commands=options.may_run_head)
        if failed_guards or needs_no_trials(plan, options):
            return Trials(Measurement(findings=failed_guards))
        if options.plan_only:
            targets = () if options.narrowed else probe_targets(plan.sides, plan.selections)
            probes = [target.summary() for target in targets]
            suites = priced(plan, memories(plan.selections, plan.sides, options, session.store))
            return Trials(Measurement(probes=probes, priced=suites, notes=list(over_the_limit(plan, suites))))
        if options.shard:
            return _run_shard(plan, options.shard, options, session, status)
        return _run_cases(plan, options, session, status)
    except FatalError as error:
        status.stop(error)
        return Trials(Measurement())


def _run_cases(plan: Plan, options: Options, session: Session, status: RunStatus) -> Trials:
    merged = shards.merged_trials(options.merge, plan, session) if options.merge else None
    remembered = memories(plan.selections, plan.sides, options, session.store)
    selections = [each for each in widened(plan.selections, remembered) if each.cases or each.spot_checks]
    remembered = {name: remembered[name] for each in selections if (name := each.suite.name) in remembered}
    comparison = _comparison(plan, selections, session, status, merged)
    probes = Probes(plan, comparison, options, session)
    if remembered and not options.merge:
        for warning in over_the_limit(plan, priced(plan, remembered)):
            options.warn(warning)
    selections = _observed(selections, remembered, plan, comparison)
    designs = _designs(selections, remembered, comparison, whole_suite=not options.narrowed)
    decided = Measurement()
    if options.mode == "compare":
        decided = decide_both_ways(designs, comparison.draw)
    elif designs:
        decided = decide(designs, comparison.draw, comparison.draw_head, comparison.draw_base)
    completed = (c for c in decided.cases if all(side.errors == side.redrawn for side in (c.base, c.head)))
    comparison.sampler.keep_errors({case.key for case in completed})
    for memory in remembered.values():
        memory.keep(comparison, decided)
    measurement = with_history(_explained(decided, plan, comparison), remembered.values())
    if options.narrowed and options.mode != "compare":
        measurement.findings.extend(_failures_of_chosen_cases(decided))
    # Chosen cases say nothing of what the others cover.
    loaded = {} if options.narrowed else _loaded(plan, comparison, decided)
    return Trials(probes.added_to(measurement), comparison, loaded)


def _run_shard(
    plan: Plan, shard: ShardNumber, options: Options, session: Session, status: RunStatus
) -> Trials:
    selections = [selection for selection in shards.cases_of(plan.selections, shard) if selection.cases]
    comparison = _comparison(plan, selections, session, status)
    remembered = memories(selections, plan.sides, options, session.store)
    _observed([replace(each, spot_checks=()) for each in selections], remembered, plan, comparison)
    designs = _designs(selections, remembered, comparison)
    try:
        incomplete = draw_ahead(designs, comparison.draw, comparison.draw_head, comparison.draw_base)
    except SpendLimitReached as error:
        status.stop(error)
    trials = comparison.by_slot()
    if isinstance(status.stopped_by, SpendLimitReached):
        # One suspect case can use up a shard's share. The merge runs the rest, under the whole cap.
        status.stopped_by, incomplete = None, set()
        trials = {slot: trial for slot, trial in trials.items() if trial.error is None}
    elif status.stopped_by:
        raise status.stopped_by
    else:
        comparison.sampler.keep_errors(comparison.pairs.keys() - incomplete)
    keys = [case.key for suite in designs for case in suite.cases]
    made = shards.make_shard(plan, shard, keys, trials, session.spend.assumed_usd)
    # The merge would only repeat these, so it is the shard's job that has to fail and be run again.
    unfinished = [trial for slot, trial in comparison.sampler.filled.items() if slot.key in incomplete]
    errors = errors_in(unfinished, where=", in cases that could not be completed")
    return Trials(Measurement(findings=errors), shard=made)


def _comparison(
    plan: Plan,
    selections: Sequence[Selection],
    session: Session,
    status: RunStatus,
    merged: dict[Slot, Trial] | None = None,
) -> Comparison:
    suites = [SuiteRunner(plan, selection, session) for selection in selections]
    passes = KnownPasses(session) if any(suite.judge for suite in suites) else None
    return Comparison(suites, Sampler(status, TrialCache(session.store, suites, merged)), passes)


def _observed(
    selections: Sequence[Selection], remembered: Memories, plan: Plan, comparison: Comparison
) -> list[Selection]:
    """Replays head on base's recordings, and settles the spot checks."""
    # What is stored is read first, before any code of the pull request's agent runs.
    for selection in selections:
        suite, memory = selection.suite, remembered.get(selection.suite.name)
        for entry in (*selection.cases, *selection.spot_checks):
            case = entry.case
            known = memory.stored.trials(case.id) if memory and not entry.added else []
            comparison.replay_from(
                CaseKey(suite.name, case.id), known, case.first_trials(suite.config.trials)
            )
    reached = [with_reached_cases(selection, plan.sides, comparison) for selection in selections]
    for selection in reached:
        for entry in selection.cases:
            if pairs := comparison.unchanged.get(key := CaseKey(selection.suite.name, entry.case.id)):
                comparison.pairs[key] += pairs
    return [selection for selection in reached if selection.cases]


def _designs(
    selections: Sequence[Selection],
    remembered: Memories,
    comparison: Comparison,
    *,
    whole_suite: bool = False,
) -> list[SuiteDesign]:
    designs = []
    for selection in selections:
        plain = design(selection, whole_suite=whole_suite)
        # Also without a cache, since the shards of a merge may have had one.
        memory = remembered.get(plain.name)
        recalled = memory.recall(selection) if memory else {}
        cases = [
            replace(
                case,
                remembered=comparison.screen_against(case.key, recalled.get(case.key, ()), case.trials),
                unchanged=comparison.unchanged.get(case.key, ()),
            )
            for case in plain.cases
        ]
        designs.append(replace(plain, cases=cases, levels=memory.levels(comparison) if memory else ()))
    return designs


def _loaded(plan: Plan, comparison: Comparison, decided: Measurement) -> BySuite:
    """An error on head leaves open what that trial would have loaded. That may only excuse a file where the
    run ends with an error anyway."""
    is_error = any(each.gate == "error" and not each.acceptable for each in decided.findings)
    keeps_errors = is_error or comparison.sampler.status.stopped_by
    loaded = {}
    for name in (selection.suite.name for selection in plan.selections):
        pairs = [pair for pair in comparison.of_suite(name) if keeps_errors or pair.head.error is None]
        loaded[name] = Loaded(plan.sides, pairs)
    return loaded


def _explained(decided: Measurement, plan: Plan, comparison: Comparison) -> Measurement:
    """Adds what the statistics do not read."""
    with_causes = [with_cost_causes(finding, comparison.pairs) for finding in decided.findings]
    bypassed, direct = unused_gateways(comparison)
    misspelt, unused = never_exercised(comparison)
    return replace(
        decided,
        findings=[*with_places(with_causes, plan, comparison), *bypassed, *misspelt],
        cases=_with_texts(decided.cases, comparison),
        notes=[*decided.notes, *unused, *direct, *comparison.replay_notes()],
        request_changes=request_changes(comparison.pairs),
    )


def _with_texts(cases: Sequence[CaseResult], comparison: Comparison) -> list[CaseResult]:
    """With each case's input, and how far its answers changed."""
    inputs = {key: entry.case.input for suite in comparison.suites for key, entry in suite.cases.items()}
    changes = changed_answers(comparison.pairs)

    def with_texts(case: CaseResult) -> CaseResult:
        change = None if case.status in ("regressed", "error") else changes.get(case.key)
        return case.model_copy(update={"input": list(inputs[case.key]), "answer_change": change})

    return list(map(with_texts, cases))


def _failures_of_chosen_cases(decided: Measurement) -> Iterator[Finding]:
    """Whoever names a case asks whether it passes, and not only whether it got worse."""
    named = {(finding.suite, finding.case) for finding in decided.findings if not finding.acceptable}
    for case in decided.cases:
        completed = case.head.trials - case.head.errors
        if (failed := completed - case.head.passed) and case.key not in named:
            message = f"`{case.id}` failed {failed} of {completed} trials on head."
            yield Finding(
                gate="score", kind="chosen-case-fails", message=message, suite=case.suite, case=case.id
            )
