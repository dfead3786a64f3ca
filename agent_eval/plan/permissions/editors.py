"""Cursor's, OpenCode's and VS Code's settings, and the ignore files of any agent."""

import re
from collections.abc import Iterator
from typing import Any

from agent_eval.plan.permissions.grants import (
    ALLOWED,
    ASKED,
    DENIED,
    OUTRANKING_ASK,
    UNRANKED,
    Grant,
    Item,
    Kind,
    Permissions,
    Precedence,
    canonical,
    closing,
    code,
    opening,
)
from agent_eval.plan.permissions.mcp import with_servers
from agent_eval.plan.permissions.tables import ABSENT, OPENS, listed, section, typed, whole
from agent_eval.repo.settings_files import parse_settings

_CURSOR = section({"permissions": section({"allow": listed(ALLOWED), "deny": listed(DENIED)}, closed=True)})
_RANKS = {"deny": 0, "ask": 1, "allow": 2}
_PLUGIN = Kind("new plugin", "plugin removed")
_AUTO_APPROVE = re.compile(
    r"(chat|github\.copilot)\..*(autoApprove|allowList|denyList|sandbox)", re.IGNORECASE
)
_APPROVALS = {True: opening("approved without asking"), False: closing("kept from automatic approval")}
_HIDDEN, _SHOWN = closing("hidden from the agent"), opening("exempt from hiding")


def cursor_file(path: str, text: str) -> Permissions:
    return {"": list(_CURSOR("", parse_settings(path, text or "{}")))}


def opencode_permission(key: str, value: Any) -> Iterator[Item]:
    rules = []
    for tool, inner in ({"*": value} if isinstance(value, str) else typed(key, value, dict)).items():
        for pattern, action in (inner if isinstance(inner, dict) else {"*": inner}).items():
            rules.append((f"{tool}: {pattern}", str(action)))
    kinds = {"allow": ALLOWED, "deny": DENIED, "ask": ASKED}
    after_a_denial = False
    for subject, action in rules:
        yield Grant(kinds.get(action, UNRANKED), subject, action)
        if action == "ask" and after_a_denial:
            yield Grant(OUTRANKING_ASK._replace(removing_widens=False), subject)
        after_a_denial |= action == "deny"
    yield Precedence(tuple((subject, _RANKS[action]) for subject, action in rules if action in _RANKS))


_OPENCODE = section(
    {
        "permission": opencode_permission,
        "tools": section({}, closed=True),
        "plugin": lambda key, value: [
            Grant(
                _PLUGIN, str(plugin[0] if plugin and isinstance(plugin, list) else plugin), canonical(plugin)
            )
            for plugin in typed(key, value, list)
        ],
    }
)


def opencode_file(path: str, text: str) -> Permissions:
    settings = parse_settings(path, text or "{}")
    items = list(_OPENCODE("", settings))
    # Built-in agents outlive their entry here, so their limits are the file's own.
    for name, agent in typed("agent", settings.get("agent", ABSENT), dict).items():
        for item in _OPENCODE(f"agent.{name}", agent):
            if isinstance(item, Grant):
                items.append(item._replace(note=f"for agent {code(name)}"))
            elif isinstance(item, Precedence):
                items.append(Precedence(tuple((f"{name}: {rule}", rank) for rule, rank in item.rules)))
    return with_servers(items, "mcp", settings)


def vscode_file(path: str, text: str) -> Permissions:
    items: list[Item] = []
    for key, value in parse_settings(path, text or "{}").items():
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


def ignore_file(path: str, text: str) -> Permissions:
    lines = [line.rstrip() for line in text.split("\n") if line.strip() and not line.startswith("#")]
    grants = [Grant(_SHOWN if line.startswith("!") else _HIDDEN, line.removeprefix("!")) for line in lines]
    return {"": [*grants, Precedence(tuple((line, int(line.startswith("!"))) for line in lines))]}
