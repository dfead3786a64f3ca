"""The frontmatter of skills, commands and subagents."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import Any

from agent_eval.core.schema import as_list
from agent_eval.plan.permissions.claude import PERMISSION_MODE
from agent_eval.plan.permissions.editors import opencode_permission
from agent_eval.plan.permissions.grants import ALLOWED, DENIED, Grant, Item, Permissions, canonical, code
from agent_eval.plan.permissions.hooks import hooks
from agent_eval.plan.permissions.mcp import SERVER
from agent_eval.plan.permissions.tables import ABSENT, Reader, listed, only, section, texts, whole
from agent_eval.repo.settings_files import Unparseable
from agent_eval.repo.skills import SKILL_FILE, split_skill

TOOL = re.compile(r"""(?:[^\s,()\[\]"']|\((?:[^()]|\([^()]*+\)?)*+\)?)++""")


def _tools(reader: Reader) -> Reader:
    """Takes a list or one string, split at commas and spaces outside brackets."""

    def read(key: str, value: Any) -> Iterator[Item]:
        if isinstance(value, dict):
            yield from whole()(key, value)
        elif value is ABSENT or value == "":
            yield from reader(key, ABSENT)
        else:
            entries = [value] if isinstance(value, str) else texts(key, value)
            yield from reader(key, [tool for entry in entries for tool in TOOL.findall(entry)])

    return read


def _servers(key: str, value: Any) -> Iterator[Item]:
    for entry in [] if value is ABSENT else as_list(value):
        servers = entry if isinstance(entry, dict) else {str(entry): None}
        yield from (Grant(SERVER, name, canonical(server)) for name, server in servers.items())


_SKILL: Mapping[str, Reader] = {
    **dict.fromkeys(("allowed-tools", "allowedTools"), _tools(listed(ALLOWED))),
    **dict.fromkeys(("disallowed-tools", "disallowedTools"), _tools(listed(DENIED))),
    **dict.fromkeys(("mcpServers", "mcp-servers", "mcp_servers"), _servers),
    "permissionMode": PERMISSION_MODE,
    "hooks": lambda key, value: hooks(key, value or ABSENT),
}
_SUBAGENT = {**_SKILL, "tools": _tools(only()), "permission": opencode_permission}


def holder_name(path: str, text: str) -> str:
    folder, file = posixpath.split(path)
    by_place = posixpath.basename(folder) if file == SKILL_FILE else file.partition(".")[0]
    return str(split_skill(text)[0].get("name") or by_place)


def skill_file(path: str, text: str) -> Permissions:
    return _held("skill" if path.endswith(SKILL_FILE) else "command", _SKILL, path, text)


def subagent_file(path: str, text: str) -> Permissions:
    return _held("subagent", _SUBAGENT, path, text)


def _held(what: str, table: Mapping[str, Reader], path: str, text: str) -> Permissions:
    header = split_skill(text)[0]
    _require_readable(header, table, text)
    items = section(table)("", header)
    return {f"{what} {code(holder_name(path, text))}": list(items)} if text else {}


def _require_readable(header: Mapping[str, Any], table: Mapping[str, Reader], text: str) -> None:
    """Prose in a header may break YAML's rules, but each agent would read a broken permission its own way."""
    start = text.removeprefix("\ufeff").lstrip()
    opening = re.split(r"\n---|\n\s*\n", start, maxsplit=1)[0] if start.startswith("---") else ""
    for key in re.findall(r"^([\w-]+):", opening, re.MULTILINE):
        value = header.get(key)
        if key in table and (value is None or (isinstance(value, str) and value.startswith(("[", "{")))):
            raise Unparseable(f"{code(key)} is not valid YAML, or the frontmatter is not closed")
