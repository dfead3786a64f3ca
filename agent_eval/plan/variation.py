"""The plan of `compare`: two sides made from one tree, with none of a pull request's gates."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from agent_eval.agents.agent import AgentSettings
from agent_eval.checks.tools import SkillUsed, fits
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

# Cost and time are shown, and make neither side worse.
_NO_LIMITS = Gates(min_score=0, min_critical_pass_rate=0, max_cost_increase=None, max_latency_increase=None)


def variation_plan(tree: Tree, options: Options, session: Session) -> Plan:
    plan = make_plan(Sides(tree, tree), replace(options, run_all=True))
    config = parse_config(read_yaml(options.config, read_rules_file(tree, options.config)))
    updates = overridden(config, options.settings)
    skills = [skill for name in options.without for skill in _named_skills(tree, name)]
    names = {name for skill in skills for name in skill.names}
    notes = [f"Base is without {text.names(list(options.without))}."] if options.without else []
    selections = []
    for selection in plan.selections:
        update = updates.get(selection.suite.name, {})
        if skills or "agent" in update:
            cases = [kept for entry in selection.cases if (kept := _without_use_of(names, entry))]
            suite = _varied(replace(selection.suite, cases=cases), update, session)
            require_prompts(plan.sides, suite.config.agent, options.config)
            selections += [Selection(suite, cases, [])] if cases else []
            notes += _notes(suite, update, selection.cases)
    if not selections:
        fix = "Set a key under `agent`, or name a skill. A case needs a check other than `skill_used` of it."
        raise FatalError("No case could show a difference between the two sides.", fix=fix)
    # The other suites stay, since their case files are hidden from the agent too.
    varied = {each.suite.name: each.suite for each in selections}
    return replace(
        plan,
        sides=Sides(_without(tree, skills), _marked(tree, options)),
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
    fixed = {"agent": agent.resolved(base, session), "gates": _NO_LIMITS, "guards": [], "probes": 0}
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
    if suite.cases != written:
        notes.append("Base cannot use the skill, so `skill_used` checks of it were left out.")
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


def _without_use_of(skill_names: Collection[str], entry: EffectiveCase) -> EffectiveCase | None:
    """Such a check would show a gain for any skill that is loaded. None if the case has no other."""
    checks = []
    for check in entry.case.checks:
        if not isinstance(check, SkillUsed):
            checks.append(check)
        elif others := [
            name
            for name in check.skill_used
            if not any(fits(name.rpartition(":")[2], each) for each in skill_names)
        ]:
            checks.append(check.model_copy(update={"skill_used": others}))
    if checks == list(entry.case.checks):
        return entry
    case = entry.case.model_copy(update={"checks": checks})
    return replace(entry, case=case) if case.all_checks else None
