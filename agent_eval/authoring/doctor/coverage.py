"""Behaviour files that no case would evaluate, and `untested` entries that are no longer true."""

import posixpath
from collections.abc import Iterable, Iterator
from functools import cache

from agent_eval.authoring.doctor.diagnosis import Diagnosis, Flaw
from agent_eval.authoring.doctor.gates import words
from agent_eval.authoring.doctor.names import pattern_line
from agent_eval.config.cases import Case
from agent_eval.config.in_force import settle_rules
from agent_eval.config.loading import Rules
from agent_eval.core.text import count, names
from agent_eval.plan.behaviour import Change, Changes
from agent_eval.repo.patterns import Patterns
from agent_eval.repo.skills import SKILL_FILE, Skill, skill_at
from agent_eval.repo.tree import SUBMODULE, SYMLINK, Sides

_EXAMPLES = 3
_BITES = "A change there fails the `coverage` gate."


class Coverage:
    def __init__(self, rules: Rules) -> None:
        self._rules, tree = rules, rules.tree
        sides = Sides(tree, tree)
        # What a link leads to is classified under its own path.
        files = [path for path, entry in tree.entries.items() if entry.mode not in (SYMLINK, SUBMODULE)]
        changes = Changes(sides, files).classified_by(settle_rules(sides, rules.path).suites)
        self._files = [change for change in changes if change.is_behaviour]
        self._skill_at = cache(lambda path: skill_at(tree, path))
        cases = {name: placed.case for suite in rules.suites.values() for name, placed in suite.cases.items()}
        self._untied_cases = sum(not case.paths and not _skills_of(case) for case in cases.values())
        self._tied_skills: set[str] = set()
        self._tied_files = self._ties(p.case for suite in rules.suites.values() for p in suite.cases.values())

    def add_to(self, diagnosis: Diagnosis) -> None:
        diagnosis.findings += [*self._unwatched(), *self._never_loaded(), *self._stale()]
        skills = [
            skill
            for file in self._files
            if posixpath.basename(file.path) == SKILL_FILE
            and _needs_case(file)
            and not self._why_unloaded(file)
            if (skill := self._skill_at(file.path))
        ]
        bare = [skill for skill in skills if not self._has_case(skill)]
        cause = f"No case is tied to {count(len(bare), 'skill')}: {names([s.name for s in bare], 8)}."
        if self._untied_cases:
            cause += (
                f" Whether the {count(self._untied_cases, 'untied case')} can stand in shows only in a run."
            )
        if len(bare) > self._untied_cases:
            fix = "Give each a case with `skill: NAME`, or list its folder under `untested`."
            diagnosis.findings.append(Flaw("skill-without-case", cause, fix, bare[0].path, 1))
        elif bare and len(skills) > 1:
            diagnosis.notes.append(cause)

    def _ties(self, cases: Iterable[Case]) -> set[str]:
        tied_paths = set()
        for case in cases:
            self._tied_skills.update(_skills_of(case))
            tied_paths.add(tuple(case.paths))
        ties = [Patterns(lines) for lines in tied_paths if lines]
        tied = {file.path for file in self._files if any(map(file.matched_by, ties))}
        self._tied_skills.update(skill.name for skill in map(self._skill_at, tied) if skill)
        return tied

    def _has_case(self, skill: Skill | None) -> bool:
        return skill is not None and not self._tied_skills.isdisjoint(skill.names)

    def _unwatched(self) -> Iterator[Flaw]:
        unwatched = (file for file in self._files if not file.claims and not file.untested)
        for pattern, files in self._grouped(unwatched).items():
            cause = f"{_subject(files)} under no `paths`, though {files[0].known}. {_BITES}"
            fix = f"Add `{pattern}` to `paths`, to `untested` until it has cases, or to `ignore`."
            yield Flaw("unwatched", cause, fix, self._rules.path, self._line(None))

    def _never_loaded(self) -> Iterator[Flaw]:
        for files in self._grouped(
            f for f in self._files if _needs_case(f) and self._why_unloaded(f)
        ).values():
            cause = f"{_subject(files)} watched, but never loaded. {self._why_unloaded(files[0])} {_BITES}"
            fix = "Give the agent these files, or list them under `untested` or `ignore`."
            yield Flaw(
                "never-loaded", cause, fix, self._rules.path, self._line(files[0].claims[0].suite.name)
            )

    def _why_unloaded(self, file: Change) -> str | None:
        agents = [claim.suite.config.agent for claim in file.claims if claim.needs_coverage]
        reasons = [agent.never_loads(name, self._rules.tree) for agent in agents for name in file.names]
        return reasons[0] if reasons and all(reasons) else None

    def _stale(self) -> Iterator[Flaw]:
        untested = [file for file in self._files if file.untested]
        for suite in self._rules.suites.values():
            for index, line in enumerate(suite.config.untested):
                patterns = Patterns([line])
                files = [file for file in untested if file.matched_by(patterns)]
                if files and all(map(self._is_tested, files)):
                    cause = (
                        f"All that `{line}` lists as `untested` has a case now, but still needs no coverage."
                    )
                    number = pattern_line(self._rules, suite.name, "untested", index)
                    yield Flaw("stale-untested", cause, "Remove the entry.", self._rules.path, number)

    def _is_tested(self, file: Change) -> bool:
        """A case for a skill says nothing about the other files in its folder."""
        is_skill = posixpath.basename(file.path) == SKILL_FILE
        tied = file.path in self._tied_files or (is_skill and self._has_case(self._skill_at(file.path)))
        return tied and bool(file.claims) and not self._why_unloaded(file)

    def _line(self, suite: str | None) -> int:
        return self._rules.line(suite or next(iter(self._rules.suites)), "paths")

    def _grouped(self, files: Iterable[Change]) -> dict[str, list[Change]]:
        groups: dict[str, list[Change]] = {}
        for file in files:
            groups.setdefault(self._group(file.path), []).append(file)
        return {(files[0].path if len(files) == 1 else pattern): files for pattern, files in groups.items()}

    def _group(self, path: str) -> str:
        """A pattern for this file and its like."""
        *folders, name = path.split("/")
        if (skill := self._skill_at(path)) and skill.folder:
            return f"{posixpath.dirname(skill.folder) or skill.folder}/**"
        for depth, folder in enumerate(folders):
            if folder.startswith(".") and folder != ".github":
                return f"{'**/' if depth else ''}{folder}/**"
        by_name = not folders or name.removesuffix(".md").isupper()
        return name if by_name else f"{'/'.join(folders[:2])}/**"


def _needs_case(file: Change) -> bool:
    return not file.untested and any(claim.needs_coverage for claim in file.claims)


def _skills_of(case: Case) -> list[str]:
    used = (check.model_dump(by_alias=True).get("skill_used") for check in case.checks)
    return [*case.skill, *(name for value in used for name in words(value))]


def _subject(files: list[Change]) -> str:
    listed = names([file.path for file in files], _EXAMPLES)
    return f"{listed} is" if len(files) == 1 else f"{count(len(files), 'file')} ({listed}) are"
