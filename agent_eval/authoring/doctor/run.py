"""Runs every check on a working tree."""

from pathlib import Path

from agent_eval.agents.trying import try_agent
from agent_eval.authoring.doctor.config_checks import Coverage, name_findings
from agent_eval.authoring.doctor.gate_steps import GateStep, Workflows
from agent_eval.authoring.doctor.protection import ask_for_protection, check_required
from agent_eval.authoring.doctor.results import DoctorResult, SetupFinding
from agent_eval.authoring.doctor.workflow_checks import no_gate, workflow_findings, workflow_notes
from agent_eval.config.loading import Rules, RulesLoader
from agent_eval.core.errors import FatalError
from agent_eval.core.masking import Secrets
from agent_eval.core.options import DEFAULT_CONFIG
from agent_eval.plan.lint.gate import all_problems
from agent_eval.repo.local import default_branches, working_tree
from agent_eval.repo.tree import Tree
from agent_eval.runtime.session import Session, open_session


def diagnose(
    folder: Path,
    config: str | None = None,
    *,
    ask_github: bool = False,
    tries: bool = False,
    secrets: Secrets | None = None,
) -> DoctorResult:
    """Without `config`, it goes through each config that a workflow names."""
    result = DoctorResult()
    with open_session(secrets or Secrets()) as session:
        tree = working_tree(session, folder)
        workflows = Workflows(tree)
        gates = [gate for gate in workflows.gates if _may_use(gate, config)]
        paths = [config] if config else _configs(gates)
        rules = {path: loaded for path in paths if (loaded := _check_rules(tree, path, result))}
        for loaded in rules.values():
            _try_agents(loaded, session if tries else None, result)
        protection = ask_for_protection(tree.git, session.secrets, result) if ask_github else None
        branches = [protection.branch] if protection else default_branches(tree.git)
        result.findings += [*workflows.unreadable, *workflow_findings(gates, workflows.jobs, rules, branches)]
        result.notes += workflow_notes(gates)
        deciding = [gate for gate in gates if gate.decides]
        check_required(deciding, protection, result)
        if not deciding and protection and any("agent-eval" in path for path in protection.workflows):
            result.notes.append("Not checked: the gate's workflow, which a ruleset takes from elsewhere.")
        elif not deciding and not workflows.unreadable:
            result.findings.append(no_gate(gates))
    result.findings = sorted(dict.fromkeys(result.findings), key=lambda f: (f.path or "", f.line or 0))
    result.lint = list(dict.fromkeys(result.lint))
    return result


def _may_use(gate: GateStep, config: str | None) -> bool:
    """A name that leads to no file may be a misspelling of this config."""
    return not config or not gate.config or gate.tree.file(gate.config) in (None, gate.tree.file(config))


def _configs(gates: list[GateStep]) -> list[str]:
    named = {g.config for g in gates if g.config and (g.tree.file(g.config) or not g.input("config"))}
    return sorted(named) or [DEFAULT_CONFIG]


def _check_rules(tree: Tree, path: str, result: DoctorResult) -> Rules | None:
    try:
        rules = RulesLoader(path).load(tree)
    except FatalError as problem:
        result.findings.append(SetupFinding.of("invalid-rules", problem))
        result.notes.append(f"Not checked until `{path}` loads: its patterns, skills and keys.")
        return None
    if rules is None:
        fix = "Create it with `agent-eval init`, or name another with `--config`."
        result.findings.append(SetupFinding("no-config", "There is no such config.", fix, path))
        return None
    result.findings += name_findings(rules)
    Coverage(rules).add_to(result)
    for each in all_problems(tree, [suite.config for suite in rules.suites.values()]):
        result.lint.append(SetupFinding(each.kind, each.cause, each.fix, each.path, each.line))
    return rules


def _try_agents(rules: Rules, session: Session | None, result: DoctorResult) -> None:
    for suite in rules.suites.values():
        agent, about = suite.config.agent, f"Suite `{suite.name}`: " if suite.name else ""
        if session and agent.is_own_code:
            seen = try_agent(agent, rules.tree, suite.config.timeout_s, session)
            result.notes += (about + fact for fact in seen.facts())
            for kind, key, cause, fix in seen.problems(agent):
                line = rules.line(suite.name, "agent", key)
                result.findings.append(SetupFinding(kind, cause, fix, rules.path, line))
        elif session:
            result.notes.append(f"{about}Not tried: `--try` is for a `command` or `http` agent.")
        elif agent.is_own_code:
            result.notes.append(f"{about}Not checked: whether the agent works. `--try` runs it, with no key.")
