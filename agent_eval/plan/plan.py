"""The plan of a run: all that is known before any trial."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

from agent_eval.agents.registry import INSTRUCTIONS
from agent_eval.config.effective import EffectiveRules, OtherEdits, effective_rules
from agent_eval.config.suites import EffectiveSuite
from agent_eval.core.finding import Finding
from agent_eval.core.options import Options
from agent_eval.core.results import PermissionChange
from agent_eval.plan.acceptance import Acceptances
from agent_eval.plan.behaviour import Change, ChangeClassifier
from agent_eval.plan.missed_cases import missed_case_files
from agent_eval.plan.prompts import require_prompts
from agent_eval.plan.selection import Selection, narrowed, select
from agent_eval.repo.patterns import Patterns
from agent_eval.repo.skills import SKILL_FILE
from agent_eval.repo.tree import Sides
from agent_eval.runtime.session import Session

_IN_LOWER_CASE = tuple(name.lower() for name in (SKILL_FILE, *INSTRUCTIONS))
_NO_VERDICT = "Only the cases named by `--case` and `--tag` count here. This is no verdict on the change."


@dataclass(frozen=True)
class Plan:
    sides: Sides
    suites: list[EffectiveSuite]
    changes: list[Change]
    selections: list[Selection]
    permissions: list[PermissionChange]
    findings: list[Finding]
    acceptances: Acceptances
    notes: list[str]


def make_plan(sides: Sides, options: Options, session: Session | None = None) -> Plan:
    """With a session, base's guards may run, to see whether they pass only with the change's other edits."""
    observe = partial(_other_edits, sides, session) if session and options.may_run_head else None
    rules = effective_rules(sides, options.config, options.running, observe)
    changed = ChangeClassifier(sides)
    changes = changed.classified_by(rules.suites)
    changes_by_head = changed.classified_by(rules.head_suites) if rules.findings or options.narrowed else []
    token_files = _files_for_token(rules, [*changes, *changes_by_head], changed.paths)
    lint = _lint(sides, rules.suites, changes)
    # A deleted file may be what a `lint` finding is about.
    token_files.update(path for path in changed.paths if lint and path not in sides.head.entries)
    acceptances = Acceptances(sides, token_files, options.acceptances, self_accept=rules.self_accept)
    acceptances.apply(rules.findings)

    use_heads, notes = _choose_rules(rules, narrowed=options.narrowed)
    suites, changes = (rules.head_suites, changes_by_head) if use_heads else (rules.suites, changes)
    selections = _selections(sides, suites, changes, options)
    permissions = _permission_changes(sides, changes)
    lint = _lint(sides, suites, changes) if use_heads else lint
    findings = [*rules.findings, *lint, *(_widening(change) for change in permissions if change.widens)]
    # A file that never runs is reported when it changes, and whenever cases run.
    looked_at = sides.head.entries if selections else changed.paths
    for problem in missed_case_files(sides.head, [suite.config for suite in rules.head_suites], looked_at):
        raise problem
    # With open findings base's checks apply, and this change may be the one that fixes them.
    if selections and (options.narrowed or all(finding.accepted for finding in rules.findings)):
        from agent_eval.plan.negative_checks import name_findings

        findings += name_findings(sides, selections, suites, options.config)
    return Plan(sides, suites, changes, selections, permissions, findings, acceptances, notes)


def _choose_rules(rules: EffectiveRules, *, narrowed: bool) -> tuple[bool, list[str]]:
    """Whether head's rules are used as written, and the notes for the report."""
    notes = list(rules.notes)
    accepted = bool(rules.findings) and all(finding.accepted for finding in rules.findings)
    if accepted:
        notes.append(
            "Head's rules were used." if rules.head_suites else "Head has no config, so no case was run."
        )
    elif narrowed:
        # Whoever works on a case wants to see it run as edited. The findings still stand.
        for finding in rules.findings:
            finding.fix = "Head's version was used here. A whole run uses base's until this is accepted."
    if narrowed:
        notes.append(_NO_VERDICT)
    return accepted or narrowed, notes


def _other_edits(
    sides: Sides, session: Session, suites: list[EffectiveSuite]
) -> dict[str | None, OtherEdits]:
    if not any(
        any(guard.run for guard in suite.config.guards) or any(each.case.commands for each in suite.cases)
        for suite in suites
    ):
        return {}
    from agent_eval.plan.other_edits import other_edits

    return other_edits(sides, session, suites)


def _files_for_token(rules: EffectiveRules, changes: list[Change], changed: Collection[str]) -> set[str]:
    """The changed files that an accept token covers: behaviour and rules, by either side's config."""
    rule_files = {path for suite in (*rules.suites, *rules.head_suites) for path in suite.rule_files}
    rule_files.update(finding.path for finding in rules.findings if finding.path)
    return {change.path for change in changes if change.is_behaviour} | rule_files.intersection(changed)


def _selections(
    sides: Sides, suites: list[EffectiveSuite], changes: list[Change], options: Options
) -> list[Selection]:
    run_all = options.run_all or options.narrowed
    selections = list(filter(None, (select(sides, suite, changes, run_all=run_all) for suite in suites)))
    if options.narrowed:
        selections = narrowed(selections, options.only_cases, options.only_tags)
    for selection in selections:
        require_prompts(sides, selection.suite.config.agent, options.config)
    return selections


def _lint(sides: Sides, suites: list[EffectiveSuite], changes: list[Change]) -> list[Finding]:
    def may_break(change: Change) -> bool:
        old, new = (tree.entries.get(change.path) for tree in sides)
        is_misnamed = change.path.lower().endswith(_IN_LOWER_CASE)
        return change.is_behaviour or is_misnamed or not new or bool(old and old.mode != new.mode)

    if not suites or not any(map(may_break, changes)):
        return []
    from agent_eval.plan.lint.gate import lint_findings

    return lint_findings(sides, [suite.config for suite in suites], {change.path for change in changes})


def _permission_changes(sides: Sides, changes: list[Change]) -> list[PermissionChange]:
    behaviour = {change.path: change.names for change in changes if change.is_behaviour}
    if not behaviour:
        return []
    from agent_eval.plan.permissions.diff import permission_changes

    return permission_changes(sides, behaviour)


def _widening(change: PermissionChange) -> Finding:
    message = change.words[0].upper() + change.words[1:]
    return Finding(
        gate="permissions",
        kind="more-permissions",
        message=message,
        path=change.path,
        line=change.line,
        acceptable=True,
    )


def needs_no_trials(plan: Plan, options: Options) -> bool:
    """Whether base has waived evaluation for all that a fork changes, so that no maintainer is needed."""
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
