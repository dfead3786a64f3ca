"""Drafts the files that a repository still lacks, and tries them in memory."""

from dataclasses import dataclass, field

from agent_eval.authoring.doctor.access import usual_keys
from agent_eval.authoring.doctor.gates import Workflows
from agent_eval.authoring.init import texts
from agent_eval.authoring.init.address import Address
from agent_eval.authoring.init.cases import Existing, evals_of, starter_case, starter_skill
from agent_eval.authoring.init.places import free_place, obstacle
from agent_eval.authoring.init.providers import AgentChoice
from agent_eval.authoring.init.survey import OWN_INSTRUCTIONS, Survey, program
from agent_eval.authoring.init.watching import untested_paths, watched_paths
from agent_eval.authoring.init.workflow import workflow_text
from agent_eval.config.loading import Rules, RulesLoader
from agent_eval.core.errors import FatalError
from agent_eval.core.options import DEFAULT_CONFIG
from agent_eval.repo.patterns import Patterns
from agent_eval.repo.skills import Skill
from agent_eval.repo.tree import Entry, Tree

_WORKFLOWS = (".github/workflows/agent-eval.yml", ".github/workflows/agent-eval-gate.yml")
_CASE_FOLDERS = ("evals", "agent-evals")


@dataclass
class Draft:
    found: Tree
    address: Address
    files: dict[str, str] = field(default_factory=dict)
    workflow: str | None = None
    starter: str | None = None
    """The paths of those two, if they are new."""
    agent: AgentChoice | None = None
    first_instructions: str | None = None
    skills: list[Skill] = field(default_factory=list)
    unloaded_skills: list[Skill] = field(default_factory=list)
    starter_skill: Skill | None = None
    skill_evals: Existing = field(default_factory=Existing)

    @property
    def tree(self) -> Tree:
        """The repository as it would be."""
        return self.found.changed({path: Entry.of(text.encode()) for path, text in self.files.items()})

    def rules(self) -> Rules:
        rules = RulesLoader(DEFAULT_CONFIG).load(self.tree)
        assert rules
        return rules

    def add(self, text: str, *places: str) -> str:
        path = free_place(self.found.git.folder, *places)
        self.files[path] = text
        return path


def existing_config(tree: Tree) -> str | None:
    named = (gate.config for gate in Workflows(tree).gates if gate.config)
    return next(filter(tree.file, (DEFAULT_CONFIG, *named)), None)


def has_gate(tree: Tree) -> bool:
    workflows = Workflows(tree)
    return bool(workflows.unreadable) or any(gate.on_pull_requests for gate in workflows.gates)


def key_names(rules: Rules) -> list[str]:
    return list(dict.fromkeys(name for suite in rules.suites.values() for name in usual_keys(suite.config)))


def add_workflow(draft: Draft) -> None:
    if has_gate(draft.found):
        return
    rules = draft.rules()
    for_codex = any(suite.config.agent.type == "codex" for suite in rules.suites.values())
    text = workflow_text(draft.address, key_names(rules), for_codex=for_codex)
    draft.workflow = draft.add(text, *_WORKFLOWS)


def add_set_up(draft: Draft, survey: Survey, choice: AgentChoice, *, use_skill_evals: bool) -> None:
    kind, draft.agent = choice.type, choice
    if not survey.has_files_for(kind):
        _require_nothing_else(survey, kind)
        draft.first_instructions = draft.add(texts.FIRST_INSTRUCTIONS, OWN_INSTRUCTIONS[kind])
        survey = Survey(draft.tree)
    draft.skills, draft.unloaded_skills = survey.skills(kind), survey.unloaded_skills(kind)
    if use_skill_evals:
        draft.skill_evals = skill_evals(survey, kind)
    pattern, own = _own_cases(draft)
    cases = [*own.cases, *draft.skill_evals.cases]
    tied = {name for case in cases for name in case.skill}
    tested = [skill for skill in draft.skills if not tied.isdisjoint(skill.names)]
    if not own.files:
        draft.starter_skill = starter_skill(survey.tree, kind, draft.skills, tested)
        text = texts.cases_text(starter_case(survey, kind, draft.starter_skill), draft.address)
        draft.starter = draft.add(text, pattern.replace("*", "cases"))
    config = {
        "paths": watched_paths(survey, kind),
        "cases": [pattern, *draft.skill_evals.patterns(survey.tree)],
        "agent": choice.agent(survey),
        "judge": choice.judge() if any(case.needs_judge for case in cases) else None,
    }
    draft.add(texts.config_text(config, draft.address), DEFAULT_CONFIG)
    add_workflow(draft)
    # Last, and by the gate's own classification: in a repository that is one skill, every file counts.
    untested = untested_paths(draft.tree, kind, survey.plugins(kind), tested, draft.starter_skill)
    draft.files[DEFAULT_CONFIG] = texts.config_text(config | {"untested": untested}, draft.address)


def skill_evals(survey: Survey, kind: str) -> Existing:
    found = Existing()
    for path in dict.fromkeys(filter(None, (evals_of(survey.tree, skill) for skill in survey.skills(kind)))):
        found.add(survey.tree, path)
    return found


def _require_nothing_else(survey: Survey, kind: str) -> None:
    best = survey.best_type()
    if survey.has_files_for(best):
        title = "The chat agent" if kind == "chat" else program(kind).program.title
        raise FatalError(
            f"{title} loads none of this repository's agent files. Nothing was written.",
            fix=f"Use `--agent {best}`, or add `{OWN_INSTRUCTIONS[kind]}` first.",
        )


def _own_cases(draft: Draft) -> tuple[str, Existing]:
    """A pattern that matches no other tool's files, and the cases that it finds already."""
    tree = draft.found
    obstacles: list[FatalError] = []
    for folder in _CASE_FOLDERS:
        pattern, found = f"{folder}/*.yml", Existing()
        for name in filter(Patterns([pattern]).matching, tree.walk(folder)):
            found.add(tree, name)
        if found.unreadable:
            obstacles += found.unreadable.values()
        elif not found.files and (problem := obstacle(tree.git.folder, f"{folder}/cases.yml")):
            obstacles.append(problem)
        else:
            return pattern, found
    raise obstacles[0]
