"""Chooses the cases that a change is known to affect. Observation decides on the others."""

import fnmatch
from collections.abc import Sequence
from dataclasses import dataclass, replace

from agent_eval.checks.tools import SkillNotUsed, SkillUsed
from agent_eval.config.cases import Case
from agent_eval.config.suites import EffectiveCase, EffectiveSuite
from agent_eval.core.errors import FatalError
from agent_eval.core.results import PlannedSuite
from agent_eval.core.schema import did_you_mean
from agent_eval.plan.behaviour import Change
from agent_eval.plan.skill_links import SkillLinks, folded
from agent_eval.plan.visibility import Reach, reach_of_skill
from agent_eval.repo.patterns import Patterns
from agent_eval.repo.skills import skill_at, skill_file_at
from agent_eval.repo.tree import Sides


@dataclass(frozen=True)
class Selection:
    suite: EffectiveSuite
    cases: list[EffectiveCase]
    changes: list[Change]
    spot_checks: Sequence[EffectiveCase] = ()
    """Cases that are tied to something else. A replay or a trial has to show that each can be skipped."""
    changed_skills: frozenset[str] = frozenset()
    changes_listing: bool = False
    """Whether the list of skills changed, which every trial sees."""

    def summary(self) -> PlannedSuite:
        chosen = dict.fromkeys(entry.case.id for entry in self.cases)
        pairs = sum(entry.case.first_trials(self.suite.config.trials) for entry in self.cases)
        return PlannedSuite(
            name=self.suite.name,
            cases=list(chosen),
            resting=[entry.case.id for entry in self.suite.cases if entry.case.id not in chosen],
            spot_checks=[entry.case.id for entry in self.spot_checks],
            calls=2 * pairs + len(self.spot_checks),
            because=[change.path for change in self.changes],
        )


def select(
    sides: Sides, suite: EffectiveSuite, changes: Sequence[Change], *, run_all: bool
) -> Selection | None:
    """None if the change does not concern this suite."""
    own = [change for change in changes if any(match.suite is suite for match in change.matches)]
    if not own and not run_all:
        return None
    seen = [change for change in own if not change.is_unseen]
    if not seen and not run_all:
        return Selection(suite, [], own)
    if run_all or not any(entry.case.skill or entry.case.paths for entry in suite.cases):
        return Selection(suite, suite.cases, own)
    return _by_ties(sides, suite, seen)


def _by_ties(sides: Sides, suite: EffectiveSuite, seen: list[Change]) -> Selection:
    # An edit of a case file reaches the cases that it changes.
    changes = [change for change in seen if change.path not in suite.case_files]
    changed, links = {change.path for change in changes}, SkillLinks.of(sides.head, suite)
    skills = [skill for skill in links.skills if changed & links.files_of(skill)]
    # For each list of patterns that a case is tied to, head's files and the changes under it.
    files = {
        lines: list(filter(Patterns(lines).matching, sides.head.names))
        for lines in {tuple(entry.case.paths) for entry in suite.cases if entry.case.paths}
    }
    under = {
        lines: {change.path for change in changes if change.matched_by(Patterns(lines))}
        | (changed & links.with_references(files[lines]))
        for lines in files
    }
    tied_files = set().union(*under.values())
    reaches = {_reach(sides, links, path, is_tied=path in tied_files) for path in changed}
    if "everything" in reaches or any(map(links.is_named_in_code, skills)):
        return Selection(suite, suite.cases, seen)
    skills += filter(None, (skill_at(tree, path) for tree in sides for path in changed))
    changed_skills = frozenset(folded(name) for skill in skills for name in skill.names)
    known_skills = {name for skill in links.skills for name in skill.names}

    def is_tied(case: Case) -> bool:
        lines = tuple(case.paths)
        if case.critical or not (case.skill or lines) or case != suite.base_cases.get(case.id):
            return True
        # A tie to something that does not exist skips nothing, or a typo would turn the case off.
        if (lines and not files[lines]) or not known_skills.issuperset(case.skill):
            return True
        if "listing" in reaches and any(
            isinstance(each, SkillUsed | SkillNotUsed) for each in case.all_checks
        ):
            return True
        return bool(under.get(lines)) or not changed_skills.isdisjoint(map(folded, case.skill))

    tied = {entry.case.id for entry in suite.cases if is_tied(entry.case)}
    cases = [entry for entry in suite.cases if entry.case.id in tied]
    others = [
        entry for entry in suite.cases if entry.case.id not in tied and entry.case.known_failing is None
    ]
    return Selection(suite, cases, seen, others if changes else (), changed_skills, "listing" in reaches)


def _reach(sides: Sides, links: SkillLinks, path: str, *, is_tied: bool) -> Reach:
    """Outside a skill, a file is for every trial unless some case is tied to it."""
    before, after = (skill_file_at(tree, path) for tree in sides)
    if path in links.suite.rule_files or (before and before != after):
        return "everything"
    if not after:
        return "body" if is_tied else "everything"
    if path in links.instructions and not is_tied:
        return "everything"
    return reach_of_skill(*(tree.text(after) for tree in sides))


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
