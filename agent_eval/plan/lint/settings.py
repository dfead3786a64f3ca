"""Settings, manifests and marketplaces that a program refuses, and hooks and rules that can never apply.

A hook or a rule that only changed is for the `permissions` gate.
"""

import difflib
import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from typing import Any

from agent_eval.agents.programs.facts import Field, Hooks, Program
from agent_eval.core.schema import as_list
from agent_eval.core.text import name as quoted
from agent_eval.plan.lint.files import PLUGIN_READER, READERS, Changed, LintedFiles, Problem
from agent_eval.plan.lint.scripts import lost_scripts, script_problems
from agent_eval.repo.plugins import FROM_ROOT, PART_KEYS, format_of, local_source, manifest_at, plugin_of
from agent_eval.repo.settings_files import Unparseable, parse_settings, strings_in
from agent_eval.repo.skills import tools_in

Fault = tuple[str, str, str]
"""The word that it is about, the cause and the fix."""

_TOOL_KEYS = ("tools", "allowed-tools", "disallowed-tools", "disallowedTools")
_ALIKE = 0.9
_SETTINGS = re.compile(
    r"(?:^|/)(?:\.(?:claude|gemini)/settings(?:\.local)?\.json|\.?mcp\.json|hooks[\w-]*\.json"
    r"|opencode\.jsonc?|\.github/hooks/[^/]+\.json"
    r"|\.codex/(?:config|agents/[^/]+)\.toml|\.gemini/(?:commands|policies)/.+\.toml)$"
)


def settings_problems(files: LintedFiles, changed: Changed) -> Iterator[Problem]:
    """The frontmatter of a skill, a command or a subagent holds settings too."""
    defined = {each.path for each in files.definitions}
    for name in files.names:
        mark = manifest_at(files.tree, name)
        if not (mark or name in defined or _SETTINGS.search(name)) or not (path := files.tree.file(name)):
            continue
        try:
            data = files.header(name) if name in defined else _parsed(files, name)
        except Unparseable as why:
            kind = "manifest" if mark or "/commands/" in name else "settings"
            cause = f"This file does not parse, so it is not loaded: {why}"
            yield Problem(kind, path, None, cause, "Fix it.")
            continue
        if mark:
            for subject, cause in _manifest_faults(files, mark, data):
                line = files.line_with(path, f'"{subject.partition(" ")[0]}"')
                yield Problem("manifest", path, line, cause, "Correct it.", subject)
        else:
            yield from lost_scripts(files, path, changed)
        if is_claudes := _is_for_claude_code(files, name):
            for word, cause, fix in _hook_faults(PLUGIN_READER, data):
                yield Problem("broken-hook", path, files.line_with(path, word), cause, fix, word)
            for word, cause, fix in _rule_faults(PLUGIN_READER, data):
                yield Problem("broken-permission", path, files.line_with(path, word), cause, fix, word)
        yield from script_problems(files, name, data, is_claudes=is_claudes)


def _parsed(files: LintedFiles, name: str) -> dict[str, Any]:
    is_strict = re.search(r"\.claude|\.mcp\.json|hooks/hooks", name)
    return parse_settings(name, files.tree.text(name) or "", comments=not is_strict)


def _is_for_claude_code(files: LintedFiles, name: str) -> bool:
    """In a plugin for several programs, a name that Claude Code does not know may be another one's."""
    if re.search(r"(^|/)\.claude(-plugin)?/", name):
        return True
    if not (plugin := plugin_of(files.tree, name)):
        return False
    if plugin.inside(name) == "hooks/hooks.json":
        return ".claude-plugin" in plugin.formats
    return plugin.formats == {".claude-plugin"} and plugin.is_part(name) and name.endswith(".md")


def _manifest_faults(
    files: LintedFiles, mark: re.Match[str], data: dict[str, Any]
) -> Iterator[tuple[str, str]]:
    """Each cause, after the word of the file that it is about."""
    folder = mark["root"] or ""
    readers = [each for each in READERS if format_of(mark, data) in each.plugins.formats]
    if mark["role"] == "marketplace":
        yield from _marketplace_faults(files, folder, data, readers)
        return
    optional = [key for each in readers for key in each.plugins.may_be_missing if _is_a_folder(data.get(key))]
    yield from _missing(files, folder, {key: value for key, value in data.items() if key not in optional})
    for reader in readers:
        for key, why in _unfit(reader.plugins.manifest, data):
            yield key, f"{reader.title} does not load the plugin: {why}."


def _marketplace_faults(
    files: LintedFiles, folder: str, data: dict[str, Any], readers: list[Program]
) -> Iterator[tuple[str, str]]:
    entries = [entry for entry in as_list(data.get("plugins")) if isinstance(entry, dict)]
    for name, uses in Counter(str(entry.get("name")) for entry in entries).items():
        if uses > 1:
            yield name, f"{uses} plugins are called {quoted(name)}, so only one of them can be installed."
    for reader in readers:
        for key, why in _unfit(reader.plugins.marketplace, data):
            yield key, f"{reader.title} does not load the marketplace: {why}."
    for entry in entries:
        name, source = str(entry.get("name")), local_source(data, entry)
        if source is not None and files.lacks(posixpath.join(folder, source)):
            yield source, f"The plugin {quoted(name)} is at {quoted(source)}, which does not exist."
        elif source is not None:
            yield from _missing(files, posixpath.join(folder, source), entry)
        for reader in readers:
            for key, why in _unfit(reader.plugins.entry, entry | ({"source": source} if source else {})):
                yield f"{name} {key}", f"{reader.title} does not load the plugin {quoted(name)}: {why}."


def _is_a_folder(value: Any) -> bool:
    return not any(path.endswith(".md") for path in strings_in(value))


def _unfit(fields: Sequence[Field], data: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for key, fits, demand, is_required in fields:
        if key in data and not fits(data[key]):
            yield key, f"`{key}` {demand}"
        elif key not in data and is_required:
            yield key, f"it has no `{key}`"


def _missing(files: LintedFiles, folder: str, manifest: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for key in (*PART_KEYS, "contextFileName"):
        for path in strings_in(manifest.get(key)):
            place = posixpath.join(folder, re.sub(FROM_ROOT, "", path))
            if not re.search(r"://|\*", path) and files.lacks(place):
                yield path, f"`{key}` names {quoted(path)}, which does not exist."


def _hook_faults(program: Program, data: dict[str, Any]) -> Iterator[Fault]:
    if not (rules := program.hooks):
        return
    for event in data.keys() & rules.events:
        yield event, f"`{event}` is not under `hooks`, so it never runs.", "Put it inside `hooks`."
    if not isinstance(events := data.get("hooks"), dict):
        return
    for event, groups in events.items():
        if (meant := _meant(event, rules.events)) and meant not in events:
            cause = f"{program.title} has no event {quoted(event)}, so its hooks never run."
            yield event, cause, f"Write `{meant}`."
        elif event in rules.events:
            for group in as_list(groups):
                yield from _group_faults(program, rules, event, group)


def _group_faults(program: Program, rules: Hooks, event: str, group: Any) -> Iterator[Fault]:
    if not isinstance(group, dict) or not isinstance(group.get("hooks"), list):
        cause = f"An entry of `{event}` has no list of `hooks`, so it never runs."
        yield event, cause, 'Write it as `{"hooks": [{"type": "command", "command": "…"}]}`.'
        return
    for hook in group["hooks"]:
        if not isinstance(hook, dict) or hook.get("type") not in rules.types:
            cause = f"A hook on `{event}` has no `type` that {program.title} knows, so it never runs."
            yield event, cause, f"Use one of {', '.join(rules.types)}."
    matcher = str(group.get("matcher") or "") if "Tool" in event else ""
    if (rule := re.fullmatch(r"(\w+)\(.*[ :]\*\)", matcher)) and rule[1] in program.tools:
        cause = f"A matcher sees only the tool's name, so {quoted(matcher)} never matches."
        yield matcher, cause, f"Write `{rule[1]}`, and look at the arguments in the hook."
    elif re.fullmatch(r"[\w|]+", matcher):
        yield from _misspelled(program, matcher.split("|"), "this hook never runs for it")


def _rule_faults(program: Program, data: dict[str, Any]) -> Iterator[Fault]:
    section = data.get("permissions")
    lists = [section.get(key) for key in ("allow", "ask", "deny")] if isinstance(section, dict) else []
    rules = list(map(strings_in, lists))
    for rule in chain(*rules):
        if "(" in rule and not rule.rstrip().endswith(")"):
            yield rule, f"{quoted(rule)} does not end with `)`, so it never applies.", "Close the bracket."
    for each in (*rules, *(tools_in(" ".join(strings_in(data.get(key)))) for key in _TOOL_KEYS)):
        yield from _misspelled(program, [rule.partition("(")[0] for rule in each], "its rule never applies")


def _misspelled(program: Program, tools: list[str], effect: str) -> Iterator[Fault]:
    for tool in tools:
        # With both spellings, the file is written for several programs.
        if (meant := _meant(tool, program.tools)) and meant not in tools:
            yield tool, f"{program.title} has no tool {quoted(tool)}, so {effect}.", f"Write `{meant}`."


def _meant(word: str, known: Collection[str]) -> str | None:
    """Only a near miss counts, since a newer version of the program may know other names."""
    by_letters = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower().replace("_", ""), by_letters, 1, _ALIKE)
    return by_letters[close[0]] if close and word not in known else None
