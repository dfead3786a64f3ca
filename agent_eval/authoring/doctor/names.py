"""Patterns, paths, and names of tools and skills in the rules that lead to nothing."""

import posixpath
from collections.abc import Iterator

from agent_eval.authoring.doctor.diagnosis import Flaw
from agent_eval.authoring.doctor.gates import words
from agent_eval.config.loading import Rules, Suite
from agent_eval.core.schema import closest
from agent_eval.plan.missed_cases import missed_case_files
from agent_eval.plan.names import NameChecker
from agent_eval.plan.offered import Offer
from agent_eval.repo.patterns import Pattern, Patterns
from agent_eval.repo.skills import find_skills
from agent_eval.repo.tree import SUBMODULE, Tree


def name_flaws(rules: Rules) -> Iterator[Flaw]:
    places: dict[str, list[tuple[str, str, int]]] = {}
    for suite in rules.suites.values():
        for line, place in _patterns(rules, suite):
            places.setdefault(line, []).append(place)
        yield from _missing_prompts(rules, suite)
    for line, used in places.items():
        if miss := _miss(Pattern(line), rules.tree):
            for key, path, number in used:
                yield Flaw("pattern", f"`{line}` in {key} {miss[0]}", miss[1], path, number)
    yield from _unknown_skills(rules)
    yield from _dead_checks(rules)
    configs = [suite.config for suite in rules.suites.values()]
    for problem in missed_case_files(rules.tree, configs, rules.tree.entries):
        yield Flaw.of("pattern", problem)


def pattern_line(rules: Rules, suite: str | None, key: str, index: int = 0) -> int:
    return rules.config.document.line((*rules.config.location(suite, key), index))


def _patterns(rules: Rules, suite: Suite) -> Iterator[tuple[str, tuple[str, str, int]]]:
    for key in ("paths", "ignore", "untested"):
        for index, line in enumerate(getattr(suite.config, key)):
            yield line, (f"`{key}`", rules.path, pattern_line(rules, suite.name, key, index))
    for placed in suite.cases.values():
        for line in placed.case.paths:
            yield line, (f"the `paths` of `{placed.case.id}`", placed.path, placed.line)


def _miss(pattern: Pattern, tree: Tree) -> tuple[str, str] | None:
    if any(map(pattern.matches, tree.names)):
        return None
    if other := next(filter(pattern.matches_in_any_case, tree.names), None):
        return f"matches only in another letter case, as in `{other}`.", "Spell it as the files are spelled."
    unseen = (
        path for path, entry in tree.entries.items() if entry.mode == SUBMODULE and not tree.under(path)
    )
    if pattern.negated or any(map(Patterns([pattern.line]).reaching, unseen)):
        return None
    return "matches no file.", "Correct or remove it. Files that git ignores do not count."


def _missing_prompts(rules: Rules, suite: Suite) -> Iterator[Flaw]:
    agent, tree = suite.config.agent, rules.tree
    submodules = tuple(f"{path}/" for path, entry in tree.entries.items() if entry.mode == SUBMODULE)
    for key, exists in (
        ("instructions", tree.file),
        ("skills", lambda path: tree.file(path) or tree.walk(path)),
    ):
        for index, path in enumerate(words(getattr(agent, key, None))):
            if not exists(path) and not f"{posixpath.normpath(path)}/".startswith(submodules):
                cause = f"`agent.{key}` names `{path}`, but no file is there."
                line = rules.config.document.line((*rules.config.location(suite.name, "agent", key), index))
                yield Flaw("missing-file", cause, "Correct or remove it.", rules.path, line)


def _unknown_skills(rules: Rules) -> Iterator[Flaw]:
    known = {name for skill in find_skills(rules.tree, [""]) for name in skill.names}
    for placed in (placed for suite in rules.suites.values() for placed in suite.cases.values()):
        for name in (name for name in placed.case.skill if name not in known):
            close = closest(name, known)
            cause = f"`{placed.case.id}` is tied to the skill `{name}`, which does not exist."
            fix = f"Did you mean `{close}`?" if close else "Correct or remove `skill`."
            yield Flaw("unknown-skill", cause, fix, placed.path, placed.line)


def _dead_checks(rules: Rules) -> Iterator[Flaw]:
    offers = {name: Offer(suite.config.agent, rules.tree) for name, suite in rules.suites.items()}
    for suite in rules.suites.values():
        checker = NameChecker(offers[suite.name], offers[suite.name], rules.tree, rules.path)
        for case_id, placed in suite.cases.items():
            others = [offers[name] for name, other in rules.suites.items() if case_id in other.cases]
            for fault in checker.faults(placed.case, others):
                code = "unknown-skill" if fault.kind == "skill" else "unknown-tool"
                yield Flaw(code, fault.cause, fault.fix, placed.path, placed.line)
