"""Plan, run, decide, report: the one path of the command line and the action."""

import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from agent_eval.core.errors import FatalError
from agent_eval.core.finding import Finding
from agent_eval.core.masking import Secrets
from agent_eval.core.options import Options, Progress
from agent_eval.plan.plan import Plan, make_plan
from agent_eval.repo.tree import Sides
from agent_eval.report.format import Report
from agent_eval.report.gate_table import complete_gate_table
from agent_eval.run.coverage import cover
from agent_eval.run.unwatched import gaps_in_paths
from agent_eval.runtime.session import Session, open_session
from agent_eval.runtime.signals import Interrupted

if TYPE_CHECKING:
    from agent_eval.report.record import Record, Records
    from agent_eval.run.evaluation import Evaluation


class RunResult(NamedTuple):
    report: Report
    record: str | None
    """For a re-run to find among its `earlier_records`."""
    interrupted: bool


def evaluate(
    open_sides: Callable[[Session], Sides],
    options: Options,
    secrets: Secrets,
    progress: Progress | None = None,
) -> RunResult:
    """Never raises: whatever goes wrong is an `error` finding in the report, which comes back masked."""
    run = _Run(options, progress or (lambda done, total, waiting=None: None))
    report, started = run.report, time.monotonic()
    try:
        with open_session(secrets) as session:
            try:
                run.fill(open_sides(session), session)
            finally:
                report.agent_calls = len(session.agent_calls)
                report.spend_usd = session.spend.total_usd
    except (Exception, KeyboardInterrupt) as error:
        run.stop(error)
    report.duration_s = round(time.monotonic() - started, 2)
    record = None
    if run.record:
        from agent_eval.report.record import encoded

        record = encoded(run.record.model_copy(update={"report": secrets.mask_all(run.record.report)}))
    return RunResult(secrets.mask_all(report), record, run.interrupted)


def plan_and_bind(sides: Sides, options: Options, session: Session) -> Plan:
    """Makes the plan, and binds the session to the plan's spend cap and secrets."""
    plan = make_plan(sides, options, session)
    session.spend.cap_usd = max((suite.config.max_spend_usd for suite in plan.suites), default=0)
    for suite in plan.suites:
        for name in suite.secret_names:
            session.secrets.add(os.environ.get(name))
    return plan


class _Run:
    def __init__(self, options: Options, progress: Progress) -> None:
        self.options, self.progress = options, progress
        self.report = Report(mode=options.mode)
        self.record: Record | None = None
        self.interrupted = False

    def stop(self, error: BaseException) -> None:
        self.interrupted |= isinstance(error, KeyboardInterrupt | Interrupted)
        self.report.findings.insert(0, Finding.from_error(FatalError.of(error)))

    def fill(self, sides: Sides, session: Session) -> None:
        report, options = self.report, self.options
        report.base, report.head = sides.base.commit, sides.head.commit
        plan = plan_and_bind(sides, options, session)
        report.changed = [change.path for change in plan.changes if change.is_behaviour]
        report.watched = list(dict.fromkeys(line for suite in plan.suites for line in suite.config.paths))
        report.suites = [selection.summary() for selection in plan.selections]
        report.permissions = plan.permissions
        report.notes += plan.notes
        report.files = [cover(sides, change, None)[0] for change in plan.changes]
        if options.refusal and (report.changed or plan.selections or plan.findings):
            # The findings are left to the run that may evaluate them, where they can also be accepted.
            raise options.refusal
        report.findings += plan.findings
        earlier = self._earlier(plan)
        reused = earlier and not options.share and earlier.reuse(report)
        evaluation = None if reused else self._measure(plan, session)
        if earlier and not options.share:
            earlier.keep_confirmed(report)
            self.record = earlier.record(report) if report.evaluated else None
        plan.acceptances.apply(report.findings)
        report.accept_token = plan.acceptances.token(report.findings)
        report.notes += plan.acceptances.notes
        complete_gate_table(report, plan)
        if evaluation:
            from agent_eval.run.blame.blaming import add_blame

            add_blame(report, plan, evaluation.scheduler, options.config)
            report.reused_trials = evaluation.scheduler.reused

    def _earlier(self, plan: Plan) -> "Records | None":
        if not self.options.earlier_records or not plan.selections:
            return None
        from agent_eval.report.record import Records

        return Records(plan, self.options.earlier_records())

    def _measure(self, plan: Plan, session: Session) -> "Evaluation | None":
        report = self.report
        try:
            evaluation = self._run_cases(plan, session)
        except FatalError as problem:
            self.stop(problem)
            evaluation = None
        loaded = evaluation.loaded if evaluation and not self.options.narrowed else None
        report.files = []
        for change in plan.changes:
            row, finding = cover(plan.sides, change, loaded)
            report.files.append(row)
            report.findings += [finding] if finding and plan.suites else []
        report.findings += gaps_in_paths(plan, loaded, self.options.config)
        return evaluation

    def _run_cases(self, plan: Plan, session: Session) -> "Evaluation | None":
        """None if the cases were not decided."""
        report, options = self.report, self.options
        _refuse_committed_trials(plan.sides, options)
        if not plan.selections and not options.share and not options.merge:
            return None
        # Most pull requests end above, and need none of this.
        from agent_eval.run.evaluation import run_cases, run_share
        from agent_eval.run.guards import Guards
        from agent_eval.run.shards import Merged, errors_in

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
            report.shard = run_share(plan, options.share, options, session, self.progress)
            report.findings += errors_in(report.shard)
            return None
        merged = [Merged(options.merge, plan, session)] if options.merge else []
        evaluation = run_cases(plan, options, session, self.progress, merged)
        self._take(evaluation)
        return evaluation

    def _take(self, evaluation: "Evaluation") -> None:
        report, decision = self.report, evaluation.decision
        self.interrupted = isinstance(evaluation.scheduler.stopped_by, Interrupted)
        report.findings += decision.findings
        report.gates, report.cases, report.sensitivity = decision.gates, decision.cases, decision.sensitivity
        report.evaluated = bool(decision.cases)
        report.notes += evaluation.scheduler.notes
        if self.options.narrowed:
            _fail_chosen_cases(report)


def _fail_chosen_cases(report: Report) -> None:
    """Whoever names a case asks whether it passes, and not only whether it got worse."""
    named = {(finding.suite, finding.case) for finding in report.findings if not finding.acceptable}
    for case in report.cases:
        completed = case.head.trials - case.head.errors
        if (failed := completed - case.head.passed) and (case.suite, case.id) not in named:
            message = f"`{case.id}` failed {failed} of {completed} trials on head."
            report.findings.append(Finding(gate="score", message=message, suite=case.suite, case=case.id))
            for row in report.gates:
                if (row.gate, row.suite) == ("score", case.suite):
                    row.state = "fail"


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
