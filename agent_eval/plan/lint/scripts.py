"""The scripts that hooks, servers and skills name, and that cannot be run."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from agent_eval.core.text import name as quoted
from agent_eval.plan.lint.files import Changed, LintedFiles, Problem
from agent_eval.repo.paths import folders_above, joined
from agent_eval.repo.plugins import FROM_ROOT, plugin_of
from agent_eval.repo.references import references
from agent_eval.repo.settings_files import mappings_in, strings_in
from agent_eval.repo.tree import EXECUTABLE, FILE

_ROOT = re.compile(r"\$\{?(?:\w+_PROJECT_DIR|\w+_PLUGIN_ROOT|extensionPath)\}?/|\./|(?=\.\w+/)")
_INTERPRETER = re.compile(r"(?:ba|z)?sh|python[\d.]*|node|bun|ruby|uv|run|npx|tsx|-\w+")
_IN_SINGLE_QUOTES = re.compile(r"(?:\w+ +)?'(\$\{?CLAUDE_\w+)")
_MAY_BE_A_SCRIPT = re.compile(r"(^|/)[^./]+$|\.(sh|bash|zsh|py|[cm]?js|ts|rb|pl)$")
_USERS = (".md", ".json", ".toml", ".sh", ".cmd")
_SHELL_SCRIPT = re.compile(rb"#![^\n]*\b(?:ba|z|da)?sh\b")
_BUILT = re.compile(r"(?:^|/)(?:node_modules|\.?venv|dist|build|target)/|[$*{]")


def lost_scripts(files: LintedFiles, path: str, changed: Changed) -> Iterator[Problem]:
    """What a settings file ran or read on base, and still names."""
    old_path, text = changed.on_base(path), files.tree.text(path) or ""
    if not changed.base or old_path.endswith(".md"):
        return
    kept = {posixpath.basename(target) for _, target in references(files.tree, old_path)}
    for _, target in references(changed.base.tree, old_path):
        name = posixpath.basename(target)
        is_named = re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w.-])", text)
        if name not in kept and is_named and files.lacks(target):
            yield _missing(files, path, target)


def script_problems(files: LintedFiles, name: str, data: Any, *, is_claudes: bool) -> Iterator[Problem]:
    plugin = plugin_of(files.tree, name)
    in_plugin = is_claudes and name.endswith(".json") and ".claude/" not in name
    for command, words in _commands(data):
        word = next((word for word in words if not _INTERPRETER.fullmatch(word)), "")
        root = _ROOT.match(word)
        if not root or _BUILT.search(script := word[root.end() :]):
            continue
        from_plugin = [plugin.root] if plugin and re.match(FROM_ROOT, root[0]) else []
        places = [joined(folder, script) for folder in from_plugin or folders_above(name)]
        real = next(filter(None, map(files.tree.file, places)), None)
        if is_claudes and _IN_SINGLE_QUOTES.match(command):
            cause = f"Single quotes keep the variable from expanding, so {quoted(script)} is not found."
            yield _problem(files, name, script, cause, "Use double quotes.")
        elif in_plugin and real and root[0] == "./":
            cause = f"This runs in the user's project, where {quoted(word)} does not exist."
            yield _problem(files, name, script, cause, "Start the path with `${CLAUDE_PLUGIN_ROOT}/`.")
        elif in_plugin and not from_plugin:
            continue
        elif all(map(files.lacks, places)):
            yield _missing(files, name, places[min(1, len(places) - 1)])
        elif real and word == words[0] and files.tree.entries[real].mode == FILE:
            fix = f"Run {quoted(f'git add --chmod=+x {shlex.quote(real)}')}."
            yield _problem(files, name, real, f"This runs {quoted(real)}, which is not executable.", fix)


def _commands(data: Any) -> Iterator[tuple[str, list[str]]]:
    """Each command of a hook or a server, with its words. Not one with a fallback, or its own folder."""
    for value in mappings_in(data):
        if isinstance(command := value.get("command"), str) and "||" not in command and "cwd" not in value:
            with suppress(ValueError):
                yield command, [*shlex.split(command), *strings_in(value.get("args"))]


def _missing(files: LintedFiles, user: str, script: str) -> Problem:
    cause = f"This needs {quoted(script)}, which does not exist."
    return _problem(files, user, script, cause, "Restore it, or correct the path here.")


def _problem(files: LintedFiles, user: str, script: str, cause: str, fix: str) -> Problem:
    name = posixpath.basename(script)
    return Problem("script", files.real(user), files.line_with(user, name), cause, fix, name)


def windows_line_ends(files: LintedFiles, changed: Changed) -> Iterator[Problem]:
    """Python and Node.js do not mind, unless the script is started by its first line."""
    texts = (
        files.tree.text(name) or "" for name in files.names if name in changed.paths and name.endswith(_USERS)
    )
    named = {word.rstrip(".") for text in texts for word in re.findall(r"[\w.-]+", text, re.ASCII)}
    for path in filter(_MAY_BE_A_SCRIPT.search, files.tree.entries):
        if path not in changed.paths and posixpath.basename(path) not in named:
            continue
        first = (files.tree.read(path, 200) or b"").partition(b"\n")[0]
        if not first.endswith(b"\r") or not (first.startswith(b"#!") or path.endswith((".sh", ".bash"))):
            continue
        is_shell = _SHELL_SCRIPT.match(first) or not first.startswith(b"#!")
        for user, is_direct in _users(files, path):
            if is_shell or (is_direct and files.tree.entries[files.real(path)].mode == EXECUTABLE):
                cause = f"{quoted(user)} uses this script, whose Windows line ends make it fail on Linux."
                fix = "Save it with LF line ends, and keep them with `eol=lf` in `.gitattributes`."
                yield Problem("line-ends", files.real(path), 1, cause, fix)
                break


def _users(files: LintedFiles, script: str) -> Iterator[tuple[str, bool]]:
    """The agent files that name it, and whether one starts it with no interpreter."""
    name = posixpath.basename(script)
    own = files.catalogue.reader(script)
    mention = re.compile(rf"(?<![\w.-]){re.escape(name if own else script)}(?![\w-])", re.ASCII)
    by_interpreter = re.compile(r"\b(python[\d.]*|node|bun|ruby|perl|uv|tsx|deno)\b")
    for user in files.names:
        if user == script or not user.endswith(_USERS):
            continue
        if lines := list(filter(mention.search, (files.tree.text(user) or "").splitlines())):
            is_run = (not user.endswith(".md") or re.search(r"[.}]\"?/", line) for line in lines)
            yield user, any(is_run) and not any(map(by_interpreter.search, lines))
