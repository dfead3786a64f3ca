"""What each program's settings files grant. Each function takes a file's path and its text."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from agent_eval.core.schema import as_list
from agent_eval.plan.permissions.grants import (
    ALLOWED,
    ASKED,
    DENIED,
    OUTRANKING_ASK,
    UNRANKED,
    Grant,
    Item,
    Kind,
    Level,
    Permissions,
    Precedence,
    canonical,
    closing,
    code,
    opening,
)
from agent_eval.plan.permissions.tables import (
    ABSENT,
    CLOSES,
    OPEN,
    OPENS,
    harmless,
    hooks,
    listed,
    mode,
    named,
    only,
    section,
    switch,
    typed,
    whole,
    with_servers,
)
from agent_eval.repo.plugins import with_experimental
from agent_eval.repo.settings_files import Unparseable, parse_data, parse_settings

_DIRECTORIES = listed(Kind("new directory", "directory removed"))
_PLUGIN = Kind("new plugin", "plugin removed", altered="plugin changed")
_MARKETPLACE = Kind("new marketplace", "marketplace removed", altered="marketplace changed")
_HELPER = whole(Kind("new helper command", "helper command removed", altered="helper command changed"))

_WIDER_MODES = ("default", "acceptEdits", "auto", "bypassPermissions")
PERMISSION_MODE = mode(
    "default", ("plan", *_WIDER_MODES), ("dontAsk", *_WIDER_MODES), aliases={"manual": "default"}
)
_DISABLE = mode("unset", ("disable", "unset"))

_CLAUDE_PERMISSIONS = {
    "allow": listed(ALLOWED),
    "ask": listed(ASKED),
    "deny": listed(DENIED),
    "defaultMode": PERMISSION_MODE,
    "additionalDirectories": _DIRECTORIES,
    "disableBypassPermissionsMode": _DISABLE,
    "disableAutoMode": _DISABLE,
}
_CLAUDE_FILES = {
    "allowWrite": listed(opening("writable in the sandbox")),
    "allowRead": listed(opening("readable in the sandbox")),
    "denyWrite": listed(closing("closed to writing in the sandbox")),
    "denyRead": listed(closing("closed to reading in the sandbox")),
}
_CLAUDE_NETWORK = {
    "allowedDomains": listed(opening("an allowed domain")),
    "deniedDomains": listed(closing("a denied domain")),
    "allowUnixSockets": listed(opening("an allowed socket")),
    "allowAllUnixSockets": OPENS,
    "allowLocalBinding": OPENS,
}
_CLAUDE_SANDBOX = {
    "enabled": CLOSES,
    "failIfUnavailable": CLOSES,
    "autoAllowBashIfSandboxed": OPEN,
    "allowUnsandboxedCommands": OPEN,
    "enableWeakerNestedSandbox": OPENS,
    "enableWeakerNetworkIsolation": OPENS,
    "excludedCommands": listed(opening("run outside the sandbox")),
    "filesystem": section(_CLAUDE_FILES, closed=True),
    "network": section(_CLAUDE_NETWORK, closed=True),
}
_HELPERS = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh", "otelHeadersHelper")
_CLAUDE = section(
    {
        "permissions": section(_CLAUDE_PERMISSIONS, closed=True),
        "sandbox": section(_CLAUDE_SANDBOX, closed=True),
        "hooks": hooks,
        "disableAllHooks": switch(default=False, wide=None),
        "disableAutoMode": _DISABLE,
        "disableSkillShellExecution": CLOSES,
        "enableAllProjectMcpServers": OPENS,
        "enabledMcpjsonServers": listed(opening("an approved MCP server")),
        "disabledMcpjsonServers": listed(closing("a rejected MCP server")),
        "enabledPlugins": named(_PLUGIN),
        "extraKnownMarketplaces": named(_MARKETPLACE),
        "env": named(),
        **dict.fromkeys(_HELPERS, _HELPER),
        **dict.fromkeys(("statusLine", "fileSuggestion"), section({"command": _HELPER})),
        **dict.fromkeys(("allowedMcpServers", "deniedMcpServers", "autoMode"), whole()),
        **dict.fromkeys(("allowedHttpHookUrls", "httpHookAllowedEnvVars"), whole()),
        **dict.fromkeys(("model", "outputStyle", "language", "agent"), harmless(str)),
        **dict.fromkeys(("includeCoAuthoredBy", "alwaysThinkingEnabled", "respectGitignore"), harmless(bool)),
        **dict.fromkeys(("companyAnnouncements", "availableModels", "claudeMdExcludes"), harmless(list)),
        "cleanupPeriodDays": harmless(int),
        "attribution": harmless(dict),
    }
)
_INLINE_COMMAND = section({"allowedTools": listed(ALLOWED)})
_LSP_SERVERS = named(Kind("new LSP server", "LSP server removed", altered="LSP server changed"))
_MONITOR = Kind("new monitor", "monitor removed", altered="monitor changed")


def claude_settings(path: str, text: str) -> Permissions:
    settings = parse_settings(path, text, comments=False)
    return with_servers(_CLAUDE("", settings), "mcpServers", settings)


def plugin_manifest(path: str, text: str) -> Permissions:
    return _plugin(parse_settings(path, text, comments=False))


def marketplace(path: str, text: str) -> Permissions:
    """An entry may hold all that a plugin's own manifest may."""
    try:
        entries = as_list(parse_settings(path, text).get("plugins"))
    except Unparseable:
        return {}  # None of its plugins loads, which `lint` reports.
    found: dict[str, list[Item]] = defaultdict(list)
    for entry in (entry for entry in entries if isinstance(entry, dict)):
        plugin = f"plugin {code(str(entry.get('name')))}"
        for holder, items in _plugin(entry).items():
            found[f"{holder} of {plugin}" if holder else plugin] += items
    return dict(found)


def _plugin(manifest: dict[str, Any]) -> Permissions:
    """Hooks, servers, monitors and commands are in the manifest itself, or in files that it names."""
    manifest = with_experimental(manifest)
    items: list[Item] = []
    for key, inline in {"hooks": dict, "mcpServers": dict, "lspServers": dict, "monitors": list}.items():
        if key in manifest and not isinstance(manifest[key], inline):
            items += whole()(key, manifest.pop(key))
    items += _LSP_SERVERS("lspServers", manifest.get("lspServers", ABSENT))
    items += _monitors(manifest.get("monitors", ABSENT))
    events = manifest.get("hooks", {})
    found = with_servers([*items, *hooks("hooks", events.get("hooks", events))], "mcpServers", manifest)
    if isinstance(commands := manifest.get("commands"), dict):
        for name, command in commands.items():
            found[f"command {code(name)}"] = list(_INLINE_COMMAND(f"commands.{name}", command))
    return found


def lsp_file(path: str, text: str) -> Permissions:
    settings = parse_settings(path, text)
    # Copilot CLI has a key around the servers.
    inner = settings.pop("lspServers", ABSENT)
    return {"": [*_LSP_SERVERS("lspServers", inner), *_LSP_SERVERS("", settings)]}


def monitors_file(path: str, text: str) -> Permissions:
    return {"": list(_monitors(parse_data(path, text or "[]", comments=False)))}


def _monitors(entries: Any) -> Iterator[Item]:
    for entry in typed("monitors", entries, list):
        monitor = typed("monitors[]", entry, dict)
        start = {"when": monitor.get("when", "always")}
        yield Grant(_MONITOR, str(monitor.get("command")), canonical(start))


_CODEX_WORKSPACE = {
    "writable_roots": listed(opening("writable")),
    "network_access": OPENS,
    "exclude_slash_tmp": CLOSES,
    "exclude_tmpdir_env_var": CLOSES,
}
_CODEX_FEATURES = ("hooks", "codex_hooks", "web_search", "web_search_request", "network_proxy")
_CODEX = section(
    {
        "approval_policy": mode("on-request", ("untrusted", "on-request", "on-failure", "never")),
        "sandbox_mode": mode("workspace-write", ("read-only", "workspace-write", "danger-full-access")),
        "sandbox_workspace_write": section(_CODEX_WORKSPACE, closed=True),
        "web_search": mode("cached", ("disabled", "cached", "live")),
        "shell_environment_policy": section({"set": named()}, closed=True),
        "permissions": section({}, closed=True),
        "features": section(dict.fromkeys(_CODEX_FEATURES, whole())),
        "tools": section({"web_search": whole()}),
        "hooks": hooks,
        "notify": _HELPER,
        **dict.fromkeys(("default_permissions", "approvals_reviewer", "profile", "projects"), whole()),
        **dict.fromkeys(("apps", "plugins", "marketplaces"), whole()),
    }
)


def codex_config(path: str, text: str) -> Permissions:
    config = parse_settings(path, text)
    found = with_servers(_CODEX("", config), "mcp_servers", config)
    inherited = {item.key: item.value for item in found[""] if isinstance(item, Level)}
    for name, profile in typed("profiles", config.get("profiles", ABSENT), dict).items():
        found[f"profile {code(name)}"] = [
            item._replace(default=inherited[item.key]) if isinstance(item, Level) else item
            for item in _CODEX("", typed(f"profiles.{name}", profile, dict))
        ]
    return found


_SANDBOXES = ("true", "docker", "podman", "sandbox-exec", "runsc", "lxc")
_GEMINI_TOOLS = {
    "allowed": listed(ALLOWED),
    "exclude": listed(DENIED),
    "confirmationRequired": listed(ASKED),
    "core": only(),
    "autoAccept": OPENS,
    "sandbox": mode("false", *((sandbox, "false") for sandbox in _SANDBOXES)),
    "sandboxAllowedPaths": _DIRECTORIES,
    "sandboxNetworkAccess": OPENS,
    "discoveryCommand": _HELPER,
    "callCommand": _HELPER,
    **dict.fromkeys(
        ("shell", "useRipgrep", "truncateToolOutputThreshold", "disableLLMCorrection"), harmless()
    ),
}
_GEMINI_MCP = {
    "allowed": only(opening("an allowed MCP server")),
    "excluded": listed(closing("an excluded MCP server")),
    "serverCommand": _HELPER,
}
_GEMINI_SECURITY = {
    "disableYoloMode": CLOSES,
    "disableAlwaysAllow": CLOSES,
    "blockGitExtensions": CLOSES,
    "enablePermanentToolApproval": OPENS,
    "auth": harmless(),
}
_GEMINI_FILTERS = dict.fromkeys(("respectGitIgnore", "respectGeminiIgnore"), switch(default=True, wide=False))
_GEMINI = section(
    {
        "tools": section(_GEMINI_TOOLS, closed=True),
        "general": section(
            {"defaultApprovalMode": mode("default", ("plan", "default", "auto_edit", "yolo"))}
        ),
        "mcp": section(_GEMINI_MCP, closed=True),
        "security": section(_GEMINI_SECURITY, closed=True),
        "context": section({"includeDirectories": _DIRECTORIES, "fileFiltering": section(_GEMINI_FILTERS)}),
        "hooks": hooks,
        "hooksConfig": section(
            {
                "enabled": switch(default=True, wide=None),
                "disabled": listed(UNRANKED._replace(added="hook switched off", removed="hook switched on")),
            }
        ),
        "policyPaths": whole(),
        # An extension's manifest has this key, and older settings have these.
        "excludeTools": listed(DENIED),
        **dict.fromkeys(("coreTools", "allowedTools", "autoAccept", "sandbox"), whole()),
    }
)


def gemini_settings(path: str, text: str) -> Permissions:
    settings = parse_settings(path, text)
    return with_servers(_GEMINI("", settings), "mcpServers", settings)


_ACTIONS = {"deny": DENIED, "ask": ASKED, "allow": ALLOWED}
"""From the strictest."""


def opencode_permission(key: str, value: Any) -> Iterator[Item]:
    rules = []
    for tool, inner in ({"*": value} if isinstance(value, str) else typed(key, value, dict)).items():
        for pattern, action in (inner if isinstance(inner, dict) else {"*": inner}).items():
            rules.append((f"{tool}: {pattern}", str(action)))
    after_a_denial = False
    for subject, action in rules:
        yield Grant(_ACTIONS.get(action, UNRANKED), subject, action)
        if action == "ask" and after_a_denial:
            yield Grant(OUTRANKING_ASK._replace(removing_widens=False), subject)
        after_a_denial |= action == "deny"
    yield Precedence(
        tuple((rule, list(_ACTIONS).index(action)) for rule, action in rules if action in _ACTIONS)
    )


def _opencode_plugins(key: str, value: Any) -> Iterator[Item]:
    for plugin in typed(key, value, list):
        name = plugin[0] if plugin and isinstance(plugin, list) else plugin
        yield Grant(_PLUGIN, str(name), canonical(plugin))


_OPENCODE = section(
    {"permission": opencode_permission, "tools": section({}, closed=True), "plugin": _opencode_plugins}
)


def opencode_settings(path: str, text: str) -> Permissions:
    settings = parse_settings(path, text)
    items = list(_OPENCODE("", settings))
    # Built-in agents outlive their entry here, so their limits are the file's own.
    for name, agent in typed("agent", settings.get("agent", ABSENT), dict).items():
        for item in _OPENCODE(f"agent.{name}", agent):
            if isinstance(item, Grant):
                items.append(item._replace(note=f"for agent {code(name)}"))
            elif isinstance(item, Precedence):
                items.append(Precedence(tuple((f"{name}: {rule}", rank) for rule, rank in item.rules)))
    return with_servers(items, "mcp", settings)


_CURSOR = section({"permissions": section({"allow": listed(ALLOWED), "deny": listed(DENIED)}, closed=True)})
_AUTO_APPROVE = re.compile(
    r"(chat|github\.copilot)\..*(autoApprove|allowList|denyList|sandbox)", re.IGNORECASE
)
_APPROVALS = {True: opening("approved without asking"), False: closing("kept from automatic approval")}


def cursor_settings(path: str, text: str) -> Permissions:
    return {"": list(_CURSOR("", parse_settings(path, text)))}


def vscode_settings(path: str, text: str) -> Permissions:
    items: list[Item] = []
    for key, value in parse_settings(path, text).items():
        if not _AUTO_APPROVE.match(key):
            continue
        if not key.endswith(".autoApprove"):
            items += whole()(key, value)
        elif isinstance(value, dict):
            for subject, choice in value.items():
                kind = _APPROVALS[choice] if isinstance(choice, bool) else UNRANKED
                items.append(Grant(kind, subject, canonical(choice), f"in {code(key)}"))
        else:
            items += OPENS(key, value)
    return {"": items}


def mcp_file(path: str, text: str) -> Permissions:
    settings = parse_settings(path, text, comments=not path.endswith(".mcp.json"))
    key = "servers" if path.endswith(".vscode/mcp.json") else "mcpServers"
    if key not in settings:
        # A plugin may list its servers with no key around them.
        bare = {name: inner for name, inner in settings.items() if isinstance(inner, dict)}
        settings = {key: settings.get("servers", bare)}
    return with_servers([], key, settings)


def hooks_file(path: str, text: str) -> Permissions:
    settings = parse_settings(path, text, comments=False)
    return {"": list(hooks("hooks", settings.get("hooks", ABSENT)))}
