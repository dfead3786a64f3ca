"""The repository files that a shell command names: a first hint, for use before anything has run."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import dropwhile, pairwise
from typing import NamedTuple

from agent_eval.repo.paths import joined
from agent_eval.repo.tree import Tree

CODE = (".py", ".sh", ".bash", ".bats", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".php", ".awk", ".lua")
_COMPILED = (
    ".tsx",
    ".jsx",
    ".mts",
    ".pyi",
    ".go",
    ".rs",
    ".java",
    ".kt",
    ".cs",
    ".swift",
    ".c",
    ".cpp",
    ".h",
)
TASK_FILES = {
    "make": ("GNUmakefile", "makefile", "Makefile"),
    "just": ("justfile", "Justfile", ".justfile"),
    **dict.fromkeys(("npm", "pnpm", "yarn"), ("package.json",)),
}
"""The names that each task runner tries, in order."""

_SHELL = re.compile(r"(ba|z|da|k)?sh")
_WRAPPERS = ("env", "exec", "time", "timeout", "nice", "nohup", "stdbuf", "sudo", "xargs")
_LAUNCHER = re.compile(
    rf"{_SHELL.pattern}|{'|'.join(_WRAPPERS)}|(python|pypy|node|ruby|perl|php|lua)[\d.]*"
    r"|pwsh|deno|bun|tsx|ts-node|npx|Rscript|uv|poetry|pipenv|go|run|source|\.|awk|jq"
)
_BEFORE_A_PROGRAM = re.compile(r"(?s:\w+=.*)|if|then|elif|else|do|while|until|[!{$]|command")
_FILLER = re.compile(rf"{_BEFORE_A_PROGRAM.pattern}|(?s:-.*)|(\d+s?)?")
_VARIABLE = re.compile(r"\$(\w+|\{.*\})")
_SPELLED_OUT = {"py": "python", "interpreter": "python", "shell": "sh"}
_FOLDER_VARIABLE = re.compile(r"^(\$\{[^}]*\}|\$\w+|\$\([^)]*\))?/")
_SUBSTITUTION = re.compile(r"\$\(([^()]*)\)|`([^`]*)`")
_ARITHMETIC = re.compile(r"\(\((?:[^()\n]|\([^()\n]*\))*+\)\)")
_TEST_RUNNERS = {"pytest", "unittest", "bats", "jest", "vitest", "--test"}
_RUNS_TESTS = {*_TEST_RUNNERS, "mocha", "rspec", "phpunit", "tox", "nox", "ctest"}
_HAS_A_TEST_TASK = {*TASK_FILES, "bun", "deno", "go", "cargo", "dotnet", "mvn", "gradle", "gradlew", "rake"}
_TEST_FILE = re.compile(r"test[_-].*|(.*[._-])?(test|spec)s?\.\w+|conftest\.py")
_TEST_FOLDER = re.compile(r"_*(test|spec|check|eval)s?_*")
_SIGNS = "();<>|&\n"
_OF_A_WRAPPER = re.compile(r"(?s)-.*|[\d.]+[smhd]?|[A-Z_]+|\{\}")
_HERE_DOCUMENT = r"""(?<!<)<<-?[ \t]*['"\\]?(?P<end>[A-Za-z_][\w-]*)['"]?(?P<rest>[^\n]*)(?s:.*?)"""
_HERE_DOCUMENT += r"(?:\n[ \t]*(?P=end)(?![^\n)])|\Z)"
_QUOTED_OR_COMMENT = re.compile(r"""(?s)\\.|'[^']*'|"(?:\\.|[^"\\])*"|(?<!\S)#[^\n]*""")
_REDIRECTION = re.compile(r"&?[<>]+[&|]?")
_OPERATOR = re.compile(rf"[<>]\(|{_REDIRECTION.pattern}|[();|&\n]")
_QUOTED = "\0"


class NamedFile(NamedTuple):
    path: str
    is_program: bool
    """The command runs this file, where others are only handed to a program."""


class _Word(NamedTuple):
    text: str
    is_program: bool
    folder: str
    for_test_runner: bool


def named_files(command: str, tree: Tree, folder: str = "", *, thorough: bool = False) -> list[NamedFile]:
    """`thorough` is for the config's own commands: it expands globs and folders."""
    found: dict[str, bool] = {}
    for word in _words(command, folder):
        for path, is_program in _files(word, tree, thorough):
            found[path] = found.get(path, False) or is_program
    return [NamedFile(*item) for item in found.items()]


def invocations(command: str) -> Iterator[list[str]]:
    """Each program that a shell command starts, with its arguments. Text that only names one is left out."""
    command = re.sub(_HERE_DOCUMENT, r"\g<rest>", command)
    for inner in _substitutions(command):
        yield from invocations(inner)
    for words in _simple_commands(command):
        yield from _started_by(_without_redirections(words))


def _substitutions(command: str) -> list[str]:
    """In a comment, in single quotes or after a backslash, a sign starts none."""

    def without_literal_signs(text: re.Match[str]) -> str:
        return re.sub(r"\\." if text[0][0] == '"' else r"[`$()]", " ", text[0])

    found = _SUBSTITUTION.findall(_QUOTED_OR_COMMENT.sub(without_literal_signs, command))
    return list(map("".join, found))


def _without_redirections(words: list[str]) -> list[str]:
    signs = [index for index, word in enumerate(words) if _REDIRECTION.fullmatch(word)]
    streams = (index - 1 for index in signs if words[index - 1] == "2")
    dropped = {*streams, *signs, *(index + 1 for index in signs)}
    return [word for index, word in enumerate(words) if index not in dropped]


def _started_by(words: list[str]) -> Iterator[list[str]]:
    while words := list(dropwhile(_BEFORE_A_PROGRAM.fullmatch, words)):
        yield words
        program, arguments = posixpath.basename(words[0]), words[1:]
        if program == "eval":
            yield from invocations(" ".join(arguments))
        elif _SHELL.fullmatch(program):
            for option, script in pairwise(arguments):
                if re.fullmatch(r"-[a-z]*c[a-z]*", option):
                    yield from invocations(script)
        words = list(dropwhile(_OF_A_WRAPPER.fullmatch, arguments)) if program in _WRAPPERS else []


def runs_tests(command: str) -> bool:
    """Whether it starts a test runner, which finds tests that the command does not name."""
    if any(
        word.text == "--test" or (word.is_program and not _RUNS_TESTS.isdisjoint(_program_names(word.text)))
        for word in _words(command, "")
    ):
        return True
    return any(
        posixpath.basename(program) in _HAS_A_TEST_TASK and any(each.startswith("test") for each in arguments)
        for program, *arguments in invocations(command)
    )


def may_run_any_file(command: str) -> bool:
    """Whether it has an interpreter or a variable, as `uv run --with x a.py` and `$TOOL a.py` do."""
    names = (posixpath.basename(word.text) for word in _words(command, ""))
    return "$" in command or any(map(_LAUNCHER.fullmatch, names))


def is_source(path: str) -> bool:
    """Code other than tests."""
    return path.endswith((*CODE, *_COMPILED)) and not _is_test(path)


def is_test_code(path: str) -> bool:
    return path.endswith((*CODE, *_COMPILED)) and _is_test(path)


def _files(word: _Word, tree: Tree, thorough: bool) -> Iterator[NamedFile]:
    for path in _spellings(word.text, word.is_program):
        for start in dict.fromkeys((word.folder, "")):
            name = joined(start, path)
            names = [name] if tree.file(name) else []
            if thorough and not names:
                names = _expanded(name, word, tree)
            yield from (NamedFile(each, word.is_program) for each in names)
            if names:
                break


def _expanded(name: str, word: _Word, tree: Tree) -> list[str]:
    if "*" in name:
        fixed, depth = name.partition("*")[0].rpartition("/")[0], name.count("/")
        near = (path for path in tree.walk(fixed) if "**" in name or path.count("/") == depth)
        return [path for path in near if fnmatchcase(path, name) and tree.file(path)]
    if not word.is_program or name == ".":
        return []
    code = [path for path in tree.walk(name) if path.endswith(CODE)]
    # `pytest src` runs the tests in that folder, and the rest is what they examine.
    tests = [path for path in code if word.for_test_runner and _is_test(path)]
    return tests or code


def _is_test(path: str) -> bool:
    *folders, name = path.split("/")
    return bool(_TEST_FILE.fullmatch(name)) or any(map(_TEST_FOLDER.fullmatch, folders))


def _words(command: str, folder: str) -> Iterator[_Word]:
    # In arithmetic, `*` is no glob. An apostrophe in a here-document starts no quote.
    command = _ARITHMETIC.sub(lambda text: text[0].replace("*", "+"), command)
    command = re.sub(_HERE_DOCUMENT, lambda text: re.sub(r"\b'\b", "", text[0]), command)
    for inner in _substitutions(command):
        yield from _words(inner, folder)
    for words in _simple_commands(command):
        # A glob at the start is a pattern of `case` or prose, unless it is plainly a path.
        first = words[0].partition("=")[0] if words else ""
        is_pattern = "*" in first and ("/" not in first or "esac" in command)
        program_next, testing = not is_pattern, False
        for previous, word in pairwise(["", *words]):
            if previous == "cd":
                folder = posixpath.join(folder, _FOLDER_VARIABLE.sub("", word))
            elif previous.startswith("-") and previous.endswith("c") and " " in word:
                yield from _words(word, folder)
            else:
                names = _program_names(word)
                launches = any(map(_LAUNCHER.fullmatch, names)) or bool(_FILLER.fullmatch(word))
                yield _Word(word, program_next and not (launches and "/" not in word), folder, testing)
                # A test runner runs all that it is given.
                testing = testing or (program_next and not _TEST_RUNNERS.isdisjoint(names))
                program_next = program_next and (launches or testing)


def _program_names(word: str) -> list[str]:
    """A variable's name or default tells which it holds, as in `$PYTHON_BIN` or `${X:-node}`."""
    if not _VARIABLE.fullmatch(word):
        return [posixpath.basename(word)]
    return [_SPELLED_OUT.get(part, part) for part in re.findall(r"[a-z]+", word.lower())]


def _simple_commands(command: str) -> Iterator[list[str]]:
    """The words of each. One that holds `$(…)` or `<(…)` goes on after it, and keeps only the `$`."""
    unfinished: list[list[str]] = [[]]
    for text, is_operator in _tokens(command):
        words = unfinished[-1]
        if not is_operator or _REDIRECTION.fullmatch(text):
            words.append(text)
        elif text in ("<(", ">(") or (text == "(" and words and words[-1].endswith("$")):
            unfinished.append([])
        else:
            yield unfinished.pop()
            if text != ")" or not unfinished:
                unfinished.append([])
    yield from reversed(unfinished)


def _tokens(command: str) -> Iterator[tuple[str, bool]]:
    """Each with whether it is an operator. `shlex` forgets that `"|"` was quoted, so quotes get a mark."""
    marked = _QUOTED_OR_COMMENT.sub(_marked, command)
    lexer = shlex.shlex(marked.replace("\\\n", " "), posix=True, punctuation_chars=_SIGNS)
    lexer.whitespace, lexer.whitespace_split = " \t\r", True
    lexer.commenters = ""
    try:
        tokens = list(lexer)
    except ValueError:
        tokens = marked.split()
    for token in tokens:
        if token.strip(_SIGNS):
            yield token.replace(_QUOTED, ""), False
        else:
            yield from ((sign, True) for sign in _OPERATOR.findall(token))


def _marked(text: re.Match[str]) -> str:
    """A comment is left out, and so is a line break after a backslash."""
    return " " if text[0].startswith(("#", "\\\n")) else text[0] + _QUOTED


def _spellings(word: str, is_program: bool) -> list[str]:
    path = _FOLDER_VARIABLE.sub("", word.rpartition("=")[2].removeprefix("@").partition("::")[0])
    if not is_program:
        return [path]
    module = path.replace(".", "/")
    return [path, f"{module}.py", f"{module}/__main__.py", f"{module}/__init__.py", *TASK_FILES.get(word, ())]
