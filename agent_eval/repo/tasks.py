"""The part of a Makefile, a justfile or a `package.json` that a command runs."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator

from agent_eval.repo.commands import TASK_FILES
from agent_eval.repo.paths import reachable
from agent_eval.repo.settings_files import Unparseable, parse_settings
from agent_eval.repo.tree import Tree

_BLOCK_START = re.compile(r"(?<!\\\n)^(?=\S)", re.MULTILINE)
_NAMES = re.compile(r"@?([\w./-][^:=\n]*?)\s*[?+!]?[:=]")
_FOR_EVERY_TASK = re.compile(r"\.[A-Z]|(SHELL|PATH|MAKEFLAGS|export|override|set|-?include|ifn?eq)\b")
_WORD = re.compile(r"[\w./-]+(?::[\w-]+)*")
_VARIABLE = re.compile(r"\$[({](\w+)[)}]")


def task_files(path: str) -> list[str]:
    """It and the files that would be read in its place. Empty if it holds no tasks."""
    folder, name = posixpath.split(path)
    names = next((names for names in TASK_FILES.values() if name in names), ())
    return [posixpath.join(folder, each) for each in names]


def tasks_run(command: str, path: str, tree: Tree) -> list[str]:
    """The text of the tasks and variables that the command names, and of those that they name in turn."""
    text = next(filter(None, map(tree.text, task_files(path))), "")
    tasks: dict[str, list[str]] = defaultdict(list)
    for name, body in _npm_scripts(path, text) if path.endswith(".json") else _blocks(text):
        tasks[name].append(body)
    # A command that names no task runs the default one, which may be any.
    named = tasks.keys() & _WORD.findall(command) or tasks.keys()
    found = tasks.keys() & reachable(["", *named], lambda name: _WORD.findall(" ".join(tasks.get(name, ()))))

    def value(variable: re.Match[str]) -> str:
        return tasks[variable[1]][-1].partition("=")[2].strip() if variable[1] in found else variable[0]

    return [_VARIABLE.sub(value, body) for name in sorted(found) for body in tasks[name]]


def _npm_scripts(path: str, text: str) -> Iterator[tuple[str, str]]:
    try:
        scripts = parse_settings(path, text).get("scripts")
    except Unparseable:
        scripts = {"": text}
    if isinstance(scripts, dict):
        for name, body in scripts.items():
            for task in {name, re.sub(r"^(pre|post)", "", name)}:
                yield task, str(body)


def _blocks(text: str) -> Iterator[tuple[str, str]]:
    """The name is empty for what bears on every task."""
    for block in _BLOCK_START.split(re.sub(r"(?m)^(#|\.PHONY).*", "", text)):
        names = None if _FOR_EVERY_TASK.match(block) else _NAMES.match(block)
        if body := re.sub(r"(?m)^[ \t]+[@+-]*", "", block).strip():
            for name in names[1].split() if names else [""]:
                yield name, body
