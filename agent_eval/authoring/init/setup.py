"""Prepares the files that a repository lacks in memory, then writes all of them or none."""

import os
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from agent_eval.agents.agent import AgentSettings
from agent_eval.agents.registry import FACTS
from agent_eval.agents.trying import Seen
from agent_eval.authoring.doctor.gate_steps import Workflows
from agent_eval.authoring.init import templates
from agent_eval.authoring.init.action_ref import ActionRef
from agent_eval.authoring.init.cases import (
    ExistingCases,
    other_evals,
    skill_evals,
    starter_case,
    starter_skill,
)
from agent_eval.authoring.init.choices import AgentChoice
from agent_eval.authoring.init.own_agent import NO_RUN, OwnAgent
from agent_eval.authoring.init.paths import source_paths, untested_paths, watched_paths
from agent_eval.authoring.init.scan import OWN_INSTRUCTIONS, RepositoryScan
from agent_eval.authoring.new_files import write_all
from agent_eval.config.loading import Rules, RulesLoader
from agent_eval.core.errors import FatalError
from agent_eval.core.options import DEFAULT_CONFIG
from agent_eval.repo.git import Git, GitFailed
from agent_eval.repo.local import default_branches
from agent_eval.repo.patterns import Patterns
from agent_eval.repo.skills import Skill
from agent_eval.repo.tree import Entry, Tree

PROBES = 3
_WORKFLOWS = (".github/workflows/agent-eval.yml", ".github/workflows/agent-eval-gate.yml")
_OTHER_WORKFLOWS = {
    "keep_cache.yml": ".github/workflows/agent-eval-keep-cache.yml",
    "commands.yml": ".github/workflows/agent-eval-commands.yml",
}
_TRY_AGAIN = "Fix that, and run `agent-eval init` again."


@dataclass
class Setup:
    original: Tree
    action: ActionRef
    files: dict[str, str] = field(default_factory=dict)
    workflow: str | None = None
    starter: str | None = None
    """The paths of those two, if they are new."""
    agent: AgentChoice | None = None
    seen: Seen | None = None
    """What its own agent did, if that was tried."""
    first_instructions: str | None = None
    skills: list[Skill] = field(default_factory=list)
    unloaded_skills: list[Skill] = field(default_factory=list)
    starter_skill: Skill | None = None
    skill_evals: ExistingCases = field(default_factory=ExistingCases)
    other_evals: list[str] = field(default_factory=list)

    @property
    def own(self) -> OwnAgent | None:
        return self.agent.own if self.agent else None

    @property
    def tree(self) -> Tree:
        """The repository as it would be."""
        return self.original.changed({path: Entry.of(text.encode()) for path, text in self.files.items()})

    def rules(self) -> Rules:
        rules = RulesLoader(DEFAULT_CONFIG).load(self.tree)
        assert rules
        return rules

    def add(self, text: str, *places: str) -> str:
        """At the first of these paths where a new file would harm nothing, and reach the repository."""
        problems = []
        for path in places:
            if not (problem := _cannot_add(self.original.git.folder, path)):
                self.files[path] = text
                return path
            problems.append(problem)
        raise problems[0]

    def write(self) -> None:
        write_all(self.original.git.folder, self.files, _TRY_AGAIN)


def existing_config(tree: Tree) -> str | None:
    named = (gate.config for gate in Workflows(tree).gates if gate.config)
    return next(filter(tree.file, (DEFAULT_CONFIG, *named)), None)


def key_names(rules: Rules) -> list[str]:
    """What a new workflow passes."""
    keys = []
    for suite in rules.suites.values():
        for user in filter(None, (suite.config.agent, suite.config.judge)):
            keys += user.usual_keys() if isinstance(user, AgentSettings) else user.required_variables()
    return list(dict.fromkeys(keys))


def add_workflow(setup: Setup) -> None:
    workflows = Workflows(setup.original)
    if workflows.unreadable or any(gate.on_pull_requests for gate in workflows.gates):
        return
    rules = setup.rules()
    programs = filter(None, (FACTS.get(suite.config.agent.type) for suite in rules.suites.values()))
    own = setup.own
    text = partial(
        templates.workflow_text,
        action=setup.action,
        key_names=key_names(rules),
        needs_namespaces=any(program.needs_user_namespaces for program in programs),
        on_runner=bool(own and (own.is_node or own.step or own.run == NO_RUN)),
        step=own.step if own else None,
        branches=default_branches(setup.original.git),
    )
    setup.workflow = setup.add(text("workflow.yml"), *_WORKFLOWS)
    rerun = f"rerun: {Path(setup.workflow).name}"
    for template, path in _OTHER_WORKFLOWS.items():
        if not _cannot_add(setup.original.git.folder, path):
            setup.files[path] = text(template).replace("rerun: agent-eval.yml", rerun)


def add_config_and_cases(
    setup: Setup, scan: RepositoryScan, choice: AgentChoice, *, use_skill_evals: bool
) -> None:
    kind, setup.agent = choice.type, choice
    if not scan.has_files_for(kind):
        _require_nothing_else(scan, kind)
        setup.first_instructions = setup.add(templates.FIRST_INSTRUCTIONS, OWN_INSTRUCTIONS[kind])
        scan = RepositoryScan(setup.tree)
    setup.skills, setup.unloaded_skills = scan.skills(kind), scan.unloaded_skills(kind)
    if use_skill_evals:
        setup.skill_evals = skill_evals(scan, kind)
    pattern, own = _own_cases(setup)
    known = [*own.files, *setup.skill_evals.files, *setup.skill_evals.unreadable]
    setup.other_evals = other_evals(scan.tree, known)
    cases = [*own.cases, *setup.skill_evals.cases]
    tied = {name for case in cases for name in case.skill}
    tested = [skill for skill in setup.skills if not tied.isdisjoint(skill.names)]
    if not own.files:
        setup.starter_skill = starter_skill(scan.tree, kind, setup.skills, tested)
        text = templates.cases_text(starter_case(scan, kind, setup.starter_skill), setup.action)
        setup.starter = setup.add(text, pattern.replace("*", "cases"))
    config = {
        "paths": source_paths(choice.own.sources) if choice.own else watched_paths(scan, kind),
        "cases": [pattern, *setup.skill_evals.patterns(scan.tree)],
        "agent": choice.agent(scan),
        "judge": choice.judge(grades=any(case.needs_judge for case in cases)),
        "probes": PROBES,
    }
    setup.add(templates.config_text(config, setup.action), DEFAULT_CONFIG)
    add_workflow(setup)
    # Last, and by the gate's own classification: in a repository that is one skill, every file counts.
    untested = untested_paths(setup.tree, kind, scan.plugins(kind), tested, setup.starter_skill)
    setup.files[DEFAULT_CONFIG] = templates.config_text(config | {"untested": untested}, setup.action)


def _require_nothing_else(scan: RepositoryScan, kind: str) -> None:
    best = scan.best_type()
    if scan.has_files_for(best):
        title = "The chat agent" if kind == "chat" else FACTS[kind].title
        raise FatalError(
            f"{title} loads none of this repository's agent files. Nothing was written.",
            fix=f"Use `--agent {best}`, or add `{OWN_INSTRUCTIONS[kind]}` first.",
        )


def _own_cases(setup: Setup) -> tuple[str, ExistingCases]:
    """A pattern that matches no other tool's files, and the cases that it finds already."""
    tree = setup.original
    errors: list[FatalError] = []
    # setuptools would take a new `evals` for a second package, and refuse to install the project.
    is_installed = setup.own and not setup.own.is_node and not tree.walk("evals")
    folders = ["agent-evals"] if is_installed else ["evals", "agent-evals"]
    for folder in folders:
        pattern, found = f"{folder}/*.yml", ExistingCases()
        for name in filter(Patterns([pattern]).matching, tree.walk(folder)):
            found.add(tree, name)
        if found.unreadable:
            errors += found.unreadable.values()
        elif not found.files and (problem := _cannot_add(tree.git.folder, f"{folder}/cases.yml")):
            errors.append(problem)
        else:
            return pattern, found
    raise errors[0]


def _cannot_add(root: Path, path: str) -> FatalError | None:
    if not (why := _why_not(root, path)):
        return None
    return FatalError(f"This file cannot be added: {why}. Nothing was written.", fix=_TRY_AGAIN, path=path)


def _why_not(root: Path, path: str) -> str | None:
    for folder in Path(path).parents[:-1]:
        if (root / folder).is_symlink() or (root / folder).is_file():
            return f"`{folder}` is a file or a symlink"
        # One that is not checked out is an empty folder, which only the index knows.
        listed = Git(root).text("ls-files", "-z", "--stage", "--", str(folder)).split("\0")
        if (root / folder / ".git").exists() or any(each.endswith(f"\t{folder}") for each in listed):
            return f"`{folder}` is a submodule"
    try:
        Git(root).output("check-ignore", "--quiet", "--", path)
    except GitFailed:
        return "something else has its name" if os.path.lexists(root / path) else None
    return "git ignores it"
