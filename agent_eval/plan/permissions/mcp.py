"""MCP servers, as any agent declares them."""

from typing import Any

from agent_eval.plan.permissions.grants import (
    ALLOWED,
    DENIED,
    Grant,
    Item,
    Kind,
    Permissions,
    canonical,
    code,
)
from agent_eval.plan.permissions.tables import ABSENT, OPENS, listed, only, section, typed
from agent_eval.repo.settings_files import parse_settings

SERVER = Kind("new MCP server", "MCP server removed", altered="MCP server changed")

_TOOLS = {
    "trust": OPENS,
    **dict.fromkeys(("includeTools", "enabled_tools"), only()),
    **dict.fromkeys(("excludeTools", "disabled_tools", "disabledTools"), listed(DENIED)),
    **dict.fromkeys(("autoApprove", "alwaysAllow"), listed(ALLOWED)),
}
_NO_GRANT = {"description", "timeout", "startup_timeout_sec", "startup_timeout_ms", "tool_timeout_sec"}
_NO_GRANT |= {"enabled", "disabled", "required", *_TOOLS}


def with_servers(items: list[Item], key: str, settings: dict[str, Any]) -> dict[str, list[Item]]:
    """The file's own `items`, and the servers that its settings have under `key`."""
    found = {"": list(items)}
    for name, server in typed(key, settings.get(key, ABSENT), dict).items():
        server = typed(f"{key}.{name}", server, dict)
        # Not every agent knows these switches, so a server that is off still counts as declared.
        is_off = server.get("enabled") is False or server.get("disabled") is True
        found[""].append(Grant(SERVER, name, _launch(server)))
        found[""] += [] if is_off else [Grant(SERVER, name, "on")]
        found[f"MCP server {code(name)}"] = list(section(_TOOLS)("", server))
    return found


def mcp_file(path: str, text: str) -> Permissions:
    settings = parse_settings(path, text or "{}", comments=not path.endswith(".mcp.json"))
    key = "servers" if path.endswith(".vscode/mcp.json") else "mcpServers"
    if key not in settings:
        # A plugin may list its servers with no key around them.
        bare = {name: inner for name, inner in settings.items() if isinstance(inner, dict)}
        settings = {key: settings.get("servers", bare)}
    return with_servers([], key, settings)


def _launch(server: dict[str, Any]) -> str:
    stated = {key: value for key, value in server.items() if key not in _NO_GRANT and value not in ([], {})}
    return canonical({"type": "stdio"} | stated)
