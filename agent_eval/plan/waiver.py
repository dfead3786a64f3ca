"""When a fork's change need not wait for a maintainer."""

from agent_eval.core.options import Options
from agent_eval.plan.behaviour import Change
from agent_eval.plan.plan import Plan
from agent_eval.repo.patterns import Patterns


def needs_no_trials(plan: Plan, options: Options) -> bool:
    """Whether base has waived evaluation for all that the fork changes."""
    if not options.unreviewed or options.run_all or plan.findings:
        return False
    if not options.may_run_head and any(guard.run for suite in plan.suites for guard in suite.config.guards):
        return False
    rule_files = {path for suite in plan.suites for path in suite.rule_files}
    changes = [change for change in plan.changes if change.is_behaviour or change.path in rule_files]
    return bool(changes) and all(change.path not in rule_files and _is_waived(change) for change in changes)


def _is_waived(change: Change) -> bool:
    """One suite's `untested` does not speak for another suite that watches the file."""
    lists = [Patterns(match.suite.config.untested) for match in change.matches]
    return change.untested and (len(lists) < 2 or all(each.matching(change.path) for each in lists))
