"""Claude Code's settings and plugin manifests."""

from agent_eval.plan.permissions.grants import (
    ALLOWED,
    ASKED,
    DENIED,
    DIRECTORY,
    HELPER,
    Item,
    Kind,
    Permissions,
    closing,
    opening,
)
from agent_eval.plan.permissions.hooks import hooks
from agent_eval.plan.permissions.mcp import with_servers
from agent_eval.plan.permissions.tables import (
    CLOSES,
    OPEN,
    OPENS,
    harmless,
    listed,
    mode,
    named,
    section,
    switch,
    whole,
)
from agent_eval.repo.settings_files import parse_settings

_WIDER_MODES = ("default", "acceptEdits", "auto", "bypassPermissions")
PERMISSION_MODE = mode(
    "default", ("plan", *_WIDER_MODES), ("dontAsk", *_WIDER_MODES), aliases={"manual": "default"}
)
_DISABLE = mode("unset", ("disable", "unset"))

_PERMISSIONS = {
    "allow": listed(ALLOWED),
    "ask": listed(ASKED),
    "deny": listed(DENIED),
    "defaultMode": PERMISSION_MODE,
    "additionalDirectories": listed(DIRECTORY),
    "disableBypassPermissionsMode": _DISABLE,
    "disableAutoMode": _DISABLE,
}
_FILESYSTEM = {
    "allowWrite": listed(opening("writable in the sandbox")),
    "allowRead": listed(opening("readable in the sandbox")),
    "denyWrite": listed(closing("closed to writing in the sandbox")),
    "denyRead": listed(closing("closed to reading in the sandbox")),
}
_NETWORK = {
    "allowedDomains": listed(opening("an allowed domain")),
    "deniedDomains": listed(closing("a denied domain")),
    "allowUnixSockets": listed(opening("an allowed socket")),
    "allowAllUnixSockets": OPENS,
    "allowLocalBinding": OPENS,
}
_SANDBOX = {
    "enabled": CLOSES,
    "failIfUnavailable": CLOSES,
    "autoAllowBashIfSandboxed": OPEN,
    "allowUnsandboxedCommands": OPEN,
    "enableWeakerNestedSandbox": OPENS,
    "enableWeakerNetworkIsolation": OPENS,
    "excludedCommands": listed(opening("run outside the sandbox")),
    "filesystem": section(_FILESYSTEM, closed=True),
    "network": section(_NETWORK, closed=True),
}
_HELPERS = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh", "otelHeadersHelper")
_UNRANKED = (
    "allowedMcpServers",
    "deniedMcpServers",
    "allowedHttpHookUrls",
    "httpHookAllowedEnvVars",
    "autoMode",
)
_SETTINGS = section(
    {
        "permissions": section(_PERMISSIONS, closed=True),
        "sandbox": section(_SANDBOX, closed=True),
        "hooks": hooks,
        "disableAllHooks": switch(default=False, wide=None),
        "disableAutoMode": _DISABLE,
        "disableSkillShellExecution": CLOSES,
        "enableAllProjectMcpServers": OPENS,
        "enabledMcpjsonServers": listed(opening("an approved MCP server")),
        "disabledMcpjsonServers": listed(closing("a rejected MCP server")),
        "enabledPlugins": named(Kind("new plugin", "plugin removed", altered="plugin changed")),
        "extraKnownMarketplaces": named(
            Kind("new marketplace", "marketplace removed", altered="marketplace changed")
        ),
        "env": named(),
        **dict.fromkeys(_HELPERS, whole(HELPER)),
        **dict.fromkeys(("statusLine", "fileSuggestion"), section({"command": whole(HELPER)})),
        **dict.fromkeys(_UNRANKED, whole()),
        **dict.fromkeys(("model", "outputStyle", "language", "agent"), harmless(str)),
        **dict.fromkeys(("includeCoAuthoredBy", "alwaysThinkingEnabled", "respectGitignore"), harmless(bool)),
        **dict.fromkeys(("companyAnnouncements", "availableModels", "claudeMdExcludes"), harmless(list)),
        "cleanupPeriodDays": harmless(int),
        "attribution": harmless(dict),
    }
)


def settings_file(path: str, text: str) -> Permissions:
    settings = parse_settings(path, text or "{}", comments=False)
    return with_servers(list(_SETTINGS("", settings)), "mcpServers", settings)


def plugin_manifest(path: str, text: str) -> Permissions:
    """Hooks and servers are in the manifest itself, or in files that it names."""
    manifest = parse_settings(path, text or "{}", comments=False)
    items: list[Item] = []
    for key in ("hooks", "mcpServers", "lspServers"):
        if key in manifest and (key == "lspServers" or not isinstance(manifest[key], dict)):
            items += whole()(key, manifest.pop(key))
    events = manifest.get("hooks", {})
    return with_servers([*items, *hooks("hooks", events.get("hooks", events))], "mcpServers", manifest)
