"""The scripts that guards and checks run. They are rules, and so come from base."""

import posixpath
import re
from collections.abc import Callable, Iterator

from agent_eval.changes.commands import CODE, named_files
from agent_eval.changes.tree import Sides
from agent_eval.rules.loading import Suite

_IMPORTING = re.compile(r"^.*\b(?:import|require|source)\b.*$", re.MULTILINE)
_SHELL = re.compile(r"#!.*sh\b")


def scripts_of(suite: Suite, sides: Sides, is_subject: Callable[[str], bool]) -> set[str]:
    """`is_subject` tells the files under test, which a script may use without their being its code."""
    checks = (check for placed in suite.cases.values() for check in placed.case.checks)
    guards = {guard.run for guard in suite.config.guards if guard.run}
    found: set[str] = set()
    for command in {*guards, *(command for check in checks for command in check.commands())}:
        waiting, seen = list(_run_by(command, sides, is_subject)), set()
        while waiting:
            path = waiting.pop()
            if path not in seen:
                seen.add(path)
                resolved = sides.base.resolve(path)
                waiting += [resolved.path, *resolved.links] if resolved else []
                waiting += (name for name in _helpers(path, sides, command in guards) if not is_subject(name))
        found |= seen
    return {path for path in found if any(path in side.entries for side in sides)}


def _run_by(command: str, sides: Sides, is_subject: Callable[[str], bool]) -> Iterator[str]:
    """The programs, and what the command names in their folders, such as a list of banned words."""
    named = named_files(command, sides.base, globs=True)
    folders = tuple(f"{posixpath.dirname(path)}/" for path, is_program in named if is_program)
    for path, is_program in named:
        if is_program or (path.startswith(folders) and not is_subject(path)):
            yield path


def _helpers(script: str, sides: Sides, of_a_guard: bool) -> Iterator[str]:
    """Head's files count too, as one could shadow an import."""
    text, folder = sides.base.text(script) or "", posixpath.dirname(script)
    if script.endswith((".sh", ".bash")) or _SHELL.match(text):
        commands = re.sub(r"(?m)^\s*#.*$", "", text)
        yield from (path for path, runs in named_files(commands, sides.base, folder, globs=True) if runs)
    if not script.endswith(CODE) and not text.startswith("#!"):
        return
    # At the root, a script lies among the code that it examines and that an agent is asked to edit.
    mentions = text if folder else "\n".join(_IMPORTING.findall(text))
    words = set(re.findall(r"[\w-]+", mentions))
    for path in {*sides.base.under(folder), *sides.head.under(folder)}:
        name = path.removeprefix(folder).lstrip("/")
        steps = [step for step in posixpath.splitext(name)[0].split("/") if step != "__init__"]
        if not folder and not (len(steps) == 1 and of_a_guard):
            continue
        is_code = path.endswith(CODE) and (words.issuperset(steps) or steps == ["conftest"])
        if is_code or (folder and name in text):
            yield path
