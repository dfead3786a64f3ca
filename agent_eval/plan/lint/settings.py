"""Plugin manifests, hooks and MCP servers that do not parse, or name a file that cannot be used."""

import posixpath
import re
import shlex
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

from agent_eval.core.schema import as_list
from agent_eval.core.text import name as quoted
from agent_eval.plan.lint.files import PLUGIN_FILE, PLUGIN_READER, Earlier, LintedFiles, Problem, line_with
from agent_eval.repo.references import references
from agent_eval.repo.settings_files import Unparseable, parse_settings, strings_in
from agent_eval.repo.skills import split_skill
from agent_eval.repo.tree import FILE, Tree

_SETTINGS = re.compile(
    r"(?:^|/)(?:\.(?:claude|gemini)/settings(?:\.local)?\.json|\.?mcp\.json|hooks\.json|gemini-extension\.json"
    r"|\.\w+-plugin/(?:plugin|marketplace)\.json|opencode\.jsonc?|\.github/hooks/[^/]+\.json"
    r"|\.codex/(?:config|agents/[^/]+)\.toml|\.gemini/(?:commands|policies)/.+\.toml)$"
)
_PARTS = ("skills", "commands", "agents", "hooks", "mcpServers", "outputStyles", "lspServers")
_ROOT = re.compile(r"\$\{?(?:\w+_PROJECT_DIR|\w+_PLUGIN_ROOT|extensionPath)\}?/|\./|(?=\.\w+/)")
_INTERPRETER = re.compile(r"(?:ba|z)?sh|python[\d.]*|node|bun|ruby|uv|run|npx|tsx|-\w+")
_BUILT = re.compile(r"(?:^|/)(?:node_modules|\.?venv|dist|build|target)/|[$*{]")


def settings_problems(files: LintedFiles, before: Earlier) -> Iterator[Problem]:
    defined = {each.path for each in files.definitions}
    for name in (name for name in files.names if name in defined or _SETTINGS.search(name)):
        path, text = files.real(name), files.tree.text(name) or ""
        if not files.tree.file(name) or (name in defined and "hooks:" not in text):
            continue
        try:
            comments = not re.search(r"\.claude|\.mcp\.json|hooks/hooks", name)
            is_header = name in defined
            data = (
                split_skill(text)[0] if is_header else parse_settings(name, text or "{}", comments=comments)
            )
        except Unparseable as why:
            kind = "manifest" if PLUGIN_FILE.fullmatch(name) or "/commands/" in name else "settings"
            yield Problem(
                kind, path, None, f"This file does not parse, so it is not loaded: {why}", "Fix it."
            )
            continue
        faults = dict(_script_faults(files, name, data))
        if earlier := before(path):
            faults = dict(_lost(files, text, *earlier)) | faults
        if manifest := PLUGIN_FILE.fullmatch(name):
            check = _plugin_faults if manifest[2] == "plugin" else _marketplace_faults
            for subject, cause in check(files, manifest[1] or ".", data):
                yield Problem(
                    "manifest", path, line_with(text, f'"{subject}"'), cause, "Correct it.", subject
                )
        for script, (cause, fix) in faults.items():
            subject = posixpath.basename(script)
            yield Problem("script", path, line_with(text, subject), cause, fix, subject)


def _missing(script: str) -> tuple[str, tuple[str, str]]:
    return script, (
        f"This needs {quoted(script)}, which does not exist.",
        "Restore it, or correct the path here.",
    )


def _lost(files: LintedFiles, text: str, base: Tree, old_path: str) -> Iterator[tuple[str, tuple[str, str]]]:
    if old_path.endswith(".md") or PLUGIN_FILE.fullmatch(old_path):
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


def _script_faults(files: LintedFiles, name: str, data: Any) -> Iterator[tuple[str, tuple[str, str]]]:
    folders = list(map(str, PurePosixPath(name).parents))
    for words in _commands(data):
        place = next((i for i, word in enumerate(words) if not _INTERPRETER.fullmatch(word)), None)
        root = None if place is None else _ROOT.match(words[place])
        if place is None or not root or _BUILT.search(script := words[place][root.end() :]):
            continue
        places = [posixpath.normpath(posixpath.join(folder, script)) for folder in folders]
        real = next(filter(None, map(files.tree.file, places)), None)
        if all(map(files.lacks, places)):
            yield _missing(places[min(1, len(places) - 1)])
        elif real and place == 0 and files.tree.entries[real].mode == FILE:
            fix = f"Run {quoted(f'git add --chmod=+x {shlex.quote(real)}')}."
            yield real, (f"This runs {quoted(real)}, which is not executable.", fix)


def _commands(data: Any) -> Iterator[list[str]]:
    """The words of each command of a hook or a server. Not one with a fallback, or its own folder."""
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
                    yield [*shlex.split(command), *strings_in(value.get("args"))]


def _plugin_faults(files: LintedFiles, folder: str, manifest: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if not manifest.get("name"):
        yield "name", f"The manifest has no `name`, so {PLUGIN_READER.title} does not load the plugin."
    yield from _missing_parts(files, folder, manifest)


def _missing_parts(files: LintedFiles, folder: str, entry: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for key in _PARTS:
        for path in strings_in(entry.get(key)):
            if "://" not in path and files.lacks(posixpath.join(folder, path)):
                yield path, f"`{key}` names {quoted(path)}, which does not exist."
        # One finding for the whole list, since a script often writes it.
        if bare := [path for path in strings_in(entry.get(key)) if not re.match(r"\./|\.$|\w+://", path)]:
            why = f"{quoted(bare[0])} in `{key}` must start with `./`"
            cause = f"{PLUGIN_READER.title} does not load the plugin: {why}."
            yield key, cause


def _marketplace_faults(
    files: LintedFiles, folder: str, catalogue: dict[str, Any]
) -> Iterator[tuple[str, str]]:
    entries = [entry for entry in as_list(catalogue.get("plugins")) if isinstance(entry, dict)]
    for name, uses in Counter(str(entry.get("name")) for entry in entries).items():
        if uses > 1:
            yield name, f"{uses} plugins are called {quoted(name)}, so only one of them can be installed."
    for plugin in files.plugins:
        if plugin.marketplace == folder and plugin.listing:
            source = str(plugin.listing["source"])
            if files.lacks(plugin.folder):
                yield (
                    source,
                    f"The plugin {quoted(plugin.entry)} is at {quoted(source)}, which does not exist.",
                )
            else:
                yield from _missing_parts(files, plugin.folder, plugin.listing)
