"""The scripts that guards and checks name: all that is known before anything has run."""

import posixpath
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

from agent_eval.checks.python import python_checks
from agent_eval.config.folders import is_among_tests
from agent_eval.config.loading import LoadedSuite
from agent_eval.repo.commands import is_test_beside_source, named_files
from agent_eval.repo.python_imports import files_needed
from agent_eval.repo.settings_files import Unparseable, parse_settings
from agent_eval.repo.tree import Sides, Tree


class ScriptUse(NamedTuple):
    """What running a suite's commands has shown."""

    scripts: Collection[str] = ()
    other_edits: Collection[str] = ()
    """The changed files that are neither scripts nor behaviour."""


def scripts_of(suite: LoadedSuite, sides: Sides, is_subject: Callable[[str], bool]) -> set[str]:
    """`is_subject` is true for the files under test. They are a script's input, not part of it."""
    cases = [placed.case for placed in suite.cases.values()]
    checks = [check for case in cases for check in case.all_checks]
    commands: set[tuple[str, str | None]] = {(guard.run, None) for guard in suite.config.guards if guard.run}
    commands.update((command, case.workspace) for case in cases for command in case.commands)
    # What a fixture project has is not taken from the repository.
    named = {
        path
        for command, project in commands
        for path in _run_by(command, sides.base, is_subject)
        if not (project and sides.base.file(f"{project}/{path}"))
    }
    for command in {case.setup for case in cases if case.setup}:
        data = (file.path for file in named_files(command, sides.base, thorough=True))
        named.update(path for path in data if is_among_tests(path) and not is_subject(path))
    if files := {check.file for check in python_checks(checks)}:
        # A file that head adds could take the place of a module that base imports.
        both, case_files = sides.head.changed(sides.base.entries), suite.case_files
        for file in files:
            named |= files_needed(both, file, lambda path: path not in case_files and not is_subject(path))
    return {
        path
        for name in named
        for path in sides.base.route(name)
        if posixpath.basename(path) != "package.json" or _npm_scripts_differ(path, sides)
    }


def _npm_scripts_differ(path: str, sides: Sides) -> bool:
    with suppress(Unparseable):
        before, after = (parse_settings(path, tree.text(path) or "").get("scripts") for tree in sides)
        return bool(before != after)
    return sides.base.entries.get(path) != sides.head.entries.get(path)


def _run_by(command: str, tree: Tree, is_subject: Callable[[str], bool]) -> Iterator[str]:
    """The programs, and what the command names in their folders, such as a list of banned words."""
    named = named_files(command, tree, thorough=True)
    scripts = (path for path, is_program in named if is_program and not is_test_beside_source(path))
    folders = tuple(f"{posixpath.dirname(path)}/" for path in scripts)
    for path, is_program in named:
        if is_program or (path.startswith(folders) and not is_subject(path)):
            yield path
