"""Decides for each tied case whether a change reaches it, may reach it, or cannot."""

import fnmatch
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from agent_eval.agents.registry import FACTS
from agent_eval.checks.rubric import Rubric
from agent_eval.checks.tools import SkillNotUsed, SkillUsed
from agent_eval.config.cases import Case
from agent_eval.config.suites import EffectiveCase, EffectiveSuite
from agent_eval.plan.behaviour import Change
from agent_eval.plan.lint.budget import crowded_out
from agent_eval.plan.lint.files import LintedFiles
from agent_eval.plan.skill_links import Link, SkillLinks, folded, names_of
from agent_eval.plan.visibility import listing, reach_of_skill
from agent_eval.repo.patterns import Patterns
from agent_eval.repo.skills import skill_at
from agent_eval.repo.tree import Sides

SAMPLED_CASES = 10


class Ties:
    def __init__(self, sides: Sides, suite: EffectiveSuite, changes: Sequence[Change]) -> None:
        self._sides, self._suite, self._links = sides, suite, SkillLinks.of(sides.head, suite)
        # An edit of a case file reaches the cases that it changes.
        self._changes = [change for change in changes if change.path not in suite.case_files]
        changed, links, names = {change.path for change in self._changes}, self._links, sides.head.names
        self.changed_skills = {
            name for skill in links.skills if changed & links.files_of(skill) for name in names_of(skill)
        }
        self.listed: dict[str, list[str]] = {}
        """For each skill whose entry in the list of skills changed, that entry on both sides."""
        # For each list of patterns that a case is tied to, the changes under it.
        self._tied = {
            lines: {change.path for change in self._changes if change.matched_by(Patterns(lines))}
            | (changed & links.with_references(filter(Patterns(lines).matching, names)))
            for lines in {tuple(entry.case.paths) for entry in suite.cases if entry.case.paths}
        }
        self._unmatched = {lines for lines in self._tied if not any(map(Patterns(lines).matching, names))}
        self._known_skills = {name for skill in links.skills for name in skill.names}
        self.reaches_every_case = not all(
            change.path not in suite.rule_files and self._is_local(change.path) for change in self._changes
        ) or (links.from_shared(self._requiring) is Link.REQUIRES)

    def link(self, entry: EffectiveCase) -> Link:
        """A tie to something that does not exist skips nothing, or a typo would turn the case off."""
        case, lines = entry.case, tuple(entry.case.paths)
        if case.critical or not (case.skill or lines) or case != self._suite.base_cases.get(case.id):
            return Link.REQUIRES
        if self._tied.get(lines) or lines in self._unmatched or not self._known_skills.issuperset(case.skill):
            return Link.REQUIRES
        skills = set(map(folded, case.skill))
        if not skills.isdisjoint(self._requiring) or self._checks_name_the_change(case):
            return Link.REQUIRES
        if self.listed and any(isinstance(check, SkillUsed | SkillNotUsed) for check in case.all_checks):
            return Link.REQUIRES
        if lines:
            matching = Patterns(lines).matching
            own = (skill for skill in self._links.skills if matching(skill.path))
            skills |= {name for skill in own for name in names_of(skill)} - self.changed_skills
        if not skills.isdisjoint(self._requiring):
            return Link.REQUIRES
        is_near = not skills.isdisjoint(self._mentioning | self._crowded) or lines in self._naming
        return max(self._link_in_words(case), Link.MENTIONS if is_near else Link.NONE)

    def sample(self, skipped: Sequence[EffectiveCase]) -> list[EffectiveCase]:
        """Any trial may follow a description, or a mention in the instructions. These cases are the
        likeliest to: their inputs share the rarest words with what changed."""
        if not self.listed and not self._links.from_shared(self._mentioning):
            return []
        wanted = _words(" ".join(self.changed_skills))
        wanted.update(*(_words(before) ^ _words(after) for before, after in self.listed.values()))
        shared = {each.case.id: wanted & _words(" ".join(_inputs(each.case))) for each in skipped}
        counts = Counter(word for words in shared.values() for word in words)

        def likeness(entry: EffectiveCase) -> float:
            return sum(1 / counts[word] for word in sorted(shared[entry.case.id]))

        return sorted(skipped, key=likeness, reverse=True)[:SAMPLED_CASES]

    @cached_property
    def _requiring(self) -> set[str]:
        outside = [change for change in self._changes if not skill_at(self._sides.head, change.path)]
        return self._links.leading_to(self.changed_skills, [n for change in outside for n in change.names])

    @cached_property
    def _mentioning(self) -> set[str]:
        return self._links.leading_to(self._links.mentioning(self._requiring) | self._requiring)

    @cached_property
    def _naming(self) -> set[tuple[str, ...]]:
        """The `paths` that hold a file which names a changed one, as an import or a link does."""
        head = self._sides.head
        outside = (change.path for change in self._changes if not skill_at(head, change.path))
        stems = {folded(stem) for path in outside if (stem := _stem(path))}

        def names_one(path: str) -> bool:
            text = folded(self._links.text(path))
            return any(_has_word(text, stem) for stem in stems)

        return {
            lines
            for lines, changed in self._tied.items()
            if stems and not changed and any(map(names_one, filter(Patterns(lines).matching, head.names)))
        }

    @cached_property
    def _crowded(self) -> set[str]:
        """The skills whose description fits into the program's list on only one side."""
        config = self._suite.config
        program = FACTS.get(config.agent.type)
        if not (self.listed and program):
            return set()
        before, after = (
            {*crowded_out(LintedFiles(tree, [config]), program).values()} for tree in self._sides
        )
        skills = filter(None, (skill_at(self._sides.head, path) for path in before ^ after))
        return {name for skill in skills for name in names_of(skill)}

    def _checks_name_the_change(self, case: Case) -> bool:
        """A rubric is prose, in which a skill's name may be an everyday word."""
        words = _case_words(self._links)[case.id]
        return any(
            _mentions(text, name)
            for texts, names in ((words.rubrics, ()), (words.other_checks, self._requiring))
            for name in self._changed_files.union(names)
            for text in texts
        )

    def _link_in_words(self, case: Case) -> Link:
        words = _case_words(self._links)[case.id]
        if any(_mentions(text, name) for text in words.inputs for name in self._changed_files):
            return Link.REQUIRES
        return max((link for name, link in words.links if name in self._requiring), default=Link.NONE)

    @cached_property
    def _changed_files(self) -> set[str]:
        """What a case may call a changed file."""
        files = {name for change in self._changes for name in change.names}
        parts = {
            path.removeprefix(f"{skill.folder}/")
            for path in files
            if (skill := skill_at(self._sides.head, path)) and path != skill.path
        }
        return set(map(folded, files | parts))

    def _is_local(self, path: str) -> bool:
        is_tied = any(path in paths for paths in self._tied.values())
        before, after = (skill_at(tree, path) for tree in self._sides)
        if not after:
            return is_tied and not before
        self.changed_skills |= names_of(after) | (names_of(before) if before else set())
        old, new = (tree.text(after.path) for tree in self._sides)
        reach = reach_of_skill(old, new)
        if reach == "listing":
            self.listed[after.path] = [listing(old or ""), listing(new or "")]
        is_same_skill = not before or before.path == after.path
        return reach != "everything" and is_same_skill and (is_tied or path not in self._links.instructions)


class _CaseWords(NamedTuple):
    """A case's folded texts, and the skills that they name."""

    inputs: list[str]
    rubrics: list[str]
    other_checks: list[str]
    links: list[tuple[str, Link]]


@lru_cache(maxsize=16)
def _case_words(links: SkillLinks) -> dict[str, _CaseWords]:
    def of(case: Case) -> _CaseWords:
        inputs, rubrics, others = list(map(folded, _inputs(case))), list[str](), list[str]()
        for check in case.all_checks:
            texts = map(folded, _texts(check.model_dump(exclude_defaults=True)))
            (rubrics if isinstance(check, Rubric) else others).extend(texts)
        asked, graded = (links.in_text("\n".join(texts)) for texts in (inputs, rubrics + others))
        # The agent does not see a check, so none gives it an order.
        named = [*asked.items(), *((name, min(link, Link.MENTIONS)) for name, link in graded.items())]
        return _CaseWords(inputs, rubrics, others, named)

    return {entry.case.id: of(entry.case) for entry in links.suite.cases}


def _inputs(case: Case) -> Iterator[str]:
    yield from (message.content for message in case.input)
    yield from _texts(case.model_dump(include={"replies", "user", "files", "vars"}, exclude_defaults=True))


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _words(text: str) -> set[str]:
    """Longer words, and pairs of characters in scripts that have no spaces."""
    return {*re.findall(r"[a-z0-9]{3,}", folded(text)), *re.findall(r"(?=([^\x00-\u3040]{2}))", text)}


def _stem(path: str) -> str:
    """A package's entry file goes by its folder's name."""
    folder, name = posixpath.split(posixpath.splitext(path)[0])
    return posixpath.basename(folder) if name in ("__init__", "index") and folder else name


def _has_word(text: str, word: str) -> bool:
    return word in text and bool(re.search(rf"(?<![a-z0-9_-]){re.escape(word)}(?![a-z0-9_-])", text))


def _mentions(text: str, name: str) -> bool:
    """As a word, or by a glob, which may have a plugin's name in front. In doubt, the case runs."""
    if _has_word(text, name):
        return True
    is_glob = any(sign in text for sign in "*?[")
    return is_glob and any(fnmatch.fnmatchcase(name, glob) for glob in (text, text.rpartition(":")[2]))
