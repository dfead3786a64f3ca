"""Chooses the cases that a change affects. The others are skipped."""

import fnmatch
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from agent_eval.config.cases import Case
from agent_eval.config.suites import EffectiveCase, EffectiveSuite
from agent_eval.core.errors import FatalError
from agent_eval.core.results import PlannedSuite
from agent_eval.core.schema import did_you_mean
from agent_eval.plan.behaviour import Change
from agent_eval.repo.patterns import Patterns
from agent_eval.repo.references import ReferenceGraph
from agent_eval.repo.skills import find_skills, skill_at, split_skill
from agent_eval.repo.tree import Sides

_ALWAYS_READ = ("AGENTS.md", "CLAUDE.md", "GEMINI.md")


@dataclass(frozen=True)
class Selection:
    suite: EffectiveSuite
    cases: list[EffectiveCase]
    changes: list[Change]

    def summary(self) -> PlannedSuite:
        chosen = dict.fromkeys(entry.case.id for entry in self.cases)
        return PlannedSuite(
            name=self.suite.name,
            cases=list(chosen),
            resting=[entry.case.id for entry in self.suite.cases if entry.case.id not in chosen],
            calls=2 * sum(entry.case.first_trials(self.suite.config.trials) for entry in self.cases),
            because=[change.path for change in self.changes],
        )


def select(
    sides: Sides, suite: EffectiveSuite, changes: Sequence[Change], *, run_all: bool
) -> Selection | None:
    """None if the change does not concern this suite."""
    own = [change for change in changes if any(match.suite is suite for match in change.matches)]
    if not own and not run_all:
        return None
    if run_all or not any(entry.case.skill or entry.case.paths for entry in suite.cases):
        return Selection(suite, suite.cases, own)
    ties = _Ties(sides, suite, own)
    if not ties.all_changes_are_local:
        return Selection(suite, suite.cases, own)
    return Selection(suite, [entry for entry in suite.cases if not ties.can_skip(entry.case)], own)


def narrowed(selections: Sequence[Selection], ids: Sequence[str], tags: Sequence[str]) -> list[Selection]:
    """The cases with any of these ids or tags. An id may be a glob."""
    cases = [entry.case for selection in selections for entry in selection.cases]
    known_ids, known_tags = [case.id for case in cases], {tag for case in cases for tag in case.tags}
    chosen: set[str] = set()
    for name in ids:
        if not (found := [name] if name in known_ids else fnmatch.filter(known_ids, name)):
            raise FatalError(f"No case has the id `{name}`.", fix=did_you_mean(name, known_ids))
        chosen.update(found)
    for tag in set(tags) - known_tags:
        fix = did_you_mean(tag, sorted(known_tags)) if known_tags else "Give some cases `tags`."
        raise FatalError(f"No case has the tag `{tag}`.", fix=fix)

    def wanted(entry: EffectiveCase) -> bool:
        return entry.case.id in chosen or not set(tags).isdisjoint(entry.case.tags)

    return [replace(each, cases=kept) for each in selections if (kept := list(filter(wanted, each.cases)))]


class _Ties:
    def __init__(self, sides: Sides, suite: EffectiveSuite, changes: Sequence[Change]) -> None:
        self._sides, self._changes = sides, changes
        self._graph, changed = ReferenceGraph(sides.head), {change.path for change in changes}
        skills = find_skills(sides.head, [""])
        self._skills = {name for skill in skills for name in skill.names}
        self._changed_skills = {
            name
            for skill in skills
            if changed & self._with_references(sides.head.walk(skill.folder))
            for name in skill.names
        }
        # For each list of patterns that a case is tied to, the changes under it.
        self._tied = {
            lines: {change.path for change in changes if change.matched_by(Patterns(lines))}
            | (changed & self._with_references(filter(Patterns(lines).matching, sides.head.names)))
            for lines in {tuple(entry.case.paths) for entry in suite.cases if entry.case.paths}
        }
        self._unmatched = {
            lines for lines in self._tied if not any(map(Patterns(lines).matching, sides.head.names))
        }
        given = (path for agent in suite.agents for path in agent.prompt_paths())
        instructions = self._with_references(filter(sides.head.file, (*given, *_ALWAYS_READ)))
        tied = {path for paths in self._tied.values() for path in paths}
        self.all_changes_are_local = all(
            change.path not in suite.rule_files and self._is_local(change.path, tied, instructions)
            for change in changes
        )

    def can_skip(self, case: Case) -> bool:
        """A tie to something that does not exist skips nothing, or a typo would turn the case off."""
        if case.critical or not (case.skill or case.paths):
            return False
        lines = tuple(case.paths)
        if self._tied.get(lines) or lines in self._unmatched:
            return False
        if not self._skills.issuperset(case.skill) or not self._changed_skills.isdisjoint(case.skill):
            return False
        texts = {
            text for check in case.all_checks for text in _texts(check.model_dump(exclude_defaults=True))
        }
        return not any(_mentions(text, name) for text in texts for name in self._changed_names)

    @cached_property
    def _changed_names(self) -> set[str]:
        """What a check may call a changed skill or file."""
        files = {name for change in self._changes for name in change.names}
        parts = {
            path.removeprefix(f"{skill.folder}/")
            for path in files
            if (skill := skill_at(self._sides.head, path)) and path != skill.path
        }
        return {_folded(name) for name in (*self._changed_skills, *files, *parts)}

    def _with_references(self, names: Iterable[str]) -> set[str]:
        """These files, and what their symlinks and imports refer to."""
        return set(self._graph.follow((name, "") for name in names))

    def _is_local(self, path: str, tied: set[str], instructions: set[str]) -> bool:
        before, after = (skill_at(tree, path) for tree in self._sides)
        if not before and not after:
            return path in tied
        if not before or not after:
            return False
        self._changed_skills |= before.names | after.names
        # Every skill's name and description reach the agent in every trial.
        offered = [split_skill(tree.text(after.path) or "")[0] for tree in self._sides]
        # All bytes that are not UTF-8 decode to one character, which could hide an edit.
        is_same = offered[0] == offered[1] and "\ufffd" not in str(offered)
        return is_same and (path in tied or path not in instructions)


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield _folded(value)
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _mentions(text: str, name: str) -> bool:
    """As a word, or by a glob, which may have a plugin's name in front. In doubt, the case runs."""
    if name in text and re.search(rf"(?<![a-z0-9_-]){re.escape(name)}(?![a-z0-9_-])", text):
        return True
    is_glob = any(sign in text for sign in "*?[")
    return is_glob and any(fnmatch.fnmatchcase(name, glob) for glob in (text, text.rpartition(":")[2]))
