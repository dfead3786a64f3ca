"""Plugin manifests, hooks and MCP servers that do not parse, or name a file that cannot be used."""

import posixpath
import re
import shlex
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

from agent_eval.core.text import name as quoted
from agent_eval.plan.lint.files import PLUGIN_READER, Earlier, LintedFiles, Problem, line_with
from agent_eval.plan.lint.hooks import hook_faults, rule_faults
from agent_eval.plan.lint.manifests import manifest_faults
from agent_eval.repo.plugins import FROM_ROOT, manifest_at, plugins_holding
from agent_eval.repo.references import references
from agent_eval.repo.settings_files import Unparseable, parse_settings, strings_in
from agent_eval.repo.tree import EXECUTABLE, FILE, Tree

_SETTINGS = re.compile(
    r"(?:^|/)(?:\.(?:claude|gemini)/settings(?:\.local)?\.json|\.?mcp\.json|hooks[\w-]*\.json"
    r"|opencode\.jsonc?|\.github/hooks/[^/]+\.json"
    r"|\.codex/(?:config|agents/[^/]+)\.toml|\.gemini/(?:commands|policies)/.+\.toml)$"
)
_ROOT = re.compile(r"\$\{?(?:\w+_PROJECT_DIR|\w+_PLUGIN_ROOT|extensionPath)\}?/|\./|(?=\.\w+/)")
_INTERPRETER = re.compile(r"(?:ba|z)?sh|python[\d.]*|node|bun|ruby|uv|run|npx|tsx|-\w+")
_IN_SINGLE_QUOTES = re.compile(r"(?:\w+ +)?'(\$\{?CLAUDE_\w+)")
_MAY_BE_A_SCRIPT = re.compile(r"(^|/)[^./]+$|\.(sh|bash|zsh|py|[cm]?js|ts|rb|pl)$")
_USERS = (".md", ".json", ".toml", ".sh", ".cmd")
_SHELL_SCRIPT = re.compile(rb"#![^\n]*\b(?:ba|z|da)?sh\b")
_BUILT = re.compile(r"(?:^|/)(?:node_modules|\.?venv|dist|build|target)/|[$*{]")


def settings_problems(files: LintedFiles, before: Earlier) -> Iterator[Problem]:
    defined = {each.path for each in files.definitions}
    for name in files.names:
        mark = manifest_at(files.tree, name) if name.endswith(".json") else None
        if not (mark or name in defined or _SETTINGS.search(name)) or not files.tree.file(name):
            continue
        path, text = files.real(name), files.tree.text(name) or ""
        try:
            comments = not re.search(r"\.claude|\.mcp\.json|hooks/hooks", name)
            data = (
                files.header(name)
                if name in defined
                else parse_settings(name, text or "{}", comments=comments)
            )
        except Unparseable as why:
            kind = "manifest" if mark or "/commands/" in name else "settings"
            yield Problem(
                kind, path, None, f"This file does not parse, so it is not loaded: {why}", "Fix it."
            )
            continue
        for subject, cause in (manifest_faults(files, mark, data) if mark else {}).items():
            line = line_with(text, f'"{subject.partition(" ")[0]}"')
            yield Problem("manifest", path, line, cause, "Correct it.", subject)
        is_claudes = _is_for_claude_code(files, name)
        if is_claudes:
            for subject, cause, fix in hook_faults(PLUGIN_READER, data):
                yield Problem("broken-hook", path, line_with(text, subject), cause, fix, subject)
            for subject, cause, fix in rule_faults(PLUGIN_READER, data):
                yield Problem("broken-permission", path, line_with(text, subject), cause, fix, subject)
        faults = dict(_script_faults(files, name, data, is_claudes=is_claudes))
        if not mark and (earlier := before(path)):
            faults = dict(_lost(files, text, earlier[0].tree, earlier[1])) | faults
        for script, (cause, fix) in faults.items():
            subject = posixpath.basename(script)
            yield Problem("script", path, line_with(text, subject), cause, fix, subject)


def _is_for_claude_code(files: LintedFiles, name: str) -> bool:
    """In a plugin for several programs, a name that Claude Code does not know may be another one's."""
    if re.search(r"(^|/)\.claude(-plugin)?/", name):
        return True
    for plugin in plugins_holding(files.tree, name)[:1]:
        if plugin.inside(name) == "hooks/hooks.json":
            return ".claude-plugin" in plugin.formats
        return plugin.formats == {".claude-plugin"} and plugin.is_part(name) and name.endswith(".md")
    return False


def windows_line_ends(files: LintedFiles, changed: Collection[str]) -> Iterator[Problem]:
    """Python and Node.js do not mind, unless the script is started by its first line."""
    texts = (files.tree.text(name) or "" for name in files.names if name in changed and name.endswith(_USERS))
    named = {word.rstrip(".") for text in texts for word in re.findall(r"[\w.-]+", text, re.ASCII)}
    for path in filter(_MAY_BE_A_SCRIPT.search, files.tree.entries):
        if path not in changed and posixpath.basename(path) not in named:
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


def _missing(script: str) -> tuple[str, tuple[str, str]]:
    return script, (
        f"This needs {quoted(script)}, which does not exist.",
        "Restore it, or correct the path here.",
    )


def _lost(files: LintedFiles, text: str, base: Tree, old_path: str) -> Iterator[tuple[str, tuple[str, str]]]:
    if old_path.endswith(".md"):
        return
    kept = {posixpath.basename(target) for _, target in references(files.tree, old_path)}
    for _, target in references(base, old_path):
        name = posixpath.basename(target)
        if (
            name not in kept
            and files.lacks(target)
            and re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w.-])", text)
        ):
            yield _missing(target)


def _script_faults(
    files: LintedFiles, name: str, data: Any, *, is_claudes: bool
) -> Iterator[tuple[str, tuple[str, str]]]:
    plugins = [plugin.root for plugin in plugins_holding(files.tree, name)[:1]]
    in_plugin = is_claudes and name.endswith(".json") and ".claude/" not in name
    for command, words in _commands(data):
        place = next((i for i, word in enumerate(words) if not _INTERPRETER.fullmatch(word)), None)
        root = None if place is None else _ROOT.match(words[place])
        if place is None or not root or _BUILT.search(script := words[place][root.end() :]):
            continue
        from_plugin = plugins and re.match(FROM_ROOT, root[0])
        folders = plugins if from_plugin else list(map(str, PurePosixPath(name).parents))
        places = [posixpath.normpath(posixpath.join(folder, script)) for folder in folders]
        real = next(filter(None, map(files.tree.file, places)), None)
        if is_claudes and _IN_SINGLE_QUOTES.match(command):
            cause = f"Single quotes keep the variable from expanding, so {quoted(script)} is not found."
            yield script, (cause, "Use double quotes.")
        elif in_plugin and real and root[0] == "./":
            cause = f"This runs in the user's project, where {quoted(words[place])} does not exist."
            yield script, (cause, "Start the path with `${CLAUDE_PLUGIN_ROOT}/`.")
        elif in_plugin and not from_plugin:
            continue
        elif all(map(files.lacks, places)):
            yield _missing(places[min(1, len(places) - 1)])
        elif real and place == 0 and files.tree.entries[real].mode == FILE:
            fix = f"Run {quoted(f'git add --chmod=+x {shlex.quote(real)}')}."
            yield real, (f"This runs {quoted(real)}, which is not executable.", fix)


def _commands(data: Any) -> Iterator[tuple[str, list[str]]]:
    """Each command of a hook or a server, with its words. Not one with a fallback, or its own folder."""
    waiting = [data]
    while waiting:
        value = waiting.pop()
        if isinstance(value, list):
            waiting += value
        elif isinstance(value, dict):
            waiting += value.values()
            if (
                isinstance(command := value.get("command"), str)
                and "||" not in command
                and "cwd" not in value
            ):
                with suppress(ValueError):
                    yield command, [*shlex.split(command), *strings_in(value.get("args"))]
