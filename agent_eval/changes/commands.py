"""The repository files that a shell command names."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from agent_eval.changes.tree import Tree

CODE = (
    ".py",
    ".sh",
    ".bash",
    ".bats",
    ".js",
    ".mjs",
    ".cjs",
    ".ts",
    ".rb",
    ".pl",
    ".php",
    ".awk",
    ".jq",
    ".lua",
)

_LAUNCHER = re.compile(
    r"(python|pypy|node|ruby|perl|php|lua)[\d.]*|(ba|z|da|k)?sh|pwsh|deno|bun|tsx|ts-node|npx|Rscript"
    r"|uv|poetry|pipenv|go|run|env|exec|time|timeout|nice|source|\.|awk|jq|if|then|do|!"
)
_FILLER = re.compile(r"-.*|\w+=.*|\d+s?", re.DOTALL)
_FOLDER_VARIABLE = re.compile(r"^(\$\{[^}]*\}|\$\w+|\$\([^)]*\))?/")
_SUBSTITUTION = re.compile(r"\$\(([^()]*)\)|`([^`]*)`")
_TEST_RUNNERS = {"pytest", "unittest", "bats", "jest", "vitest", "--test"}
_OPERATORS = set("();|&\n")


class NamedFile(NamedTuple):
    path: str
    is_program: bool
    """The command runs this file, where others are only handed to a program."""


def named_files(command: str, tree: Tree, folder: str = "", *, globs: bool = False) -> list[NamedFile]:
    """With `globs`, also the files that a glob stands for, and those in a folder that is run."""
    found: dict[str, bool] = {}
    for word, is_program, working_folder in _words(command, folder):
        for path in _spellings(word, is_program):
            for start in dict.fromkeys((working_folder, "")):
                name = posixpath.normpath(posixpath.join(start, path))
                names = [name] if tree.file(name) else _expanded(name, is_program, tree) if globs else []
                for each in names:
                    found[each] = found.get(each, False) or is_program
                if names:
                    break
    return [NamedFile(*item) for item in found.items()]


def _expanded(name: str, is_program: bool, tree: Tree) -> list[str]:
    if "*" in name:
        fixed, depth = name.partition("*")[0].rpartition("/")[0], name.count("/")
        near = (path for path in tree.walk(fixed) if "**" in name or path.count("/") == depth)
        return [path for path in near if fnmatchcase(path, name) and tree.file(path)]
    return [path for path in tree.walk(name) if path.endswith(CODE)] if is_program and name != "." else []


def _words(command: str, folder: str) -> Iterator[tuple[str, bool, str]]:
    for inner in _SUBSTITUTION.findall(command):
        yield from _words("".join(inner), folder)
    program_next, testing, previous = True, False, ""
    looped: list[str] = []
    for word in _split(command):
        if set(word) <= _OPERATORS:
            program_next, testing = True, False
        elif previous == "cd":
            folder = posixpath.join(folder, _FOLDER_VARIABLE.sub("", word))
        elif previous.startswith("-") and previous.endswith("c") and " " in word:
            yield from _words(word, folder)
        elif program_next and re.fullmatch(r"\$\{?\w+\}?", word):
            yield from ((each, True, folder) for each in looped)
        else:
            launches = bool(_LAUNCHER.fullmatch(posixpath.basename(word)) or _FILLER.fullmatch(word))
            yield word, program_next and not (launches and "/" not in word), folder
            looped += [word] if previous == "in" or (looped and previous == looped[-1]) else []
            # A test runner runs all that it is given.
            testing = testing or (program_next and posixpath.basename(word) in _TEST_RUNNERS)
            program_next = program_next and (launches or testing)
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
    path = _FOLDER_VARIABLE.sub("", word.rpartition("=")[2].removeprefix("@").partition("::")[0])
    if not is_program:
        return [path]
    module = path.replace(".", "/")
    by_tool = {"make": ["Makefile"], "npm": ["package.json"], "just": ["justfile"]}.get(word, [])
    return [path, f"{module}.py", f"{module}/__main__.py", f"{module}/__init__.py", *by_tool]
