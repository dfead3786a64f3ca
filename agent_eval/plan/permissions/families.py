"""Which files hold permissions, and who reads them."""

import posixpath
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from agent_eval.plan.permissions import claude, codex, editors, frontmatter, gemini, hooks, mcp
from agent_eval.plan.permissions.grants import Permissions
from agent_eval.repo.plugins import manifest_at, plugins_holding
from agent_eval.repo.tree import Sides, Tree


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
    Family(r"\.claude-plugin/plugin\.json", claude.plugin_manifest),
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
_DECLARED = {
    "hooks": "hooks.json",
    "mcpServers": "mcp.json",
    "agents": "agents/_.md",
    "commands": "commands/_.md",
}


def family_of(name: str, sides: Sides) -> Family | None:
    fitting = (
        family
        for path in (name, *(other for tree in sides for other in _as_in_claude(name, tree)))
        for family in _FAMILIES
        if re.search(rf"(?<![^/])({family.ending})\Z", path, re.DOTALL)
    )
    return next(fitting, None)


def _as_in_claude(name: str, tree: Tree) -> Iterator[str]:
    """Every maker's plugin is laid out like `.claude`, unless its manifest gives other places."""
    if (mark := manifest_at(tree, name)) and mark["role"] == "plugin":
        yield ".claude-plugin/plugin.json"
    for plugin in plugins_holding(tree, name):
        if plugin.is_part(name):
            yield f".claude/{plugin.inside(name)}"
        for key, usual in _DECLARED.items():
            is_declared = any(f"{name}/".startswith(f"{place}/") for place in plugin.declared(key))
            if is_declared and posixpath.splitext(name)[1] == posixpath.splitext(usual)[1]:
                yield f".claude/{usual}"
