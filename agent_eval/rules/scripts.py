"""The scripts that guards and checks run. They are rules, and so come from base."""

import posixpath
import re
from collections.abc import Callable, Iterable

from agent_eval.changes.commands import named_files
from agent_eval.changes.tree import EXECUTABLE, Sides
from agent_eval.rules.loading import Suite

_CODE = (".py", ".sh", ".bash", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".php", ".awk", ".jq", ".lua")


def commands_of(suite: Suite) -> list[str]:
    checks = (check for placed in suite.cases.values() for check in placed.case.checks)
    guards = [guard.run for guard in suite.config.guards if guard.run]
    return list(dict.fromkeys([*guards, *(command for check in checks for command in check.commands())]))


def scripts_in(commands: Iterable[str], sides: Sides, is_subject: Callable[[str], bool]) -> set[str]:
    """`is_subject` tells the files under test, which a command may name without their being its code."""
    tree = sides.base
    waiting = [
        path
        for command in commands
        for path, is_program in named_files(command, tree)
        if is_program
        or (
            not is_subject(path)
            and (path.endswith(_CODE) or tree.entries[tree.file(path) or path].mode == EXECUTABLE)
        )
    ]
    found: set[str] = set()
    while waiting:
        path = waiting.pop()
        if path not in found:
            found.add(path)
            resolved = tree.resolve(path)
            waiting += [resolved.path, *resolved.links] if resolved else []
            waiting += (helper for helper in _helpers(path, sides) if not is_subject(helper))
    return {path for path in found if any(path in side.entries for side in sides)}


def _helpers(script: str, sides: Sides) -> Iterable[str]:
    """Code beside a script that it mentions by name. Head's counts too, as it could shadow an import."""
    words = set(re.findall(r"[\w-]+", sides.base.text(script) or ""))
    folder = posixpath.dirname(script)
    for path in {*sides.base.under(folder), *sides.head.under(folder)}:
        steps = posixpath.splitext(path.removeprefix(folder).lstrip("/"))[0].split("/")
        if path.endswith(_CODE) and words.issuperset(step for step in steps if step != "__init__"):
            yield path
