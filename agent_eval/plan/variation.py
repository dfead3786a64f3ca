"""The plan of `compare`: two sides made from one tree, with none of a pull request's gates."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

from agent_eval.agents.agent import AgentSettings
from agent_eval.agents.programs.claude_code_plugins import usable_plugins
from agent_eval.checks.check import Check
from agent_eval.checks.code import CodeCheck
from agent_eval.checks.rubric import Rubric
from agent_eval.checks.tools import SkillNotUsed, SkillUsed, fits
from agent_eval.config.case_files import read_rules_file
from agent_eval.config.comparison import repriced
from agent_eval.config.overrides import FOR_BOTH_SIDES, overridden
from agent_eval.config.settings import parse_config
from agent_eval.config.suites import EffectiveCase, EffectiveSuite
from agent_eval.core import text
from agent_eval.core.errors import FatalError
from agent_eval.core.gates import Gates
from agent_eval.core.keys import key_of
from agent_eval.core.options import Options
from agent_eval.core.schema import did_you_mean
from agent_eval.plan.plan import Plan, make_plan
from agent_eval.plan.prompts import require_prompts
from agent_eval.plan.selection import Selection
from agent_eval.repo.readers.yaml_reader import read_yaml
from agent_eval.repo.skills import Skill, find_skills, skill_file_at
from agent_eval.repo.tree import Entry, Sides, Tree
from agent_eval.runtime.session import Session

# In the JSON of a step or a check, or in JavaScript that this holds.
_SKILL_TOOL = re.compile(r"""(?:"(?:tool|name)":|===? ?)\\?["'](?:Skill|(?:activate_|load_)?skill)\\?["']""")


def variation_plan(tree: Tree, options: Options, session: Session) -> Plan:
    plan = make_plan(Sides(tree, tree), replace(options, run_all=True))
    config = parse_config(read_yaml(options.config, read_rules_file(tree, options.config)))
    updates = overridden(config, options.settings)
    skills = [skill for name in options.without for skill in _named_skills(tree, name)]
    uses, base = _SkillUses(skills, tree) if skills else None, _without(tree, skills)
    notes = [f"Base is without {text.names(list(options.without))}."] if options.without else []
    selections = []
    for selection in plan.selections:
        update = updates.get(selection.suite.name, {})
        if skills or "agent" in update:
            cases = list(filter(None, map(uses.left_of, selection.cases))) if uses else selection.cases
            suite = _varied(replace(selection.suite, cases=cases), update, session)
            require_prompts(plan.sides, suite.config.agent, options.config)
            notes += _notes(suite, update, selection.cases)
            suite = replace(suite, base_agent=_with_plugins_left(suite.base_agent, tree, base))
            selections += [Selection(suite, cases, [])] if cases else []
    if not selections:
        fix = "Set a key under `agent`."
        if skills:
            fix = "Add a case that does not load the skill by name or in `steps`, and that checks the result."
        raise FatalError("No case could show a difference between the two sides.", fix=fix)
    # The other suites stay, since their case files are hidden from the agent too.
    varied = {each.suite.name: each.suite for each in selections}
    return replace(
        plan,
        sides=Sides(base, _marked(tree, options)),
        suites=[varied.get(suite.name, suite) for suite in plan.suites],
        selections=selections,
        findings=[],
        notes=list(dict.fromkeys(notes)),
    )


def _marked(tree: Tree, options: Options) -> Tree:
    """The same files, with another id for the config, so that `AGENT_EVAL_SIDE` differs between the sides."""
    entry = tree.entries[path := tree.file(options.config) or options.config]
    return tree.changed({path: Entry(entry.mode, key_of(entry.oid, options.settings), tree.content(entry))})


def _varied(suite: EffectiveSuite, update: dict[str, Any], session: Session) -> EffectiveSuite:
    base = suite.base_agent
    agent: AgentSettings = update.get("agent", base)
    if getattr(agent, "price", None) == getattr(base, "price", None):
        agent = repriced(base, agent)
    # Cost and time are shown, and make neither side worse.
    gates = Gates(min_score=0, min_critical_pass_rate=0, max_cost_increase=None, max_latency_increase=None)
    fixed = {"agent": agent.resolved(base, session), "gates": gates, "guards": [], "probes": 0}
    return replace(suite, config=suite.config.model_copy(update=update | fixed))


def _notes(suite: EffectiveSuite, update: Collection[str], written: list[EffectiveCase]) -> list[str]:
    base, head = (dict(agent) for agent in suite.agents)
    # Only names and versions are shown: another value may hold a key.
    differences = [
        f"`agent.{key}` {text.name(head[key])} in place of {text.name(base.get(key) or 'the default')}"
        if key in ("type", "model", "version") and head[key]
        else f"another `agent.{key}`"
        for key in head
        if head[key] != base.get(key)
    ]
    notes = []
    if "agent" in update:
        same = "`--set` gives the agent the settings that it has already."
        notes.append(f"Head has {text.listed(differences)}." if differences else same)
    if shared := [key for key in FOR_BOTH_SIDES if key in update]:
        notes.append(f"What is set for {text.names(shared)} applies to both sides.")
    kept = {entry.case.id: entry for entry in suite.cases}
    if gone := [entry.case.id for entry in written if entry.case.id not in kept]:
        notes.append(f"Left out, as they load the skill or check only its use: {text.names(gone)}.")
    if cut := [entry.case.id for entry in written if kept.get(entry.case.id, entry) is not entry]:
        notes.append(f"Base cannot use the skill, so checks of its use were left out of {text.names(cut)}.")
    return notes


def _named_skills(tree: Tree, name: str) -> list[Skill]:
    """By its name or its path. A repository may hold a copy for each program."""
    skills = find_skills(tree, [""])
    files = {tree.file(name), tree.file(f"{name}/SKILL.md")} if "/" in name else set()
    if found := [skill for skill in skills if name in skill.names or tree.file(skill.path) in files]:
        return found
    known = sorted({skill.name for skill in skills})
    fix = (
        did_you_mean(name, known)
        if known
        else "A skill is a folder with a SKILL.md that git does not ignore."
    )
    raise FatalError(f"There is no skill `{name}`.", fix=fix)


def _without(tree: Tree, skills: list[Skill]) -> Tree:
    """Also without the links to them. A skill at the root loses only its SKILL.md."""
    files = {tree.file(skill.path) for skill in skills}

    def belongs(path: str) -> bool:
        owner = skill_file_at(tree, f"{path}/-") or ""
        return tree.file(path) in files or ("/" in owner and tree.file(owner) in files)

    return tree.changed(dict.fromkeys(filter(belongs, tree.entries))) if skills else tree


def _with_plugins_left(agent: AgentSettings, tree: Tree, base: Tree) -> AgentSettings:
    """A plugin may have been nothing but the skill."""
    folders = list(agent.plugin_folders())
    left = [each for each in folders if usable_plugins(base, (each,)) or not usable_plugins(tree, (each,))]
    return agent if left == folders else agent.model_copy(update={"plugins": left})


class _SkillUses:
    """Finds what in a case is about these skills themselves. It would decide the result, whatever they do."""

    def __init__(self, skills: list[Skill], tree: Tree) -> None:
        self._names = {name for skill in skills for name in skill.names if name}
        self._others = {name for skill in find_skills(tree, [""]) for name in skill.names} - self._names
        own = [f"{skill.folder}/" if "/" in skill.path else skill.path for skill in skills]
        self._files = re.compile(rf"(?<![\w-])(?:{_any(own)}|skills/{_any(self._names)}(?![\w-]))")
        self._command = re.compile(rf"(?<!\S)[/$](?:[\w-]+:)?{_any(self._names)}(?![\w/-])")

    def left_of(self, entry: EffectiveCase) -> EffectiveCase | None:
        """None if base could not even start the case, or no check is left."""
        case = entry.case
        said = "\n".join([*(each.content for each in case.input), *(each.say for each in case.replies)])
        if self._command.search(said) or self._files.search(f"{said}\n{case.setup or ''}"):
            return None
        if any(self._is_in(step.model_dump_json(exclude={"say"})) for step in case.steps):
            return None
        replies = [each.model_copy(update={"checks": self._checks(each.checks)}) for each in case.replies]
        left = case.model_copy(update={"checks": self._checks(case.checks), "replies": replies})
        if left.all_checks == case.all_checks:
            return entry
        return replace(entry, case=left) if left.all_checks else None

    def _checks(self, checks: Sequence[Check]) -> list[Check]:
        kept: list[Check] = []
        for check in checks:
            if isinstance(check, SkillUsed | SkillNotUsed):
                if others := [name for name in getattr(check, check.name()) if not self._fits(name)]:
                    kept.append(check.model_copy(update={check.name(): others}))
            elif isinstance(check, Rubric):
                kept += [] if check.is_preset else [check]
            elif (isinstance(check, CodeCheck) and check.file) or not self._is_in(check.model_dump_json()):
                kept.append(check)
        return kept

    def _fits(self, pattern: str) -> bool:
        return any(fits(pattern.rpartition(":")[2], name) for name in self._names)

    def _is_in(self, written: str) -> bool:
        """One of their files, or a call of the tool for skills that is not for another skill."""
        words = set(re.findall(r"[\w-]+", _SKILL_TOOL.sub("", written)))
        is_ours = not words.isdisjoint(self._names) or words.isdisjoint(self._others)
        return bool(self._files.search(written) or (_SKILL_TOOL.search(written) and is_ours))


def _any(texts: Iterable[str]) -> str:
    return f"(?:{'|'.join(map(re.escape, texts))})"
