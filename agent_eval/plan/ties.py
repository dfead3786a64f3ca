"""Which cases are tied to a change, and whether the change is one that any trial may see."""

from collections.abc import Sequence

from agent_eval.checks.tools import SkillNotUsed, SkillUsed
from agent_eval.config.cases import Case
from agent_eval.config.suites import EffectiveSuite
from agent_eval.plan.behaviour import Change
from agent_eval.plan.skill_links import SkillLinks, folded, names_of
from agent_eval.plan.visibility import reach_of_skill
from agent_eval.repo.patterns import Patterns
from agent_eval.repo.skills import skill_at
from agent_eval.repo.tree import Sides


class Ties:
    def __init__(self, sides: Sides, suite: EffectiveSuite, changes: Sequence[Change]) -> None:
        self._sides, self._suite, self._links = sides, suite, SkillLinks.of(sides.head, suite)
        # An edit of a case file reaches the cases that it changes.
        self.changes = [change for change in changes if change.path not in suite.case_files]
        changed, links, names = {change.path for change in self.changes}, self._links, sides.head.names
        skills = [skill for skill in links.skills if changed & links.files_of(skill)]
        self.changed_skills = {name for skill in skills for name in names_of(skill)}
        self.changes_listing = False
        # For each list of patterns that a case is tied to, the changes under it.
        self._tied = {
            lines: {change.path for change in self.changes if change.matched_by(Patterns(lines))}
            | (changed & links.with_references(filter(Patterns(lines).matching, names)))
            for lines in {tuple(entry.case.paths) for entry in suite.cases if entry.case.paths}
        }
        self._unmatched = {lines for lines in self._tied if not any(map(Patterns(lines).matching, names))}
        self._known_skills = {name for skill in links.skills for name in skill.names}
        self.reaches_every_case = any(map(links.is_named_in_code, skills)) or not all(
            change.path not in suite.rule_files and self._is_local(change.path) for change in self.changes
        )

    def is_tied(self, case: Case) -> bool:
        """A tie to something that does not exist skips nothing, or a typo would turn the case off."""
        lines = tuple(case.paths)
        if case.critical or not (case.skill or lines) or case != self._suite.base_cases.get(case.id):
            return True
        if self._tied.get(lines) or lines in self._unmatched or not self._known_skills.issuperset(case.skill):
            return True
        if self.changes_listing and any(
            isinstance(each, SkillUsed | SkillNotUsed) for each in case.all_checks
        ):
            return True
        return not self.changed_skills.isdisjoint(map(folded, case.skill))

    def _is_local(self, path: str) -> bool:
        is_tied = any(path in paths for paths in self._tied.values())
        before, after = (skill_at(tree, path) for tree in self._sides)
        if not after:
            return is_tied and not before
        self.changed_skills |= names_of(after) | (names_of(before) if before else set())
        reach = reach_of_skill(*(tree.text(after.path) for tree in self._sides))
        self.changes_listing |= reach == "listing"
        is_same_skill = not before or before.path == after.path
        return reach != "everything" and is_same_skill and (is_tied or path not in self._links.instructions)
