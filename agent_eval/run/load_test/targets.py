"""What a change gives each program to load."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from agent_eval.agents.programs.claude_code_plugins import folder_to_name, usable_plugins
from agent_eval.agents.registry import PROGRAMS
from agent_eval.plan.lint.files import Definition, LintedFiles
from agent_eval.plan.plan import Plan
from agent_eval.repo import renames
from agent_eval.repo.skills import skill_file_at
from agent_eval.repo.tree import Tree

_RUNS_COMMANDS = re.compile(r"!`|```!")


class Target(NamedTuple):
    """One trial on each side."""

    kind: str
    """The program's `type`."""
    plugin: str | None
    """The folder to install. None for the project's own files."""
    paths: list[str]
    """The changed files that it is about."""
    head: Definition | None = None
    """None for the start of a session, with its hooks and instructions."""
    base: Definition | None = None


def targets(plan: Plan) -> Iterator[Target]:
    configs, tree = [suite.config for suite in plan.suites], plan.sides.head
    changed = [change.path for change in plan.changes if change.known]
    if not changed:
        return
    base, head = (LintedFiles(side, configs) for side in plan.sides)
    origins = renames.origins(plan.sides, changed)
    defined = {side.real(each.path) for side in (base, head) for each in side.definitions}
    # A hook may put a skill's text into each session, where it has less room.
    hooks = [name for name in head.names if "hooks" in name.split("/")[:-1]]
    printed = named_by(tree, hooks, [path for path in changed if path in defined])
    others = [path for path in changed if (path not in defined or path in printed) and head.counts(path)]
    for kind, settings in PROGRAMS.items():
        program, usual = settings.program, settings.model_validate({"type": kind})
        places: dict[str | None, list[str]] = {}
        for path in others:
            # A deleted file belongs to the plugin that had it, unless that is gone too.
            plugin = folder_to_name(tree, path) or folder_to_name(base.tree, path)
            if plugin:
                is_read = program.has_plugins and bool(usable_plugins(tree, (plugin,)))
            else:
                is_read = head.ships_to(program) and not usual.never_loads(path, tree)
            if is_read:
                places.setdefault(plugin, []).append(path)
        before = {base.real(each.path): each for each in _loadable(base, kind)}
        for path, each in {head.real(each.path): each for each in _loadable(head, kind)}.items():
            plugin = folder_to_name(tree, each.path) if each.in_plugin else None
            # A script that it runs as it loads may have changed, or the permission to do so.
            near = [other for other in places.get(plugin, ()) if not other.endswith(".md")]
            near = [other for other in near if skill_file_at(tree, other) in (None, each.path)]
            if path in changed or (near and _RUNS_COMMANDS.search(tree.text(path) or "")):
                yield Target(kind, plugin, [path], each, before.get(origins.get(path, path)))
        for plugin, paths in places.items():
            if at_start := [path for path in paths if path in printed or not skill_file_at(tree, path)]:
                yield Target(kind, plugin, at_start)


def named_by(tree: Tree, files: Iterable[str], paths: Iterable[str]) -> list[str]:
    """The paths that a script or a settings file among `files` names, with their folder."""
    scripts = "\n".join(tree.text(path) or "" for path in files if not path.endswith(".md"))
    return [path for path in paths if "/".join(path.split("/")[-2:]) in scripts]


def _loadable(files: LintedFiles, kind: str) -> Iterator[Definition]:
    """Not those in a subfolder or with `paths`, which wait until the agent works on certain files."""
    program = PROGRAMS[kind].program
    folders = tuple(f"{folder}/" for folder in (*program.skill_folders, *program.part_folders.values()))
    for each in files.definitions:
        is_found = program.has_plugins if each.in_plugin else each.path.startswith(folders)
        if each.program is program and is_found and "paths" not in files.header(each.path):
            yield each
