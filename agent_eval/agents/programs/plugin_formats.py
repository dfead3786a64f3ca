"""What each program demands of a plugin's manifest. Only what stops it from loading is listed."""

import re
from collections.abc import Callable
from typing import Any

from agent_eval.agents.programs.facts import Field, PluginFormat
from agent_eval.core.schema import as_list
from agent_eval.repo.plugins import PORTABLE


def _text(pattern: str) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, str) and bool(re.fullmatch(pattern, value))


def _paths(key: str, pattern: str, what: str, inline: Callable[[Any], bool] = lambda value: False) -> Field:
    is_path = _text(rf"(?!.*(?<![^/])\.\.(?![^/]))(?:{pattern})")
    return Field(
        key,
        lambda value: inline(value) or all(map(is_path, as_list(value))),
        f"must start with `./`, and name {what} inside the plugin",
    )


def _is_mapping(value: Any) -> bool:
    return isinstance(value, dict)


def _has_mappings(value: Any) -> bool:
    return any(map(_is_mapping, as_list(value)))


def _person(key: str, *, required: bool = False) -> Field:
    return Field(key, lambda v: _is_mapping(v) and "name" in v, "must be an object with a `name`", required)


_NAME = Field("name", _text(r"[^ ]+"), "must be text without spaces", required=True)
_VERSION = Field("version", _text(".*"), "must be text")
_OF_CLAUDE_CODE = (
    _NAME,
    _VERSION,
    _paths("skills", r"\.|\./.*(?<!\.md)", "folders"),
    _paths("commands", r"\./.*", "files or folders", _is_mapping),
    _paths("agents", r"\./.*\.md", "`.md` files"),
    _paths("hooks", r"\./.*\.json", "`.json` files", _has_mappings),
    _paths("outputStyles", r"\./.*", "files or folders"),
    _paths("mcpServers", r"\./.*|\w+://.*", "files", _has_mappings),
    _paths("lspServers", r"\./.*", "files", _has_mappings),
    Field("dependencies", lambda value: isinstance(value, list), "must be a list"),
)
_SOURCE = Field("source", lambda v: _is_mapping(v) or _text(r"\.|\./.*")(v), "must start with `./`", True)

CLAUDE_CODE = PluginFormat(
    (".claude-plugin",),
    manifest=_OF_CLAUDE_CODE,
    marketplace=(_NAME, _person("owner", required=True)),
    entry=(*_OF_CLAUDE_CODE, _SOURCE, _person("author")),
)
CODEX = PluginFormat((".codex-plugin", ".agents/plugins", PORTABLE), portable_skill_bytes=8000)
GEMINI = PluginFormat(
    ("gemini-extension",),
    manifest=(
        Field("name", _text(r"[A-Za-z0-9-]+"), "must have only letters, digits and hyphens", required=True),
        Field("version", bool, "must not be empty", required=True),
    ),
)
