"""Fills the cache's memory from a commit of the default branch, so that pull requests need not run base."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from agent_eval.config.suites import EffectiveSuite
from agent_eval.core.errors import FatalError
from agent_eval.core.finding import Finding
from agent_eval.core.options import Acceptance, Options
from agent_eval.core.results import Measurement
from agent_eval.core.trial import CaseKey, Pair, Trial
from agent_eval.plan.plan import Plan, make_plan
from agent_eval.plan.selection import Selection
from agent_eval.repo.tree import Sides, Tree
from agent_eval.run.coverage.spot_checks import with_known_cases
from agent_eval.run.memory.memory import LOWERS_THE_LEVEL, SuiteMemory, memories, with_history
from agent_eval.run.sampling.comparison import Comparison
from agent_eval.run.sampling.design import design
from agent_eval.run.sampling.sampler import Sampler, errors_in
from agent_eval.run.sampling.status import RunStatus
from agent_eval.run.stored.base_trials import BaseTrials
from agent_eval.run.stored.slots import BASE
from agent_eval.run.trials.suite_runner import REDRAWS, Job, SuiteRunner
from agent_eval.runtime.session import Session
from agent_eval.stats.betting import Budget
from agent_eval.stats.decline import decline
from agent_eval.stats.samples import Sample, SuiteSample

# Each takes a request to GitHub.
_MOST_COMMITS_READ = 50

_TrialsByCase = Mapping[str, Sequence[Trial]]


def remember(sides: Sides, own: Plan, options: Options, session: Session, status: RunStatus) -> Measurement:
    """`own` is the plan for head against itself, and `sides` the push that led to head."""
    store = session.store
    suites = list(memories(own.selections, own.sides, options, store).values())
    if suites and not suites[0].is_on_default_branch(sides.head.commit):
        raise FatalError(
            "Only a commit of the default branch is remembered.",
            fix="Name one with `--head`, or leave out `--remember`.",
        )
    change, sides = None, _since_last_time(sides, suites)
    # Without a plan of the change, no case is known to be out of its reach.
    with suppress(FatalError):
        if sides.base.commit != sides.head.commit:
            change = make_plan(sides, replace(options, run_all=False), session)
    findings: list[Finding] = []
    notes: list[str] = []
    store.open()
    wanted = [_to_run(memory, change, options) for memory in suites]
    if store.failure:
        raise FatalError(store.failure, fix="Name a folder that can be written.")
    try:
        offered = _offered(sides, options) if suites else ()
    except FatalError as problem:
        offered = None
        notes.append(str(problem))
    for memory, (selection, earlier) in zip(suites, wanted, strict=True):
        if status.stopped_by:
            break
        if offered is not None:
            memory.history.remembered = sides.head.commit
            memory.keep_acceptances(_accepted(own, memory.suite, offered))
        if not selection.cases:
            memory.save_history(memory.names)
            continue
        runner = SuiteRunner(own, selection, session)
        comparison = Comparison([runner], Sampler(status))
        try:
            findings += _fill(memory, selection, earlier, comparison)
            notes += _declined(memory, selection, comparison)
        finally:
            memory.save_history(memory.names)
        notes += runner.recordings.notes(
            {e.case.id: memory.stored.trials(e.case.id) for e in selection.cases}
        )
    if store.failure:
        findings.append(Finding(gate="error", kind="memory-error", message=store.failure))
    return with_history(Measurement(findings=findings, notes=notes), suites)


def _since_last_time(sides: Sides, suites: Sequence[SuiteMemory]) -> Sides:
    """GitHub drops a waiting run when a newer one arrives, so earlier merges may not be remembered."""
    base, git = sides.base.commit, sides.base.git
    if base == sides.head.commit:
        return sides
    for memory in suites:
        with suppress(FatalError):
            last = memory.history.remembered or ""
            if last.isalnum() and last != base and git.text("merge-base", last, base) == last:
                return Sides(Tree.at(git, last), sides.head)
    return sides


def _offered(sides: Sides, options: Options) -> Sequence[Acceptance]:
    """One push may hold several pull requests, as from a merge queue."""
    if not options.merged_acceptances:
        return options.acceptances()
    span = f"{sides.base.commit}..{sides.head.commit}"
    commits = sides.head.git.text("rev-list", "--first-parent", f"--max-count={_MOST_COMMITS_READ}", span)
    return options.merged_acceptances(commits.split())


def _to_run(memory: SuiteMemory, change: Plan | None, options: Options) -> tuple[Selection, _TrialsByCase]:
    """Takes over what the change cannot reach. A change that does not concern the suite runs nothing.

    Gives the cases to run, and the trials from before the change of those that it may have reached."""
    suite, stored = memory.suite, memory.stored
    concerned = [each for each in change.selections if each.suite.name == suite.name] if change else []
    replaced: _TrialsByCase = {}
    if change and (before := next((each for each in change.suites if each.name == suite.name), None)):
        earlier = BaseTrials(memory.store, before, change.sides.base)
        known = (with_known_cases(each, change.sides, earlier.trials) for each in concerned)
        reached = {entry.case.id for each in known for entry in (*each.cases, *each.spot_checks)}
        for case in stored.case_keys.keys() - reached:
            stored.take_over(case, earlier)
        replaced = {case: earlier.trials(case) for case in reached}
    least = suite.config.trials
    lacking = [e for e in suite.cases if len(stored.trials(e.case.id)) < e.case.first_trials(least)]
    is_due = concerned or not change or options.run_all
    return Selection(suite, lacking if is_due else [], []), replaced


def _accepted(plan: Plan, suite: EffectiveSuite, offered: Sequence[Acceptance]) -> list[Finding]:
    """The regressions that the offered tokens accept. A token names them, so none has to be found again."""
    ids = [each.case.id for each in suite.cases]
    findings = [
        Finding(gate="regression", kind=kind, message="", suite=suite.name, case=case, acceptable=True)
        for kind in LOWERS_THE_LEVEL
        for case in (ids if kind == "case-worse" else [None])
    ]
    plan.acceptances.apply_merged(findings, offered)
    return findings


def _fill(
    memory: SuiteMemory, selection: Selection, earlier: _TrialsByCase, comparison: Comparison
) -> list[Finding]:
    """Runs and stores the trials. Gives their errors."""
    suite, [runner], sampler = selection.suite, comparison.suites, comparison.sampler
    jobs = {}
    for entry in selection.cases:
        key, job = (
            CaseKey(suite.name, entry.case.id),
            Job(entry, runner.runners[0], REDRAWS, is_recorded=True),
        )
        # Where the model sees nothing new, the replies from before the merge are as good as new ones.
        recorded = reversed(earlier.get(key.id, ()))
        for _ in range(entry.case.first_trials(suite.config.trials)):
            jobs[sampler.next_slot(key, BASE)] = job._replace(replays=next(recorded, None))
    try:
        trials = sampler.fill(runner, jobs)
    finally:
        for key in runner.cases:
            memory.stored.add(key.id, comparison.new_on_base(key))
    memory.note_judge_price(comparison)
    return errors_in(trials, suite=suite.name)


def _declined(memory: SuiteMemory, selection: Selection, comparison: Comparison) -> list[str]:
    """A note if the branch is under its best level. That is checked once, here, or every pull request
    would pay for checking it."""
    suite = design(selection)
    samples = []
    for case in suite.cases:
        pairs = [Pair(trial, trial) for trial in comparison.new_on_base(case.key) if trial.error is None]
        if pairs and case.known_failing is None:
            samples.append(Sample(case, pairs, list(pairs)))
    levels = memory.levels(comparison)
    found = decline(SuiteSample(suite.name, suite.gates, samples, levels=levels), samples, Budget())
    return [found.message if isinstance(found, Finding) else found] if found else []
