"""The scripts that guards and checks run. They are rules, and so come from base."""

import posixpath
import re
from collections.abc import Callable, Iterator
from contextlib import suppress

from agent_eval.changes.commands import CODE, named_files
from agent_eval.changes.settings_files import Unparseable, parse_settings
from agent_eval.changes.tree import Sides
from agent_eval.rules.loading import Suite

_COMMENT = re.compile(r"^[ \t]*(#|//).*$", re.MULTILINE)
_SHELL = re.compile(r"#!.*sh\b")
_PYTHON_IMPORT = re.compile(r"^[ \t]*(?:from +([\w.]+) +)?import +(\([^)]*|[\w., ]+)", re.MULTILINE)
_RELATIVE_IMPORT = re.compile(r"""(?:from|import|require)[ (]*["'](\.\.?/[^"'\n]+)["']""")
_TEST = re.compile(r"(^|/)test_[^/]*$|[._](test|spec)\.\w+$")


def scripts_of(suite: Suite, sides: Sides, is_subject: Callable[[str], bool]) -> set[str]:
    """`is_subject` tells the files under test, which a script may use without their being its code."""
    checks = (check for placed in suite.cases.values() for check in placed.case.checks)
    guards = {guard.run for guard in suite.config.guards if guard.run}
    commands = {*guards, *(command for check in checks for command in check.commands())}
    own = {path for command in commands for path in _run_by(command, sides, is_subject)}
    own = _closure(own, lambda path: _helpers(path, sides), sides, is_subject)
    imported = _closure(own, lambda path: _imports(path, sides), sides, is_subject)
    # Code from elsewhere may be what an agent is asked to edit, so it counts only if the change touches it.
    return {
        path
        for path in imported
        if any(path in side.entries for side in sides)
        and (_differs(path, sides) or (path in own and posixpath.basename(path) != "package.json"))
    }


def _closure(
    start: set[str], leads_to: Callable[[str], Iterator[str]], sides: Sides, is_subject: Callable[[str], bool]
) -> set[str]:
    waiting, found = list(start), set()
    while waiting:
        path = waiting.pop()
        if path not in found:
            found.add(path)
            waiting += sides.base.route(path)
            waiting += (name for name in leads_to(path) if not is_subject(name))
    return found


def _differs(path: str, sides: Sides) -> bool:
    if posixpath.basename(path) == "package.json":
        with suppress(Unparseable):
            before, after = (parse_settings(path, tree.text(path) or "").get("scripts") for tree in sides)
            return bool(before != after)
    return sides.base.entries.get(path) != sides.head.entries.get(path)


def _run_by(command: str, sides: Sides, is_subject: Callable[[str], bool]) -> Iterator[str]:
    """The programs, and what the command names in their folders, such as a list of banned words."""
    named = named_files(command, sides.base, thorough=True)
    folders = tuple(f"{posixpath.dirname(path)}/" for path, is_program in named if is_program)
    for path, is_program in named:
        if is_program or (path.startswith(folders) and not is_subject(path)):
            yield path


def _helpers(script: str, sides: Sides) -> Iterator[str]:
    """What it runs, and what it mentions in its own folder. Head's files could shadow an import."""
    whole, folder = sides.base.text(script) or "", posixpath.dirname(script)
    text = _COMMENT.sub("", whole)
    if script.endswith((".sh", ".bash")) or _SHELL.match(whole):
        yield from (path for path, runs in named_files(text, sides.base, folder, thorough=True) if runs)
    # At the root, a script lies among the code that it examines.
    if not folder or not (script.endswith(CODE) or whole.startswith("#!")):
        return
    words = set(re.findall(r"[\w-]+", text))
    for path in {*sides.base.under(folder), *sides.head.under(folder)}:
        name = path.removeprefix(f"{folder}/")
        steps = [step for step in posixpath.splitext(name)[0].split("/") if step != "__init__"]
        if name in text or (path.endswith(CODE) and (words.issuperset(steps) or steps == ["conftest"])):
            yield path


def _imports(script: str, sides: Sides) -> Iterator[str]:
    """A test's imports are left out: they are what it tests."""
    text, folder = "" if _TEST.search(script) else sides.base.text(script) or "", posixpath.dirname(script)
    names = [
        posixpath.join(folder, target + ending)
        for target in _RELATIVE_IMPORT.findall(text)
        for ending in ("", ".js", ".ts", "/index.js", "/index.ts")
    ]
    for package, members in _PYTHON_IMPORT.findall(text):
        for member in re.findall(r"[\w.]+", members):
            steps = [step for step in f"{package}.{member}".split(".") if step]
            modules = ("/".join(steps[:length]) for length in range(1, len(steps) + 1))
            names += (
                posixpath.join(start, module + ending)
                for module in modules
                for start in (folder, "")
                for ending in (".py", "/__init__.py")
            )
    return (name for name in map(posixpath.normpath, names) if any(tree.file(name) for tree in sides))
