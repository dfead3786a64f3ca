"""The repository files that a shell command names."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from agent_eval.changes.tree import Tree

_LAUNCHER = re.compile(
    r"(python|pypy|node|ruby|perl|php|lua)[\d.]*|(ba|z|da|k)?sh|pwsh|deno|bun|tsx|ts-node|npx|Rscript"
    r"|uv|poetry|pipenv|go|run|env|exec|time|timeout|nice|source|\.|pytest|bats|if|then|!"
)
_FILLER = re.compile(r"-.*|\w+=.*|\d+s?", re.DOTALL)
_FOLDER_VARIABLE = re.compile(r"^(\$\{[^}]*\}|\$\w+|\$\([^)]*\))?/")
_OPERATORS = set("();|&\n")


class NamedFile(NamedTuple):
    path: str
    is_program: bool
    """The command runs this file, where others are only handed to a program."""


def named_files(command: str, tree: Tree, folder: str = "") -> list[NamedFile]:
    found: dict[str, bool] = {}
    for word, is_program, working_folder in _words(command, folder):
        for path in _spellings(word, is_program):
            for start in dict.fromkeys((working_folder, "")):
                name = posixpath.normpath(posixpath.join(start, path))
                if tree.file(name):
                    found[name] = found.get(name, False) or is_program
                    break
    return [NamedFile(*item) for item in found.items()]


def _words(command: str, folder: str) -> Iterator[tuple[str, bool, str]]:
    program_next, previous = True, ""
    for word in _split(command):
        if set(word) <= _OPERATORS:
            program_next = True
        elif previous == "cd":
            folder = posixpath.join(folder, _FOLDER_VARIABLE.sub("", word))
        elif previous.startswith("-") and previous.endswith("c") and " " in word:
            yield from _words(word, folder)
        else:
            yield word, program_next, folder
            launches = _LAUNCHER.fullmatch(posixpath.basename(word)) or _FILLER.fullmatch(word)
            program_next = program_next and bool(launches)
        previous = word


def _split(command: str) -> list[str]:
    lexer = shlex.shlex(command.replace("\\\n", " "), posix=True, punctuation_chars="();<>|&\n")
    lexer.whitespace, lexer.whitespace_split = " \t\r", True
    lexer.commenters = ""
    try:
        return list(lexer)
    except ValueError:
        return command.split()


def _spellings(word: str, is_program: bool) -> list[str]:
    path = (
        _FOLDER_VARIABLE.sub("", word.rpartition("=")[2]) if "=" in word else _FOLDER_VARIABLE.sub("", word)
    )
    if not is_program:
        return [path]
    module = path.replace(".", "/")
    by_tool = {"make": ["Makefile"], "npm": ["package.json"], "just": ["justfile"]}.get(word, [])
    return [path, f"{module}.py", f"{module}/__main__.py", f"{module}/__init__.py", *by_tool]
