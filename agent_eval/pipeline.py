"""The stages of a run, in order: the one path of the command line and the action."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from agent_eval.core.errors import FatalError
from agent_eval.core.finding import Finding
from agent_eval.core.masking import Secrets
from agent_eval.core.options import Options, Progress
from agent_eval.core.results import Measurement
from agent_eval.plan.plan import Plan, make_plan, needs_no_trials
from agent_eval.plan.variation import variation_plan
from agent_eval.repo.tree import Sides
from agent_eval.report.build import Stages, build_report
from agent_eval.report.format import Report
from agent_eval.report.record import Records
from agent_eval.run.coverage.coverage import covered
from agent_eval.run.coverage.loaded import Loaded
from agent_eval.run.coverage.unwatched import gaps_in_paths
from agent_eval.run.sampling.status import RunStatus
from agent_eval.runtime.session import Session, open_session
from agent_eval.runtime.signals import Interrupted
from agent_eval.runtime.store import Store

_log = logging.getLogger(__name__)


class RunResult(NamedTuple):
    report: Report
    record: str | None
    """For a re-run to find among its `earlier_records`."""
    interrupted: bool


class _State(NamedTuple):
    """What is known after a stage."""

    stages: Stages
    records: Records | None = None


def evaluate(
    open_sides: Callable[[Session], Sides],
    options: Options,
    secrets: Secrets,
    progress: Progress | None = None,
) -> RunResult:
    """Never raises: whatever goes wrong is an `error` finding in the report, which comes back masked."""
    started, last = time.monotonic(), _State(Stages())
    session: Session | None = None
    status: RunStatus | None = None
    errors: list[BaseException] = []
    try:
        with open_session(secrets) as session:
            session = replace(session, store=Store(options.cache), defers_keys=options.cache is not None)
            status = RunStatus(session, progress)
            for state in _run_stages(open_sides(session), options, session, status):
                last = state
    except (Exception, KeyboardInterrupt) as error:
        errors.append(error)
    stopped_by = status.stopped_by if status else None
    errors += filter(None, [stopped_by])
    report = build_report(
        options,
        last.stages,
        [Finding.from_error(FatalError.of(error)) for error in errors],
        agent_calls=len(session.agent_calls) if session else 0,
        spend_usd=session.spend.total_usd if session else None,
        duration_s=time.monotonic() - started,
    )
    if session:
        report.model_calls, report.replayed_calls = map(session.model_calls.count, ("paid", "replayed"))
        report.notes += sorted(session.notes)
    if session and (note := session.spend.note()):
        report.notes.append(note)
    _log.debug("Verdict: %s", report.verdict)
    record = last.records.new(last.stages.measurement, stopped_by, secrets) if last.records else None
    interrupted = any(isinstance(error, KeyboardInterrupt | Interrupted) for error in errors)
    return RunResult(secrets.mask_all(report), record, interrupted)


def _run_stages(sides: Sides, options: Options, session: Session, status: RunStatus) -> Iterator[_State]:
    """Yields after each stage, so that a run that stops still reports what it has."""
    stages = Stages(None if options.mode == "compare" else sides.base.commit, sides.head.commit)
    yield _State(stages)

    _refuse_committed_trials(sides, options)
    if options.remember:
        plan = plan_and_bind(Sides(sides.head, sides.head), replace(options, run_all=True), session)
    else:
        plan = plan_and_bind(sides, options, session)
    if options.remember or options.mode == "compare":
        from agent_eval.run.evaluation import run_trials
        from agent_eval.run.memory.remembering import remember

        yield _State(stages := replace(stages, plan=plan))
        if options.remember:
            measurement = remember(sides, plan, options, session, status)
        else:
            measurement = run_trials(plan, options, session, status).measurement
        yield _State(replace(stages, measurement=measurement))
        return

    files = covered(sides, plan.changes, {})[0]
    stages = replace(stages, plan=plan, measurement=Measurement(files=files))
    yield _State(stages)
    has_work = plan.selections or plan.findings or any(file.behaviour for file in files)
    if options.refusal and has_work and not needs_no_trials(plan, options):
        # The other findings are left to the run that may evaluate them, where they can also be accepted.
        yield _State(replace(stages, plan_findings=[each for each in plan.findings if each.gate == "lint"]))
        raise options.refusal
    stages = replace(stages, plan_findings=plan.findings)
    yield _State(stages)

    if plan.selections or options.shard or options.merge or any(change.known for change in plan.changes):
        yield from _stages_with_trials(stages, plan, options, session, status)
    else:
        measurement = _with_coverage(Measurement(), plan, {}, options)
        findings = [*plan.findings, *measurement.findings]
        plan.acceptances.apply(findings)
        yield _State(replace(stages, measurement=measurement, accept_token=plan.acceptances.token(findings)))


def _stages_with_trials(
    stages: Stages, plan: Plan, options: Options, session: Session, status: RunStatus
) -> Iterator[_State]:
    # Most pull requests need no trial, and would spend a tenth of their time on these imports.
    from agent_eval.run.blame.blaming import with_blame
    from agent_eval.run.evaluation import Trials, run_trials
    from agent_eval.run.load_test.running import load_tested
    from agent_eval.run.memory.memory import memories
    from agent_eval.run.probes.stated import apply_intent

    sides = plan.sides
    # Read before any code of the pull request runs.
    read_intent = options.intent or sides.head.git.messages
    has_probes = options.mode == "run" and any(each.suite.config.probes for each in plan.selections)
    intent = read_intent(sides.base.commit, sides.head.commit) if has_probes else ""
    uses_records = plan.selections and not options.shard
    records = Records(plan, options.earlier_records()) if options.earlier_records and uses_records else None
    if records and (reused := records.reusable(stages.measurement.files)):
        trials = Trials(reused)
    else:
        trials = run_trials(plan, options, session, status)
        yield _State(replace(stages, measurement=trials.measurement))
        trials = trials._replace(measurement=_with_coverage(trials.measurement, plan, trials.loaded, options))
    measurement = records.with_confirmed(trials.measurement) if records else trials.measurement
    stages = replace(stages, measurement=measurement, shard=trials.shard)
    yield _State(stages, records)

    if options.mode == "run" and options.may_run_head and not options.narrowed and plan.suites:
        plan = load_tested(plan, session)
        stages = replace(stages, plan=plan, plan_findings=plan.findings)
    findings = [*plan.findings, *measurement.findings]
    plan.acceptances.apply(findings)
    apply_intent(findings, intent, plan, session)
    if not options.narrowed and any(finding.accepted for finding in findings):
        for memory in memories(plan.selections, sides, options, session.store).values():
            memory.keep_acceptances(findings)
    stages = replace(stages, accept_token=plan.acceptances.token(findings))
    yield _State(stages, records)

    if trials.comparison:
        blamed = with_blame(measurement, plan, trials.comparison, options.config)
        measurement = replace(measurement, findings=blamed)
    if session.store.failure:
        measurement = replace(measurement, notes=[session.store.failure, *measurement.notes])
    yield _State(replace(stages, measurement=measurement, reused_trials=status.reused), records)


def plan_and_bind(sides: Sides, options: Options, session: Session) -> Plan:
    """Makes the plan, and binds the session to the plan's spend cap and secrets."""
    if options.mode == "compare":
        plan = variation_plan(sides.head, options, session)
    else:
        plan = make_plan(sides, options, session)
    session.spend.cap_usd = max((suite.config.max_spend_usd for suite in plan.suites), default=0)
    session.spend.shards = options.shard.of if options.shard else 1
    for suite in plan.suites:
        for name in suite.secret_names:
            session.secrets.add(os.environ.get(name))
    _log.debug("Base is %s, and head is %s", sides.base.commit, sides.head.commit)
    for change in plan.changes:
        _log.debug("Changed: %s%s", change.path, ", a behaviour file" if change.is_behaviour else "")
    for selection in plan.selections:
        _log.debug("Selected %d cases of suite %s", len(selection.cases), selection.suite.name)
    return plan


def _with_coverage(
    measurement: Measurement, plan: Plan, loaded: Mapping[str | None, Loaded], options: Options
) -> Measurement:
    """Adds whether each changed file reached the agent in some trial."""
    files, gaps = covered(plan.sides, plan.changes, loaded)
    findings = [
        *measurement.findings,
        *(gaps if plan.suites else ()),
        *gaps_in_paths(plan, loaded, options.config),
    ]
    return replace(measurement, files=files, findings=findings)


def _refuse_committed_trials(sides: Sides, options: Options) -> None:
    """A checkout would put a pull request's own files where stored trials are believed."""
    for place in filter(None, (options.cache, *options.merge)):
        path = os.path.relpath(place, options.root)
        resolved = sides.head.resolve(path)
        if path.partition("/")[0] != ".." and (
            not resolved or resolved.links or path in sides.head.entries or sides.head.under(resolved.path)
        ):
            cause = "Stored trials are read from here, and head has files of its own in this place."
            raise FatalError(cause, fix="Remove them from git, or use another folder.", path=path)
