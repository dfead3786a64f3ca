"""Classifies the changed files: which are behaviour, for which suites, and why."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from agent_eval.config.suites import EffectiveSuite
from agent_eval.plan.visibility import is_unseen_edit
from agent_eval.repo.agent_files import AgentFiles
from agent_eval.repo.commands import is_test_code, named_files
from agent_eval.repo.diff import changed_paths
from agent_eval.repo.manifests import manifests
from agent_eval.repo.paths import is_within
from agent_eval.repo.patterns import Patterns
from agent_eval.repo.plugins import plugin_of
from agent_eval.repo.references import BehaviourRule, ReferenceGraph
from agent_eval.repo.skills import SKILL_FILE, skill_file_at
from agent_eval.repo.tree import SUBMODULE, SYMLINK, Sides, Tree

_GUARDED = "named by a guard"
_SCRIPT = "a script of a guard or a check"
_OWN_CODE = "the agent's own code"


class SuiteMatch(NamedTuple):
    """Says that a changed file concerns one suite."""

    suite: EffectiveSuite
    why: str
    needs_coverage: bool
    must_be_read: bool = False
    """For a `command` agent's own code, whose use is observed whatever the agent reports."""


@dataclass
class Change:
    path: str
    names: list[str]
    """Its path, and the names that symlinks give it on either side."""
    matches: list[SuiteMatch] = field(default_factory=list)
    known: str | None = None
    """Why it is behaviour whatever the config says."""
    ignored_by: str | None = None
    untested: bool = False
    is_taken_whole: bool = False
    """An agent is given the file itself, or the rules name it."""
    is_unseen: bool = False
    """Only fields that no model sees changed. A guard may still care."""

    @property
    def is_behaviour(self) -> bool:
        return bool(self.matches or self.known)

    @property
    def why(self) -> str:
        if self.is_unseen:
            return "only fields that no model sees changed"
        if self.matches:
            return self.matches[0].why
        if self.ignored_by:
            return f"ignored by `{self.ignored_by}`"
        return self.known or "under no `paths`, and no known agent reads it"

    def matched_by(self, patterns: Patterns) -> str | None:
        return next(filter(None, map(patterns.matching, self.names)), None)


class ChangeClassifier:
    def __init__(self, sides: Sides, paths: Iterable[str] | None = None) -> None:
        """`paths` are the files to classify, by default those that differ."""
        self.sides = sides
        self.paths = dict.fromkeys(changed_paths(sides) if paths is None else paths)
        self._graphs = [ReferenceGraph(tree) for tree in dict.fromkeys(sides)]

    def classified_by(self, suites: Sequence[EffectiveSuite]) -> list[Change]:
        if not self.paths:
            return []
        changes = {
            path: Change(path, list(dict.fromkeys(name for g in self._graphs for name in g.names(path))))
            for path in self.paths
        }
        for graph in self._graphs:
            for path, why in graph.behaviour(_read_by_known_agent(graph.tree), changes).items():
                changes[path].known = why
        case_files = {path for suite in suites for path in suite.case_files}
        for suite in suites:
            self._apply_suite(suite, changes, case_files)
        for change in changes.values():
            if change.ignored_by and not change.matches:
                change.known = None
            if change.is_behaviour and not change.is_taken_whole and is_unseen_edit(self.sides, change.path):
                guarded = (match for match in change.matches if match.suite.config.guards)
                change.matches = [match._replace(needs_coverage=False) for match in guarded]
                change.known, change.is_unseen = None, True
        return list(changes.values())

    def _apply_suite(self, suite: EffectiveSuite, changes: dict[str, Change], case_files: set[str]) -> None:
        """Notes on each change whether this suite matches it, ignores it or lists it as untested."""
        names = [name for graph in self._graphs for name in graph.tree.names]
        watched, given = Patterns(suite.config.paths, names), _given_to_agent(suite)
        ignored, untested = Patterns(suite.config.ignore), Patterns(suite.config.untested)
        # Each has the reason for a file, as the report gives it.
        listed: dict[str, str] = {}
        prompts: dict[str, str] = {}
        roles: dict[str, str] = {}
        for graph in self._graphs:
            listed |= graph.behaviour(under_paths(watched, graph.tree), changes)
            prompts |= graph.behaviour(given, changes)
            roles |= _named_by_rules(suite, graph.tree)

        def is_watched(name: str) -> bool:
            return bool(watched.matching(name) or given(name))

        for path, change in changes.items():
            role, subject = roles.get(path), listed.get(path) or prompts.get(path)
            if pattern := self._exempting(ignored, change, is_watched):
                change.ignored_by = pattern
            elif role:
                change.matches.append(self._by_role(change, suite, role, subject, is_prompt=path in prompts))
                change.is_taken_whole |= role != _GUARDED or any(map(given, change.names))
            elif subject:
                change.matches.append(SuiteMatch(suite, subject, needs_coverage=path not in case_files))
                change.is_taken_whole |= any(map(given, change.names))
            if suite.config.untested and not change.untested:
                is_listed = self._exempting(untested, change, is_watched)
                change.untested = bool(is_listed) or self._is_in_something_untested(untested, path)

    def _is_in_something_untested(self, untested: Patterns, path: str) -> bool:
        """Any file of an untested skill, and a new one in a plugin that has nothing but untested parts."""
        base = self.sides.base
        if skill := skill_file_at(base, path):
            return bool(untested.matching(skill))
        plugin = plugin_of(base, path)
        if not plugin or path in base.entries or not (plugin.root or plugin.is_part(path)):
            return False
        skills = [file for file in base.under(plugin.root) if file.endswith(SKILL_FILE)]
        others = (file for part in ("agents", "commands") for file in base.under(plugin.at(part)))
        parts = [*skills, *(file for file in others if file.endswith(".md"))]
        return bool(parts) and all(map(untested.matching, parts))

    def _by_role(
        self, change: Change, suite: EffectiveSuite, role: str, subject: str | None, *, is_prompt: bool
    ) -> SuiteMatch:
        """`role` is the part that the rules give the file. `subject` says why it is watched as well."""
        if role == _OWN_CODE:
            must_be_read = suite.config.agent.is_own_code and bool(subject or not is_test_code(change.path))
            return SuiteMatch(suite, role, is_prompt, must_be_read)
        if role not in (_GUARDED, _SCRIPT) or change.path in suite.old_scripts:
            return SuiteMatch(suite, role, needs_coverage=False)
        if role == _SCRIPT and change.path not in self.sides.base.entries and not change.known:
            return SuiteMatch(suite, role, needs_coverage=False)
        # Whoever adds a guard or a check could otherwise exempt any file by naming it there.
        return SuiteMatch(suite, subject or role, needs_coverage=bool(subject or change.known))

    def _exempting(self, patterns: Patterns, change: Change, is_watched: Callable[[str], bool]) -> str | None:
        """The pattern that matches the file itself, or every name under which it counts. A symlink from
        some ignored folder exempts nothing, and nor does one that the change adds."""
        if (pattern := patterns.matching(change.path)) or len(change.names) == 1:
            return pattern
        watched_as = list(filter(is_watched, change.names))
        if not all(map(patterns.matching, watched_as)):
            return None
        for name in watched_as or change.names:
            resolved = self.sides.base.resolve(name)
            leads_here = change.path in self.sides.base.route(name)
            counts = watched_as or (resolved and any(map(self._catalogue.reader, resolved.links[:1])))
            if leads_here and counts and (pattern := patterns.matching(name)):
                return pattern
        return None

    @cached_property
    def _catalogue(self) -> AgentFiles:
        return AgentFiles(self.sides.base)


def readers(file: Change, tree: Tree) -> list[EffectiveSuite]:
    """The suites whose agent may load it."""
    return [
        match.suite
        for match in file.matches
        if match.needs_coverage or _is_an_argument(file, match.suite, tree) or _may_hold_prompts(file, match)
        if not all(match.suite.config.agent.never_loads(name, tree) for name in file.names)
    ]


def _may_hold_prompts(file: Change, match: SuiteMatch) -> bool:
    return match.must_be_read and file.path.endswith(".py")


def _is_an_argument(file: Change, suite: EffectiveSuite, tree: Tree) -> bool:
    """As in `run: agent.py prompts/system.md`, which the gate takes for the agent's own code."""
    is_named = file.path in map(tree.file, _named_by(suite.config.agent.commands(), tree))
    return is_named and bool(file.matched_by(Patterns(suite.config.paths)))


def _read_by_known_agent(tree: Tree) -> BehaviourRule:
    catalogue = AgentFiles(tree)
    return lambda name: (agent := catalogue.reader(name)) and f"read by {agent}"


def under_paths(patterns: Patterns, tree: Tree) -> BehaviourRule:
    def rule(name: str) -> str | None:
        pattern = patterns.matching(name)
        if not pattern and name in tree.entries and tree.entries[name].mode in (SYMLINK, SUBMODULE):
            pattern = None if tree.file(name) else patterns.reaching(name)
        return pattern and f"under `{pattern}`"

    return rule


def _given_to_agent(suite: EffectiveSuite) -> BehaviourRule:
    given = {path for agent in suite.agents for path in agent.prompt_paths()}

    def rule(name: str) -> str | None:
        holds = (is_within(name, path) or is_within(path, name) for path in given)
        return "among the agent's instructions or skills" if any(holds) else None

    return rule


def _named_by(commands: Iterable[str], tree: Tree) -> list[str]:
    return [named.path for command in commands for named in named_files(command, tree, thorough=True)]


def _named_by_rules(suite: EffectiveSuite, tree: Tree) -> dict[str, str]:
    guards = suite.config.guards
    guarded = _named_by((guard.run for guard in guards if guard.run), tree)
    commands = [command for agent in suite.agents for command in agent.commands()]
    groups = {
        "a manifest or lock file of the agent": manifests(commands, tree),
        _GUARDED: [*(g.file for g in guards if g.file), *(set(guarded) - suite.edited_tests)],
        _SCRIPT: list(suite.scripts),
        _OWN_CODE: _named_by(commands, tree),
        "the config": list(suite.rule_files),
        "a case file": list(suite.case_files),
    }
    return {path: why for why, names in groups.items() for name in names for path in tree.route(name)}
