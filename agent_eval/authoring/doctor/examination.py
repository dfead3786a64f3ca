"""Runs every check on a working tree."""

from contextlib import suppress
from pathlib import Path

from agent_eval.authoring.doctor.coverage import Coverage
from agent_eval.authoring.doctor.diagnosis import Diagnosis, Flaw
from agent_eval.authoring.doctor.gates import Gate, Workflows
from agent_eval.authoring.doctor.names import name_flaws
from agent_eval.authoring.doctor.protection import (
    NotAsked,
    Protection,
    check_required,
    connection,
    read_protection,
    status_notes,
)
from agent_eval.authoring.doctor.workflows import no_gate, placeholder_notes, workflow_flaws
from agent_eval.config.loading import Rules, RulesLoader
from agent_eval.core.errors import FatalError
from agent_eval.core.masking import Secrets
from agent_eval.core.options import DEFAULT_CONFIG
from agent_eval.repo.git import Git, GitFailed
from agent_eval.repo.local import working_tree
from agent_eval.repo.tree import Tree
from agent_eval.runtime.session import open_session

_NOT_CHECKED = "Not checked: whether the default branch requires the gate."


def diagnose(
    folder: Path, config: str | None = None, *, ask_github: bool = False, secrets: Secrets | None = None
) -> Diagnosis:
    """Without `config`, it goes through each config that a workflow names."""
    diagnosis = Diagnosis()
    with open_session(secrets or Secrets()) as session:
        tree = working_tree(session, folder)
        workflows = Workflows(tree)
        gates = [gate for gate in workflows.gates if _may_use(gate, config)]
        paths = [config] if config else _configs(gates)
        rules = {path: loaded for path in paths if (loaded := _examine_rules(tree, path, diagnosis))}
        protection = _protection(tree.git, session.secrets, diagnosis) if ask_github else None
        branches = [protection.branch] if protection else _default_branches(tree.git)
        diagnosis.findings += [*workflows.unreadable, *workflow_flaws(gates, workflows.jobs, rules, branches)]
        diagnosis.notes += placeholder_notes(gates)
        deciding = [gate for gate in gates if gate.decides]
        if protection:
            check_required(deciding, protection, diagnosis)
        else:
            diagnosis.notes += status_notes(deciding)
        if not deciding and protection and any("agent-eval" in path for path in protection.workflows):
            diagnosis.notes.append("Not checked: the gate's workflow, which a ruleset takes from elsewhere.")
        elif not deciding and not workflows.unreadable:
            diagnosis.findings.append(no_gate(gates))
    diagnosis.findings = sorted(dict.fromkeys(diagnosis.findings), key=lambda f: (f.path or "", f.line or 0))
    return diagnosis


def _may_use(gate: Gate, config: str | None) -> bool:
    """A name that leads to no file may be a misspelling of this config."""
    return not config or not gate.config or gate.tree.file(gate.config) in (None, gate.tree.file(config))


def _configs(gates: list[Gate]) -> list[str]:
    named = {g.config for g in gates if g.config and (g.tree.file(g.config) or not g.input("config"))}
    return sorted(named) or [DEFAULT_CONFIG]


def _examine_rules(tree: Tree, path: str, diagnosis: Diagnosis) -> Rules | None:
    try:
        rules = RulesLoader(path).load(tree)
    except FatalError as problem:
        diagnosis.findings.append(Flaw.of("invalid-rules", problem))
        diagnosis.notes.append(f"Not checked until `{path}` loads: its patterns, skills and keys.")
        return None
    if rules is None:
        fix = "Create it with `agent-eval init`, or name another with `--config`."
        diagnosis.findings.append(Flaw("no-config", "There is no such config.", fix, path))
        return None
    diagnosis.findings += name_flaws(rules)
    Coverage(rules).add_to(diagnosis)
    return rules


def _protection(git: Git, secrets: Secrets, diagnosis: Diagnosis) -> Protection | None:
    try:
        return read_protection(connection(git, secrets))
    except NotAsked as needed:
        diagnosis.notes.append(f"{_NOT_CHECKED} {needed}")
    except FatalError as problem:
        fix = "The token must be able to read the repository's metadata and contents."
        diagnosis.errors.append(f"{_NOT_CHECKED} {problem.cause} {fix}")
    return None


def _default_branches(git: Git) -> list[str]:
    """The default branch, or where the clone does not say, those that could be it."""
    with suppress(GitFailed):
        return [git.text("symbolic-ref", "refs/remotes/origin/HEAD").removeprefix("refs/remotes/origin/")]
    usual = ("main", "master", "trunk", "develop")
    return [name for name in usual if git.commit(name) or git.commit(f"origin/{name}")]
