"""What a plan's trials are, by the kind of run: guards alone, a price, one shard, or the whole evaluation."""

from agent_eval.core.errors import FatalError
from agent_eval.core.options import Options
from agent_eval.core.results import Measurement
from agent_eval.plan.plan import Plan
from agent_eval.plan.probes import probe_targets
from agent_eval.plan.waiver import needs_no_trials
from agent_eval.run.evaluation import Trials, run_cases, run_shard
from agent_eval.run.guards import guard_findings
from agent_eval.run.memory.memory import memories
from agent_eval.run.memory.price import over_the_limit, priced
from agent_eval.run.sampling.status import RunStatus
from agent_eval.runtime.session import Session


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
            return run_shard(plan, options.shard, options, session, status)
        return run_cases(plan, options, session, status)
    except FatalError as error:
        status.stop(error)
        return Trials(Measurement())
