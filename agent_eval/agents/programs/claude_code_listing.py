"""Which descriptions Claude Code showed the model. Over its budget, it lists some skills by name only."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from agent_eval.agents.programs.claude_code_plugins import Plugin, usable_plugins
from agent_eval.agents.programs.facts import Listing
from agent_eval.agents.programs.files import files_under
from agent_eval.models.conversation import Json
from agent_eval.repo.settings_files import settings_at
from agent_eval.repo.skills import skill_at, split_skill
from agent_eval.repo.tree import Tree

_OWN = re.compile(r"\.claude/(?:skills/([^/]+)/SKILL|(?:agents|commands)/(.+))\.md")
# Such as "- folder (name): description", or "- folder" alone.
_ENTRY = re.compile(r"^- (.+?)(?: \(.+?\))?: (.+)$", re.MULTILINE)
_CUT = "…"
_SETTINGS = ".claude/settings.json"
_FRACTION_KEY = "skillListingBudgetFraction"
# In characters, at the default version.
_LONGEST, _BUILT_IN = 1536, 6_370
_FRACTION = 0.01
_WINDOW, _SMALL_WINDOW = 3_000_000, 800_000
_SMALL_MODEL = "haiku-4"


@lru_cache(maxsize=8)
def limits(tree: Tree, model: str) -> Listing:
    settings = settings_at(tree, _SETTINGS)
    window = _SMALL_WINDOW if _SMALL_MODEL in str(settings.get("model") or model) else _WINDOW
    budget = window * _number(settings, _FRACTION_KEY, _FRACTION)
    budget = _number(settings.get("env"), "SLASH_COMMAND_TOOL_CHAR_BUDGET", budget)
    longest = _number(settings, "skillListingMaxDescChars", _LONGEST)
    return Listing(int(longest), int(budget), _BUILT_IN, _SETTINGS, _FRACTION_KEY)


def _number(settings: Any, key: str, default: float) -> float:
    with suppress(KeyError, TypeError, ValueError, OverflowError):
        if 0 < (value := float(settings[key])) < 1e9:
            return value
    return default


def command_and_plugin_names(tree: Tree, folders: Sequence[str]) -> Iterator[str]:
    """The project's commands, and the skills and commands of its plugins."""
    for path in files_under(tree, ".claude/commands", ".md"):
        yield path.removeprefix(".claude/commands/").removesuffix(".md").replace("/", ":")
    for plugin in usable_plugins(tree, tuple(folders)) or ():
        skills = filter(None, (skill_at(tree, path) for path in plugin.skill_files(tree)))
        yield from (f"{plugin.name}:{name}" for skill in skills for name in skill.names)
        yield from (f"{plugin.name}:{name}" for _, name in plugin.markdown(tree, "commands"))


def described(tree: Tree, plugins: Sequence[Plugin]) -> dict[str, set[str]]:
    """Each file whose description is meant for the model, with the names under which it may be listed."""
    found = {}
    for path, prefix, name in _candidates(tree, plugins):
        header = split_skill(tree.text(path) or "")[0]
        if str(header.get("disable-model-invocation")).lower() != "true":
            own = header.get("name") or name
            # A plugin's subagent keeps its subfolder before its own name.
            nested = ":".join([*name.split(":")[:-1], str(own)])
            found[path] = {f"{prefix}{each}" for each in (name, own, nested)}
    return found


def not_shown(files: Mapping[str, set[str]], tree: Tree, records: Sequence[Json]) -> list[str]:
    """The real paths of those whose description was left out or cut."""
    names: set[str] = set()
    for record in records:
        match record.get("attachment"):
            case {"type": "skill_listing", "content": str(content)}:
                names.update(name for name, text in _ENTRY.findall(content) if not text.endswith(_CUT))
            case {"type": "agent_listing_delta", "addedTypes": types}:
                names.update(types)
    shown = {tree.file(path) for path, own in files.items() if own & names}
    return sorted(filter(None, set(map(tree.file, files)) - shown))


def _candidates(tree: Tree, plugins: Sequence[Plugin]) -> Iterator[tuple[str, str, str]]:
    for path in tree.walk(".claude"):
        if own := _OWN.fullmatch(path):
            yield path, "", (own[1] or own[2]).replace("/", ":")
    for plugin in plugins:
        named = [(path, posixpath.basename(posixpath.dirname(path))) for path in plugin.skill_files(tree)]
        for path, name in (*named, *plugin.markdown(tree, "commands"), *plugin.markdown(tree, "agents")):
            yield path, f"{plugin.name}:", name
