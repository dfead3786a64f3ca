"""Checks the config and cases for names that match nothing, and for files that no case evaluates."""

import posixpath
from collections.abc import Iterable, Iterator
from functools import cache

from agent_eval.authoring.doctor.gate_steps import words
from agent_eval.authoring.doctor.results import DoctorResult, SetupFinding
from agent_eval.config.cases import Case, LocatedCase
from agent_eval.config.effective import effective_rules
from agent_eval.config.loading import LoadedSuite, Rules
from agent_eval.core.schema import closest
from agent_eval.core.text import count, names
from agent_eval.plan.behaviour import Change, ChangeClassifier
from agent_eval.plan.missed_cases import missed_case_files
from agent_eval.plan.negative_checks import Inventory, NameChecker
from agent_eval.repo.agent_files import is_sample
from agent_eval.repo.paths import is_within, joined
from agent_eval.repo.patterns import Pattern, Patterns
from agent_eval.repo.skills import SKILL_FILE, Skill, find_skills, skill_at
from agent_eval.repo.tree import SUBMODULE, SYMLINK, Sides, Tree

_EXAMPLES = 3
_FAILS_COVERAGE = "A change there fails the `coverage` gate."


def name_findings(rules: Rules) -> Iterator[SetupFinding]:
    miss_of = cache(lambda line: _miss(Pattern(line), rules.tree))
    for suite in rules.suites.values():
        yield from _missing_prompts(rules, suite)
        for line, key, path, number in _patterns(rules, suite):
            if miss := miss_of(line):
                yield SetupFinding("pattern", f"`{line}` in {key} {miss[0]}", miss[1], path, number)
    yield from _unknown_skills(rules)
    yield from _unknown_names_in_checks(rules)
    configs = [suite.config for suite in rules.suites.values()]
    for problem in missed_case_files(rules.tree, configs, rules.tree.entries):
        yield SetupFinding.of("pattern", problem)


def _item_line(rules: Rules, suite: LoadedSuite, *keys: str, index: int) -> int:
    return rules.config.document.line((*rules.config.location(suite.name, *keys), index))


def _patterns(rules: Rules, suite: LoadedSuite) -> Iterator[tuple[str, str, str, int]]:
    """Each with its key, and the file and line where it stands."""
    for key in ("paths", "ignore", "untested"):
        for index, line in enumerate(getattr(suite.config, key)):
            yield line, f"`{key}`", rules.path, _item_line(rules, suite, key, index=index)
    for placed in suite.cases.values():
        for line in placed.case.paths:
            yield line, f"the `paths` of `{placed.case.id}`", placed.path, placed.line


def _submodules(tree: Tree) -> list[str]:
    return [path for path, entry in tree.entries.items() if entry.mode == SUBMODULE]


def _cases(rules: Rules) -> list[LocatedCase]:
    return [placed for suite in rules.suites.values() for placed in suite.cases.values()]


def _miss(pattern: Pattern, tree: Tree) -> tuple[str, str] | None:
    if any(map(pattern.matches, tree.names)):
        return None
    if other := next(filter(pattern.matches_in_any_case, tree.names), None):
        return f"matches only in another letter case, as in `{other}`.", "Spell it as the files are spelled."
    unseen = (path for path in _submodules(tree) if not tree.under(path))
    if pattern.negated or any(map(Patterns([pattern.line]).reaching, unseen)):
        return None
    return "matches no file.", "Correct or remove it. Files that git ignores do not count."


def _missing_prompts(rules: Rules, suite: LoadedSuite) -> Iterator[SetupFinding]:
    agent, tree = suite.config.agent, rules.tree
    for key in ("instructions", "skills"):
        for index, path in enumerate(words(getattr(agent, key, None))):
            exists = tree.file(path) or (key == "skills" and tree.walk(path))
            if not exists and not any(is_within(joined(path), each) for each in _submodules(tree)):
                cause = f"`agent.{key}` names `{path}`, but no file is there."
                line = _item_line(rules, suite, "agent", key, index=index)
                yield SetupFinding("missing-file", cause, "Correct or remove it.", rules.path, line)


def _unknown_skills(rules: Rules) -> Iterator[SetupFinding]:
    known = {name for skill in find_skills(rules.tree, [""]) for name in skill.names}
    for placed in _cases(rules):
        for name in (name for name in placed.case.skill if name not in known):
            close = closest(name, known)
            cause = f"`{placed.case.id}` is tied to the skill `{name}`, which does not exist."
            fix = f"Did you mean `{close}`?" if close else "Correct or remove `skill`."
            yield SetupFinding("unknown-skill", cause, fix, placed.path, placed.line)


def _unknown_names_in_checks(rules: Rules) -> Iterator[SetupFinding]:
    offers = {name: Inventory(suite.config.agent, rules.tree) for name, suite in rules.suites.items()}
    for suite in rules.suites.values():
        checker = NameChecker(offers[suite.name], offers[suite.name], rules.tree, rules.path)
        for case_id, placed in suite.cases.items():
            others = [offers[name] for name, other in rules.suites.items() if case_id in other.cases]
            for fault in checker.faults(placed.case, others):
                code = "unknown-skill" if fault.kind == "skill" else "unknown-tool"
                yield SetupFinding(code, fault.cause, fault.fix, placed.path, placed.line)


class Coverage:
    def __init__(self, rules: Rules) -> None:
        self._rules, tree = rules, rules.tree
        sides = Sides(tree, tree)
        # What a link leads to is classified under its own path.
        files = [path for path, entry in tree.entries.items() if entry.mode not in (SYMLINK, SUBMODULE)]
        changes = ChangeClassifier(sides, files).classified_by(effective_rules(sides, rules.path).suites)
        self._files = [change for change in changes if change.is_behaviour]
        self._skill_at = cache(lambda path: skill_at(tree, path))
        cases = [placed.case for placed in _cases(rules)]
        untied = {case.id: not case.paths and not _skills_of(case) for case in cases}
        self._untied_cases = sum(untied.values())
        ties = [Patterns(lines) for lines in {tuple(case.paths) for case in cases} if lines]
        self._tied_files = {file.path for file in self._files if any(map(file.matched_by, ties))}
        self._tied_skills = {name for case in cases for name in _skills_of(case)}
        self._tied_skills |= {skill.name for skill in map(self._skill_at, self._tied_files) if skill}

    def add_to(self, result: DoctorResult) -> None:
        needing = [file for file in self._files if _needs_case(file) and not self._is_fixture(file)]
        result.findings += [*self._unwatched(), *self._never_loaded(needing), *self._stale()]
        loaded = (file.path for file in needing if _is_skill_file(file) and not self._why_unloaded(file))
        skills = list(filter(None, map(self._skill_at, loaded)))
        untied = [skill for skill in skills if not self._has_case(skill)]
        cause = f"No case is tied to {count(len(untied), 'skill')}: {names([s.name for s in untied], 8)}."
        if self._untied_cases:
            cause += (
                f" Whether the {count(self._untied_cases, 'untied case')} can cover them shows only in a run."
            )
        if len(untied) > self._untied_cases:
            fix = "Give each a case with `skill: NAME`, or list its folder under `untested`."
            result.findings.append(SetupFinding("skill-without-case", cause, fix, untied[0].path, 1))
        elif untied and len(skills) > 1:
            result.notes.append(cause)

    def _is_fixture(self, file: Change) -> bool:
        """Part of a skill that lies among another skill's evals, tests or examples."""
        skill = self._skill_at(file.path)
        outer = self._skill_at(skill.folder) if skill else None
        return bool(skill and outer and is_sample(skill.path.removeprefix(outer.folder)))

    def _has_case(self, skill: Skill | None) -> bool:
        return skill is not None and not self._tied_skills.isdisjoint(skill.names)

    def _unwatched(self) -> Iterator[SetupFinding]:
        unwatched = (file for file in self._files if not file.matches and not file.untested)
        for pattern, files in self._grouped(unwatched).items():
            cause = f"{_subject(files)} under no `paths`, though {files[0].known}. {_FAILS_COVERAGE}"
            fix = f"Add `{pattern}` to `paths`, to `untested` until it has cases, or to `ignore`."
            yield SetupFinding("unwatched", cause, fix, self._rules.path, self._line(None))

    def _never_loaded(self, needing: list[Change]) -> Iterator[SetupFinding]:
        for files in self._grouped(filter(self._why_unloaded, needing)).values():
            why = self._why_unloaded(files[0])
            cause = f"{_subject(files)} watched, but never loaded. {why} {_FAILS_COVERAGE}"
            fix = "Give the agent these files, or list them under `untested` or `ignore`."
            line = self._line(files[0].matches[0].suite.name)
            yield SetupFinding("never-loaded", cause, fix, self._rules.path, line)

    def _why_unloaded(self, file: Change) -> str | None:
        agents = [match.suite.config.agent for match in file.matches if match.needs_coverage]
        reasons = [agent.never_loads(name, self._rules.tree) for agent in agents for name in file.names]
        return reasons[0] if reasons and all(reasons) else None

    def _stale(self) -> Iterator[SetupFinding]:
        untested = [file for file in self._files if file.untested]
        for suite in self._rules.suites.values():
            for index, line in enumerate(suite.config.untested):
                patterns = Patterns([line])
                files = [file for file in untested if file.matched_by(patterns)]
                if files and all(map(self._is_tested, files)):
                    cause = (
                        f"All that `{line}` lists as `untested` has a case now, but still needs no coverage."
                    )
                    number = _item_line(self._rules, suite, "untested", index=index)
                    yield SetupFinding("stale-untested", cause, "Remove the entry.", self._rules.path, number)

    def _is_tested(self, file: Change) -> bool:
        """A case for a skill says nothing about the other files in its folder."""
        skill = self._skill_at(file.path) if _is_skill_file(file) else None
        tied = file.path in self._tied_files or self._has_case(skill)
        return tied and bool(file.matches) and not self._why_unloaded(file)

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


def _is_skill_file(file: Change) -> bool:
    return posixpath.basename(file.path) == SKILL_FILE


def _needs_case(file: Change) -> bool:
    return not file.untested and any(match.needs_coverage for match in file.matches)


def _skills_of(case: Case) -> list[str]:
    used = (check.model_dump(by_alias=True).get("skill_used") for check in case.all_checks)
    return [*case.skill, *(name for value in used for name in words(value))]


def _subject(files: list[Change]) -> str:
    listed = names([file.path for file in files], _EXAMPLES)
    return f"{listed} is" if len(files) == 1 else f"{count(len(files), 'file')} ({listed}) are"
