"""Plan, run, decide, report: the one path of the command line and the action."""

import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from agent_eval.changes.tree import Sides
from agent_eval.errors import Problem
from agent_eval.masking import Secrets
from agent_eval.options import Options, Progress
from agent_eval.planning.coverage import cover
from agent_eval.planning.gate_table import complete_gate_table
from agent_eval.planning.plan import Plan, make_plan
from agent_eval.reports.report import Finding, Report
from agent_eval.session import Session, open_session

if TYPE_CHECKING:
    from agent_eval.trials.evaluation import Evaluation


def evaluate(
    open_sides: Callable[[Session], Sides],
    options: Options,
    secrets: Secrets,
    progress: Progress | None = None,
) -> Report:
    """Never raises: whatever goes wrong is an `error` finding in the report, which comes back masked."""
    report = Report(mode=options.mode)
    started = time.monotonic()
    try:
        with open_session(secrets) as session:
            try:
                _fill(report, open_sides(session), options, session, progress or (lambda done, total: None))
            finally:
                report.agent_calls = len(session.agent_calls)
                report.spend_usd = session.spend.total_usd
    except (Exception, KeyboardInterrupt) as error:
        report.findings.insert(0, Finding.from_problem(Problem.of(error)))
    report.duration_s = round(time.monotonic() - started, 2)
    return secrets.mask_all(report)


def plan_and_bind(sides: Sides, options: Options, session: Session) -> Plan:
    """Makes the plan, and binds the session to the plan's spend cap and secrets."""
    plan = make_plan(sides, options)
    session.spend.cap_usd = max((suite.config.max_spend_usd for suite in plan.suites), default=0)
    for suite in plan.suites:
        for name in suite.secret_names:
            session.secrets.add(os.environ.get(name))
    return plan


def _fill(report: Report, sides: Sides, options: Options, session: Session, progress: Progress) -> None:
    report.base, report.head = sides.base.commit, sides.head.commit
    plan = plan_and_bind(sides, options, session)
    report.changed = [change.path for change in plan.changes if change.is_behaviour]
    report.watched = list(dict.fromkeys(pattern for suite in plan.suites for pattern in suite.config.paths))
    report.suites = [selection.summary() for selection in plan.selections]
    report.permissions = plan.permissions
    report.notes += plan.notes
    if options.refusal and (report.changed or plan.selections or plan.findings):
        # The findings are left to the run that may evaluate them, where they can also be accepted.
        report.files = [cover(sides, change, None)[0] for change in plan.changes]
        raise options.refusal
    report.findings += plan.findings
    try:
        evaluation = _run(report, plan, options, session, progress)
    except Problem as problem:
        report.findings.insert(0, Finding.from_problem(problem))
        evaluation = None
    loaded = evaluation.loaded if evaluation and not options.narrowed else None
    for change in plan.changes:
        row, finding = cover(sides, change, loaded)
        report.files.append(row)
        report.findings += [finding] if finding and plan.suites else []
    plan.acceptances.apply(report.findings)
    report.accept_token = plan.acceptances.token(report.findings)
    report.notes += plan.acceptances.notes
    complete_gate_table(report, plan)
    if evaluation:
        from agent_eval.blame.blaming import add_blame

        add_blame(report, plan, evaluation.scheduler, options.config)
        report.reused_trials = evaluation.scheduler.reused


def _run(
    report: Report, plan: Plan, options: Options, session: Session, progress: Progress
) -> "Evaluation | None":
    """None if the cases were not decided."""
    _refuse_committed_trials(plan.sides, options)
    if not plan.selections and not options.share and not options.merge:
        return None
    # Most pull requests end above, and need none of this.
    from agent_eval.trials.evaluation import run_cases, run_share
    from agent_eval.trials.guards import Guards
    from agent_eval.trials.shards import Merged, errors_in

    stopped = [
        finding
        for selection in plan.selections
        for finding in Guards(selection.suite, plan.sides, session).findings(
            with_commands=not options.plan_only
        )
    ]
    report.findings += stopped
    if stopped or options.plan_only:
        return None
    if options.share:
        report.shard = run_share(plan, options.share, options, session, progress)
        report.findings += errors_in(report.shard)
        return None
    merged = [Merged(options.merge, plan, session)] if options.merge else []
    evaluation = run_cases(plan, options, session, progress, merged)
    decision = evaluation.decision
    report.findings += decision.findings
    report.gates, report.cases, report.sensitivity = decision.gates, decision.cases, decision.sensitivity
    report.evaluated = bool(decision.cases)
    return evaluation


def _refuse_committed_trials(sides: Sides, options: Options) -> None:
    """A checkout would put a pull request's own files where stored trials are believed."""
    for place in filter(None, (options.cache, *options.merge)):
        path = os.path.relpath(place, options.root)
        resolved = sides.head.resolve(path)
        if path.partition("/")[0] != ".." and (
            not resolved or resolved.links or path in sides.head.entries or sides.head.under(resolved.path)
        ):
            cause = "Stored trials are read from here, and head has files of its own in this place."
            raise Problem(cause, fix="Remove them from git, or use another folder.", path=path)
