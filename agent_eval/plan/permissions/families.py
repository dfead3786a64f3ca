"""Which files hold permissions, and who reads them."""

import posixpath
import re
from collections.abc import Callable
from contextlib import suppress
from itertools import product
from typing import NamedTuple

from agent_eval.plan.permissions import claude, codex, editors, frontmatter, gemini, hooks, mcp
from agent_eval.plan.permissions.grants import Permissions
from agent_eval.repo.settings_files import Unparseable, parse_settings, strings_in
from agent_eval.repo.tree import Sides


class Family(NamedTuple):
    ending: str
    """A regex for the end of the path, from the start of a name."""
    read: Callable[[str, str], Permissions]
    """Takes the path and the text, which is empty for a missing file."""
    identity: Callable[[str, str], str] = lambda path, text: path
    """What stays the same when the file is moved to no effect."""


def _folder(path: str, text: str) -> str:
    return posixpath.dirname(path)


_AGENT = r"\.(claude|agents|codex|gemini|cursor|github|opencode|windsurf|devin|cline|kiro|roo)"
_FAMILIES = (
    Family(r"SKILL\.md", frontmatter.skill_file, frontmatter.holder_name),
    Family(rf"{_AGENT}/commands?/.+\.md", frontmatter.skill_file, frontmatter.holder_name),
    Family(rf"{_AGENT}/(agents?|chatmodes)/.+\.md", frontmatter.subagent_file, frontmatter.holder_name),
    Family(r"\.claude/settings[^/]*\.json", claude.settings_file),
    Family(r"\.(claude|codex)-plugin/plugin\.json", claude.plugin_manifest),
    Family(r"\.codex/(agents/[^/]+|([^/]+\.)?config)\.toml", codex.config_file),
    Family(r"\.codex/rules/.+\.rules", codex.rules_file, _folder),
    Family(r"\.gemini/settings\.json|gemini-extension\.json", gemini.settings_file),
    Family(r"\.gemini/policies/.+\.toml", gemini.policy_file, _folder),
    Family(rf"\.mcp\.json|({_AGENT}|\.vscode)/(settings/)?mcp\.json", mcp.mcp_file),
    Family(rf"({_AGENT}|hooks)/hooks\.json|\.github/hooks/[^/]+\.json", hooks.hooks_file, _folder),
    Family(r"\.cursor/cli\.json", editors.cursor_file),
    Family(r"opencode\.jsonc?", editors.opencode_file, _folder),
    Family(r"\.vscode/settings\.json", editors.vscode_file),
    Family(r"\.(gemini|cursor|windsurf|codeium|devin|cline|kiro|aider)ignore", editors.ignore_file),
)
_MANIFESTS = (".claude-plugin/plugin.json", ".codex-plugin/plugin.json", "gemini-extension.json")
_IN_PLUGIN = re.compile(r"(?<![^/])(?=(commands|agents|hooks)/|settings\.json$)")


def family_of(name: str, sides: Sides) -> Family | None:
    # A plugin's folder is laid out like `.claude`.
    as_in_claude = [
        f".claude/{name[start.start() :]}"
        for start in _IN_PLUGIN.finditer(name)
        if any(tree.file(name[: start.start()] + manifest) for tree in sides for manifest in _MANIFESTS)
    ]
    fitting = (
        family
        for path in (name, *as_in_claude)
        for family in _FAMILIES
        if re.search(rf"(?<![^/])({family.ending})\Z", path, re.DOTALL)
    )
    return next(fitting, None) or _named_by_manifest(name, sides)


def _named_by_manifest(name: str, sides: Sides) -> Family | None:
    roots = (
        [name[: start.start()] for start in re.finditer(r"(?<![^/])", name)] if name.endswith(".json") else []
    )
    for root, manifest, tree in product(roots, _MANIFESTS, sides):
        with suppress(Unparseable):
            settings = parse_settings(manifest, tree.text(root + manifest) or "{}")
            for key, read in (("hooks", hooks.hooks_file), ("mcpServers", mcp.mcp_file)):
                files = strings_in(settings.get(key))
                if any(posixpath.normpath(root + file) == name for file in files):
                    return Family(re.escape(name), read)
    return None
