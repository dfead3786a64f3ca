"""Gemini CLI's settings, extension manifests and policies."""

from collections.abc import Iterator
from typing import Any

from agent_eval.core.schema import as_list
from agent_eval.plan.permissions.grants import (
    ALLOWED,
    ASKED,
    DENIED,
    DIRECTORY,
    HELPER,
    OUTRANKING_ASK,
    UNRANKED,
    Grant,
    Item,
    Permissions,
    canonical,
    closing,
    opening,
)
from agent_eval.plan.permissions.hooks import hooks
from agent_eval.plan.permissions.mcp import with_servers
from agent_eval.plan.permissions.tables import (
    ABSENT,
    CLOSES,
    OPENS,
    harmless,
    listed,
    mode,
    only,
    section,
    switch,
    typed,
    whole,
)
from agent_eval.repo.settings_files import parse_settings

_SANDBOXES = ("true", "docker", "podman", "sandbox-exec", "runsc", "lxc")
_TOOLS = {
    "allowed": listed(ALLOWED),
    "exclude": listed(DENIED),
    "confirmationRequired": listed(ASKED),
    "core": only(),
    "autoAccept": OPENS,
    "sandbox": mode("false", *((sandbox, "false") for sandbox in _SANDBOXES)),
    "sandboxAllowedPaths": listed(DIRECTORY),
    "sandboxNetworkAccess": OPENS,
    "discoveryCommand": whole(HELPER),
    "callCommand": whole(HELPER),
    **dict.fromkeys(
        ("shell", "useRipgrep", "truncateToolOutputThreshold", "disableLLMCorrection"), harmless()
    ),
}
_MCP = {
    "allowed": only(opening("an allowed MCP server")),
    "excluded": listed(closing("an excluded MCP server")),
    "serverCommand": whole(HELPER),
}
_SECURITY = {
    "disableYoloMode": CLOSES,
    "disableAlwaysAllow": CLOSES,
    "blockGitExtensions": CLOSES,
    "enablePermanentToolApproval": OPENS,
    "auth": harmless(),
}
_FILTERS = dict.fromkeys(("respectGitIgnore", "respectGeminiIgnore"), switch(default=True, wide=False))
_SETTINGS = section(
    {
        "tools": section(_TOOLS, closed=True),
        "general": section(
            {"defaultApprovalMode": mode("default", ("plan", "default", "auto_edit", "yolo"))}
        ),
        "mcp": section(_MCP, closed=True),
        "security": section(_SECURITY, closed=True),
        "context": section({"includeDirectories": listed(DIRECTORY), "fileFiltering": section(_FILTERS)}),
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
_DECISIONS = {"allow": ALLOWED, "deny": DENIED, "ask_user": OUTRANKING_ASK}
_NO_CONDITION = ("decision", "priority", "deny_message", "denyMessage")


def settings_file(path: str, text: str) -> Permissions:
    settings = parse_settings(path, text or "{}")
    return with_servers(list(_SETTINGS("", settings)), "mcpServers", settings)


def policy_file(path: str, text: str) -> Permissions:
    return {"": list(section({"rule": _rules}, closed=True)("", parse_settings(path, text)))}


def _rules(key: str, value: Any) -> Iterator[Item]:
    for rule in typed(key, value, list):
        rule = typed(f"{key}[]", rule, dict)
        kind = _DECISIONS.get(typed("decision", rule.get("decision", ABSENT), str), UNRANKED)
        conditions = (f"{name}={_shown(rule[name])}" for name in sorted(rule) if name not in _NO_CONDITION)
        yield Grant(
            kind._replace(altered="priority changed"), " ".join(conditions), canonical(rule.get("priority"))
        )


def _shown(condition: Any) -> str:
    return "|".join(sorted(map(canonical, as_list(condition))))
