"""Patterns, paths and skill names in the rules that lead to nothing."""

import posixpath
from collections.abc import Iterator

from agent_eval.authoring.doctor.diagnosis import Flaw
from agent_eval.authoring.doctor.gates import words
from agent_eval.changes.patterns import Pattern, Patterns
from agent_eval.changes.skills import find_skills
from agent_eval.changes.tree import SUBMODULE, Tree
from agent_eval.graders.tools import SkillNotUsed
from agent_eval.rules.loading import Rules, Suite
from agent_eval.schema import closest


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
        # A check may also name a command or a built-in skill, so only a near miss is a mistake.
        unused = (check.skill_not_used for check in placed.case.checks if isinstance(check, SkillNotUsed))
        for name in (
            name for names in unused for name in names if name not in known and not {*"*:"} & {*name}
        ):
            if close := closest(name, known, cutoff=0.8):
                cause = f"`skill_not_used: {name}` in `{placed.case.id}` names no skill, so it always passes."
                yield Flaw("unknown-skill", cause, f"Did you mean `{close}`?", placed.path, placed.line)
