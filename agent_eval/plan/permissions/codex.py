"""Codex's config.toml and its command rules."""

import ast
from collections.abc import Iterator
from typing import Any

from agent_eval.core import limits
from agent_eval.plan.permissions.grants import (
    ALLOWED,
    ASKED,
    DENIED,
    HELPER,
    UNRANKED,
    Grant,
    Item,
    Level,
    Permissions,
    canonical,
    code,
    opening,
)
from agent_eval.plan.permissions.hooks import hooks
from agent_eval.plan.permissions.mcp import with_servers
from agent_eval.plan.permissions.tables import (
    ABSENT,
    CLOSES,
    OPENS,
    listed,
    mode,
    named,
    section,
    typed,
    whole,
)
from agent_eval.repo.settings_files import Unparseable, parse_settings

_WORKSPACE_WRITE = {
    "writable_roots": listed(opening("writable")),
    "network_access": OPENS,
    "exclude_slash_tmp": CLOSES,
    "exclude_tmpdir_env_var": CLOSES,
}
_UNRANKED = (
    "default_permissions",
    "profile",
    "projects",
    "apps",
    "plugins",
    "marketplaces",
    "approvals_reviewer",
)
_FEATURES = ("hooks", "codex_hooks", "web_search", "web_search_request", "network_proxy")
_CONFIG = section(
    {
        "approval_policy": mode("on-request", ("untrusted", "on-request", "on-failure", "never")),
        "sandbox_mode": mode("workspace-write", ("read-only", "workspace-write", "danger-full-access")),
        "sandbox_workspace_write": section(_WORKSPACE_WRITE, closed=True),
        "web_search": mode("cached", ("disabled", "cached", "live")),
        "shell_environment_policy": section({"set": named()}, closed=True),
        "permissions": section({}, closed=True),
        "features": section(dict.fromkeys(_FEATURES, whole())),
        "tools": section({"web_search": whole()}),
        "hooks": hooks,
        "notify": whole(HELPER),
        **dict.fromkeys(_UNRANKED, whole()),
    }
)


def _prefixes(command: str) -> list[str]:
    words = command.split(" ")
    return [command, *(" ".join(words[:count]) for count in range(1, min(len(words), 16)))]


_FORBIDDEN = DENIED._replace(covering=_prefixes)
_DECISIONS = {
    "allow": ALLOWED._replace(covering=_prefixes),
    "prompt": ASKED._replace(covering=_prefixes, implied_by=_FORBIDDEN),
    "forbidden": _FORBIDDEN,
}
_MOST_ALTERNATIVES = 256


def config_file(path: str, text: str) -> Permissions:
    config = parse_settings(path, text)
    found = with_servers(list(_CONFIG("", config)), "mcp_servers", config)
    inherited = {item.key: item.value for item in found[""] if isinstance(item, Level)}
    for name, profile in typed("profiles", config.get("profiles", ABSENT), dict).items():
        found[f"profile {code(name)}"] = [
            item._replace(default=inherited[item.key]) if isinstance(item, Level) else item
            for item in _CONFIG("", typed(f"profiles.{name}", profile, dict))
        ]
    return found


def rules_file(path: str, text: str) -> Permissions:
    """Starlark has Python's syntax. The file is parsed, never run."""
    if len(text) > limits.RULES_FILE_BYTES:
        raise Unparseable(f"it is over the limit of {limits.RULES_FILE_BYTES // limits.MIB} MiB")
    try:
        statements = ast.parse(text, path).body
        found = [_prefix_rule(statement) for statement in statements]
        computed = "".join(
            ast.dump(node) for node, rule in zip(statements, found, strict=True) if rule is None
        )
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise Unparseable("it is not Starlark") from None
    if computed:
        found.append([Grant(UNRANKED, "code other than plain prefix rules", computed)])
    return {"": [item for items in found for item in items or ()]}


def _prefix_rule(statement: ast.stmt) -> list[Item] | None:
    match statement:
        case ast.Expr(ast.Call(ast.Name("prefix_rule"), [], keywords)):
            try:
                rule = {keyword.arg: ast.literal_eval(keyword.value) for keyword in keywords}
                kind = _DECISIONS[rule.get("decision", "allow")]
                return [Grant(kind, command) for command in _commands(rule["pattern"])]
            except (ValueError, TypeError, KeyError, Unparseable):
                return None
    return None


def _commands(pattern: Any) -> Iterator[str]:
    commands: list[list[str]] = [[]]
    for token in typed("pattern", pattern, list):
        words = [typed("pattern", word, str) for word in (token if isinstance(token, list) else [token])]
        if not 0 < len(commands) * len(words) <= _MOST_ALTERNATIVES:
            raise ValueError
        quoted = [word if word.split() == [word] else canonical(word).replace(" ", r"\x20") for word in words]
        commands = [[*command, word] for command in commands for word in quoted]
    return map(" ".join, commands)
