"""Finds `tool_not_called` and `skill_not_used` checks that cannot fail, because of a name in them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from agent_eval.agents.agent import AgentSettings, Names
from agent_eval.agents.chat_tools import argument_names
from agent_eval.agents.fakes.settings import Fakes, names_in_programs, served_as
from agent_eval.agents.registry import FACTS
from agent_eval.checks.check import Check
from agent_eval.checks.tools import SkillNotUsed, ToolNotCalled, fits
from agent_eval.config.cases import Case
from agent_eval.config.loading import RulesLoader
from agent_eval.config.suites import EffectiveSuite
from agent_eval.core.errors import FatalError
from agent_eval.core.finding import Finding
from agent_eval.core.schema import closest
from agent_eval.plan.selection import Selection
from agent_eval.repo.git import GitFailed
from agent_eval.repo.tree import Sides, Tree

Kind = Literal["tool", "argument", "MCP server", "skill"]

_GLOB = re.compile(r"[*?\[]")
_SERVER = re.compile(r"mcp__(.+?)__")
_MISSPELT = 0.83
_LISTED = 8


class Inventory:
    """The names of the tools, arguments and skills that one side's agent has, as far as its files tell."""

    def __init__(self, agent: AgentSettings, tree: Tree) -> None:
        self._agent, self._tree, self._fakes = agent, tree, Fakes()

    def with_fakes(self, fakes: Fakes) -> "Inventory":
        """As one case sees it."""
        if not fakes.names:
            return self
        other = Inventory(self._agent, self._tree)
        other._fakes, other._skills = fakes, self._skills
        commands = {name: {"command", "stdin"} for name in fakes.commands}
        tools = {tool.name: set(argument_names(tool.parameters)) for tool in fakes.tools}
        other._arguments = tools | commands | self._arguments
        return other

    @cached_property
    def tools(self) -> Names:
        known = self._arguments.keys()
        if self._agent.declared_tools() is not None:
            return Names(known, complete=True)
        wrong: dict[str, str | None] = {**names_in_programs(self._fakes)}
        if self._agent.knows_its_tools():
            for names in _same_job():
                own = next((name for name in names if name in known), None)
                wrong = {name: own for name in names if name not in known} | wrong
        return Names(known, wrong=wrong)

    def arguments(self, tool: str) -> Names:
        """Of the tools that a name or a glob matches. An inner key is written `outer.inner`."""
        found = [names for name, names in self._arguments.items() if fits(tool, name)]
        is_whole = self.tools.complete or tool in self._arguments
        return Names(set().union(*found), True) if found and all(found) and is_whole else Names(())

    @cached_property
    def servers(self) -> Names:
        """Its MCP servers, as its tools' names spell them."""
        faked = {served_as(name)[0] for name in self._fakes.names if name.startswith("mcp__")}
        return Names(self._agent.mcp_servers(self._tree) | faked)

    def skills(self, name: str) -> Names:
        if ":" in name:
            return self._agent.prefixed_skill_names(name.rpartition(":")[0], self._skills, self._tree)
        return self._skills

    @cached_property
    def _arguments(self) -> dict[str, set[str]]:
        return self._agent.tool_arguments()

    @cached_property
    def _skills(self) -> Names:
        return self._agent.skill_names(self._tree)


def _same_job() -> list[list[str]]:
    """For each job, what the programs call the tool that does it."""
    names: dict[str, list[str]] = defaultdict(list)
    for program in FACTS.values():
        for job, tools in program.jobs.items():
            names[job] += tools
    return list(names.values())


class BadName(NamedTuple):
    kind: Kind
    cause: str
    fix: str
    is_certain: bool = True


class _Forbidden(NamedTuple):
    kind: Kind
    name: str
    among: Callable[[Inventory], Names]


def name_findings(
    sides: Sides, selections: Sequence[Selection], suites: Sequence[EffectiveSuite], config_path: str
) -> list[Finding]:
    """What may be a rename is a finding. Raises FatalError for a name that is surely wrong."""
    on_head = [(Inventory(s.config.agent, sides.head), {entry.case.id for entry in s.cases}) for s in suites]
    findings: dict[tuple[str | None, str], Finding] = {}
    for selection in selections:
        suite = selection.suite
        offers = Inventory(suite.base_agent, sides.base), Inventory(suite.config.agent, sides.head)
        checker = NameChecker(*offers, sides.base, config_path)
        for entry in selection.cases:
            case = entry.case
            others = [offer for offer, ids in on_head if case.id in ids]
            new_checks = len(case.all_checks) if entry.added else entry.added_checks
            for bad in checker.faults(case, others, new_checks):
                finding = Finding(
                    gate="rules", kind="check-cannot-fail", message=bad.cause, fix=bad.fix, acceptable=True
                )
                finding.suite, finding.case = suite.name, case.id
                if bad.is_certain:
                    _place([finding], sides.head, config_path)
                    raise FatalError(bad.cause, fix=bad.fix, path=finding.path, line=finding.line)
                findings.setdefault((suite.name, bad.cause), finding)
    return _place(list(findings.values()), sides.head, config_path)


def _place(findings: list[Finding], head: Tree, config_path: str) -> list[Finding]:
    """The effective rules keep no line numbers, so head's are read again."""
    rules = RulesLoader(config_path).load(head) if findings else None
    for finding in findings:
        suite = rules.suites.get(finding.suite) if rules else None
        if suite and (placed := suite.cases.get(finding.case or "")):
            finding.path, finding.line = placed.path, placed.line
    return findings


class NameChecker:
    def __init__(self, before: Inventory, after: Inventory, base: Tree, config_path: str) -> None:
        self._before, self._after, self._base, self._config_path = before, after, base, config_path
        self._in_history: dict[tuple[Kind, str], bool] = {}

    def faults(self, case: Case, others: Sequence[Inventory], new_checks: int = 0) -> Iterator[BadName]:
        """`others` run the same case in other suites. The last `new_checks` checks are new."""
        own_files = (*case.files, *(path for folder in case.folders.values() for path in folder.entries))
        brings_skills = any(path.endswith("SKILL.md") for path in own_files)
        before, after = (offer.with_fakes(case.fakes) for offer in (self._before, self._after))
        for index, check in enumerate(case.all_checks):
            forbidden = [each for each in _forbidden(check) if not (brings_skills and each.kind == "skill")]
            for each in forbidden:
                if _matching(each, after) or _matching(each, before):
                    bad = _renamed(each, before, after)
                elif _GLOB.search(each.name) or any(_matching(each, offer) for offer in others):
                    bad = None
                else:
                    is_new = index >= len(case.all_checks) - new_checks
                    bad = self._unknown(each, after, {other.name for other in forbidden}, is_new)
                if bad:
                    yield bad._replace(cause=f"`{check.name()}` in `{case.id}` {bad.cause}")

    def _unknown(
        self, forbidden: _Forbidden, offer: Inventory, beside: set[str], is_new: bool
    ) -> BadName | None:
        kind, name, names = forbidden.kind, forbidden.name, forbidden.among(offer)
        meant = names.wrong.get(name) or misspelt(name, names)
        if meant in beside:
            return None  # The check lists both spellings.
        is_absent = name in names.wrong or (names.complete and (is_new or not self._once_existed(forbidden)))
        if not meant and not is_absent:
            return None
        fix = f"Did you mean `{meant}`?" if meant else f"The agent has {_listed(set(names.known))}."
        return never_fails(kind, name, fix)

    def _once_existed(self, forbidden: _Forbidden) -> bool:
        """A check may outlive what it forbids. Without the whole history, that is assumed."""
        kind, name, _ = forbidden
        if (kind, name) not in self._in_history:
            self._in_history[kind, name] = True
            git, word = self._base.git, re.escape(name.replace(":", ".").rpartition(".")[2])
            line = (
                f"""(^|[ {{,"']){word}["']? *:""" if kind == "argument" else f"name.?: *.?{word}([^_a-z-]|$)"
            )
            paths = ["*SKILL.md"] if kind == "skill" else [f":(literal){self._config_path}"]
            log = partial(git.text, "log", "-1", "--format=%H", "--no-textconv", self._base.commit)
            with suppress(GitFailed):
                self._in_history[kind, name] = bool(
                    git.text("rev-parse", "--is-shallow-repository") == "true"
                    or log(f"-G{line}", "--", *paths)
                    or (kind == "skill" and log("--", f"*/{word}/SKILL.md", f"*commands/{word}.md"))
                )
        return self._in_history[kind, name]


def _renamed(forbidden: _Forbidden, *offers: Inventory) -> BadName | None:
    """To remove what a check forbids is fine. To remove it and add another may be to rename it."""
    before, after = (_matching(forbidden, offer) for offer in offers)
    if not before - after or after - before:
        return None
    old, new = (set(forbidden.among(offer).known) for offer in offers)
    if not (added := new - old):
        return None
    cause = (
        f"forbids the {forbidden.kind} {_listed(before - after)}. This change removes it and adds "
        f"{_listed(added)}, which the check does not forbid."
    )
    fix = "If it was renamed, rename it in the check too. Otherwise accept this."
    return BadName(forbidden.kind, cause, fix, is_certain=False)


def _forbidden(check: Check) -> Iterator[_Forbidden]:
    if isinstance(check, SkillNotUsed):
        for name in check.skill_not_used:
            yield _Forbidden("skill", name, partial(Inventory.skills, name=name))
    if not isinstance(check, ToolNotCalled):
        return
    for pattern in check.tool_not_called:
        yield _Forbidden("tool", pattern.name, attrgetter("tools"))
        if server := _SERVER.match(pattern.name):
            yield _Forbidden("MCP server", server[1], attrgetter("servers"))
        for key in _keys(pattern.args):
            yield _Forbidden("argument", key, partial(Inventory.arguments, tool=pattern.name))


def _keys(args: Mapping[str, Any]) -> Iterator[str]:
    for key, value in args.items():
        inner = list(_keys(value)) if isinstance(value, dict) else []
        yield from [f"{key}.{name}" for name in inner] or [key]


def _matching(forbidden: _Forbidden, offer: Inventory) -> set[str]:
    known = forbidden.among(offer).known
    if forbidden.kind == "argument":
        return {forbidden.name} if any(fits(key, forbidden.name) for key in known) else set()
    return {name for name in known if fits(forbidden.name, name)}


def never_fails(kind: Kind, name: str, fix: str) -> BadName:
    cause = f"forbids the {kind} `{name}`, which the agent does not have, so it could never fail."
    if kind != "argument":
        fix += f' To forbid one that may be added later, write a glob: `"[{name[0]}]{name[1:]}"`.'
    return BadName(kind, cause, fix)


def bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name.rpartition(":")[2]).casefold()


def misspelt(name: str, names: Names) -> str | None:
    """The known name that differs only a little, or only in letter case, punctuation or its plugin."""
    by_bare = {bare(known): known for known in sorted(names.known) if "*" not in known}
    return by_bare.get(closest(bare(name), by_bare, _MISSPELT) or "")


def _listed(names: set[str]) -> str:
    shown = sorted(name for name in names if "*" not in name)
    more = f" and {len(shown) - _LISTED} more" if len(shown) > _LISTED else ""
    return ", ".join(f"`{name}`" for name in shown[:_LISTED]) + more or "none"
