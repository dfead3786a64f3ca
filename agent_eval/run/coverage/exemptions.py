"""Behaviour files that no trial loaded, and for which nobody would write a case."""

import posixpath
from typing import NamedTuple

from agent_eval.core.results import Coverage
from agent_eval.plan.behaviour import Change
from agent_eval.plan.skill_links import SkillLinks
from agent_eval.repo.commands import is_source, is_test_code
from agent_eval.repo.comments import only_comments_differ
from agent_eval.repo.plugins import manifest_at
from agent_eval.repo.skills import SKILL_FILE, skill_file_at, yaml_mapping
from agent_eval.repo.stored import stored_differently
from agent_eval.repo.tree import SUBMODULE, SYMLINK, Sides, Tree
from agent_eval.run.coverage.loaded import BySuite, trees_with
from agent_eval.run.coverage.setup_scripts import only_its_log_differs, stays_in_workspace

_CODEX_FILE = "agents/openai.yaml"
_OTHER_SOURCE = (".css", ".scss", ".less", ".vue", ".svelte", ".sql", ".cc", ".hpp", ".scala", ".dart", ".ex")
_ICONS = ("icon_small", "icon_large")
_FOR_THE_MENU = {*_ICONS, "brand_color", "display_name"}


class Exemption(NamedTuple):
    coverage: Coverage | None
    """None if the change cannot affect the agent."""
    why: str


def exemption(sides: Sides, change: Change, loaded: BySuite) -> Exemption | None:
    path = change.path
    if _is_a_note(sides, change):
        return Exemption(None, "notes in a skill's folder, which nothing loads or names")
    if why := _beside_a_skill(sides, path):
        return Exemption(None, why)
    if any(path in run.read_by_setup for run in loaded.values()) and (found := _of_setup(sides, change)):
        return found
    if _is_unused_source(sides, change, loaded):
        return Exemption("untested", "source that no trial loaded")
    if _only_lists_others(sides, change):
        return Exemption("untested", "it only shows skills or plugins to another program")
    return None


def _of_setup(sides: Sides, change: Change) -> Exemption | None:
    if only_comments_differ(sides, change.path):
        return Exemption(None, "only comments changed, in a file that `setup` reads")
    setups = {getattr(agent, "setup", None) or "" for match in change.matches for agent in match.suite.agents}
    if setups and all(only_its_log_differs(sides, change.path, setup) for setup in setups):
        return Exemption(None, "only what `setup` prints changed")
    if setups and all(stays_in_workspace(sides, change.path, setup) for setup in setups):
        return Exemption("untested", "`setup` ran it, and no trial read anything that it made differently")
    return None


def _beside_a_skill(sides: Sides, path: str) -> str | None:
    """What the file is, if it lies in a skill's folder and is not for the agent."""
    skills = [(tree, skill_file_at(tree, path) or "") for tree in trees_with(sides, path)]
    # A file that the skill's text names is a part of it.
    if any(not skill or posixpath.basename(path) in (tree.text(skill) or "") for tree, skill in skills):
        return None
    if all(_is_a_test(path.removeprefix(skill.removesuffix(SKILL_FILE))) for _, skill in skills):
        return "a test in a skill's folder"
    if all(path in _for_the_menu(tree, posixpath.dirname(skill)) for tree, skill in skills):
        return "a skill's icon or title in a menu"
    return None


def _is_a_test(inside: str) -> bool:
    """By its path inside the skill, as the skill itself may be named `test` or `check`. Fixtures count."""
    return is_test_code(inside) or inside.startswith(("tests/", "test/", "__tests__/"))


def _is_unused_source(sides: Sides, change: Change, loaded: BySuite) -> bool:
    """An application has code that no case needs. Prompts and skills always need a case."""
    path = change.path
    if not change.matches or change.known or "prompt" in path.lower():
        return False
    is_code = is_source(path) or is_test_code(path) or path.endswith(_OTHER_SOURCE)
    if not is_code or any(stored_differently(tree, path) for tree in sides):
        return False
    runs = [loaded.get(match.suite.name) for match in change.matches]
    return all(run and run.includes(change) is False and run.ran_code_beside(path) for run in runs)


def _only_lists_others(sides: Sides, change: Change) -> bool:
    """A marketplace or a link to a skill that comes or goes, for a program that no suite runs."""
    trees = trees_with(sides, change.path)
    if change.matches or len(trees) > 1:
        return False
    if change.path in trees[0].links:
        return bool(trees[0].file(f"{change.path}/{SKILL_FILE}"))
    mark = manifest_at(trees[0], change.path)
    return bool(mark and mark["role"] == "marketplace")


def _for_the_menu(tree: Tree, folder: str) -> list[str]:
    file = posixpath.join(folder, _CODEX_FILE)
    settings = yaml_mapping(tree.text(file) or "") or {}
    if not isinstance(shown := settings.get("interface"), dict):
        return []
    icons = [posixpath.normpath(posixpath.join(folder, str(shown[key]))) for key in _ICONS if key in shown]
    icons = [icon for icon in icons if icon.endswith((".svg", ".png"))]
    return [*icons, file] if len(settings) == 1 and shown.keys() <= _FOR_THE_MENU else icons


def _is_a_note(sides: Sides, change: Change) -> bool:
    trees = trees_with(sides, change.path)
    if not change.matches or any(tree.entries[change.path].mode in (SYMLINK, SUBMODULE) for tree in trees):
        return False
    if len({posixpath.basename(name) for name in change.names}) > 1:
        return False
    return all(
        SkillLinks.of(tree, match.suite).is_a_note(change.path) for tree in trees for match in change.matches
    )
