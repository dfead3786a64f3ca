"""Reads settings by a table: nested like the settings, with a reader for each key that matters."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from agent_eval.plan.permissions.grants import (
    ALLOWED,
    DENIED,
    UNRANKED,
    Grant,
    Item,
    Kind,
    Level,
    canonical,
    code,
)
from agent_eval.repo.settings_files import Unparseable

ABSENT: Any = object()
Reader = Callable[[str, Any], Iterable[Item]]
"""Takes a dotted key and its value, which may be ABSENT."""

_TYPES = {dict: "a mapping", list: "a list", str: "text", bool: "true or false", int: "a number"}
_TOOL = Kind("tool now offered", "tool no longer offered", covering=ALLOWED.covering)
_VARIABLE = Kind("new variable", "variable removed", True, True, "variable changed")
SERVER = Kind("new MCP server", "MCP server removed", altered="MCP server changed")
_WATCHING = Kind("new hook", "hook removed", altered="hook changed")
_BLOCKING = Kind("new hook", "hook that could block removed", True, True, "hook changed")
# Any other event, known or not, is taken to be able to stop the agent.
_CANNOT_BLOCK = {
    "notification", "sessionstart", "sessionend", "subagentstart", "posttooluse", "posttoolusefailure",
    "postcompact", "precompress", "afterfileedit", "erroroccurred",
}  # fmt: skip
# Such quotes only guard against spaces in a folder's name, so the same program runs.
_QUOTED_PATH = re.compile(r'(?<!\S)"(\$\{?[A-Z_]+(?:_ROOT|_DIR)\}?[\w./-]*)"')
_LABELS = ("description", "statusMessage", "comment")


def typed(key: str, value: Any, expected: type) -> Any:
    if value is ABSENT:
        return expected()
    if not isinstance(value, expected):
        raise Unparseable(f"{code(key)} is not {_TYPES[expected]}")
    return value


def texts(key: str, value: Any) -> list[str]:
    return [typed(f"{key}[]", item, str) for item in typed(key, value, list)]


def section(table: Mapping[str, Reader], *, closed: bool = False) -> Reader:
    """In a `closed` section every key is about permissions, so an unknown one counts too."""

    def read(key: str, value: Any) -> Iterator[Item]:
        settings = typed(key, value, dict)
        for name in {**table, **(settings if closed else {})}:
            reader = table.get(name, whole())
            yield from reader(f"{key}.{name}" if key else name, settings.get(name, ABSENT))

    return read


def listed(kind: Kind) -> Reader:
    return lambda key, value: [Grant(kind, subject) for subject in texts(key, value)]


def only(kind: Kind = _TOOL) -> Reader:
    """A list of all that is permitted. Without the list, everything is."""
    starred = kind._replace(covering=lambda subject: ("*", *kind.covering(subject)), only_selects=True)
    # The note keeps the lists apart, or one that is absent would stand for everything in the others.
    return lambda key, value: [
        Grant(starred, subject, note=f"in {code(key)}")
        for subject in (["*"] if value is ABSENT else texts(key, value))
    ]


def named(kind: Kind = _VARIABLE) -> Reader:
    """A mapping whose names are shown and whose values are not."""
    return lambda key, value: [
        Grant(kind, name, canonical(inner))
        for name, inner in typed(key, value, dict).items()
        if inner is not False
    ]


def whole(kind: Kind = UNRANKED) -> Reader:
    return lambda key, value: [] if value is ABSENT else [Grant(kind, key, canonical(value))]


def mode(default: str, *orders: tuple[str, ...], aliases: Mapping[str, str] | None = None) -> Reader:
    def read(key: str, value: Any) -> Iterator[Item]:
        written = None
        if value is not ABSENT:
            written = value if isinstance(value, str) else canonical(value)
        yield Level(key, written and (aliases or {}).get(written, written), default, orders)

    return read


def switch(*, default: bool, wide: bool | None) -> Reader:
    """`wide` is the value that allows more, or None if either may."""
    orders = [] if wide is None else [(canonical(not wide), canonical(wide))]
    level = mode(canonical(default), *orders)
    return lambda key, value: level(key, value if value is ABSENT else typed(key, value, bool))


OPENS = switch(default=False, wide=True)
CLOSES = switch(default=False, wide=False)
OPEN = switch(default=True, wide=True)


def harmless(expected: type = object) -> Reader:
    """A key that grants nothing, though a wrong type there makes the file invalid."""

    def read(key: str, value: Any) -> list[Item]:
        typed(key, value, expected)
        return []

    return read


def hooks(key: str, value: Any) -> Iterator[Item]:
    """In the shape that Claude Code, Codex, Gemini CLI, Cursor and Copilot share."""
    for event, groups in typed(key, value, dict).items():
        place = f"{key}.{event}"
        if not isinstance(groups, list) or not all(isinstance(group, dict) for group in groups):
            yield from whole()(place, groups)
            continue
        for group in groups:
            shared = {name: inner for name, inner in group.items() if name != "hooks"}
            for hook in typed(f"{place}[].hooks", group.get("hooks", [{}]), list):
                yield from _hook(event, shared | typed(f"{place}[].hooks[]", hook, dict))


def _hook(event: str, hook: dict[str, Any]) -> Iterator[Grant]:
    kind = _WATCHING if event.lower() in _CANNOT_BLOCK else _BLOCKING
    matcher = str(hook.pop("matcher", "")) or "*"
    if isinstance(command := hook.get("command"), str):
        hook["command"] = _QUOTED_PATH.sub(r"\1", command)
    action = str(hook.get("command") or hook.get("bash") or f"type: {hook.get('type')}")
    detail = canonical({name: inner for name, inner in hook.items() if name not in _LABELS})
    for tool in matcher.split("|") if re.fullmatch(r"[\w|]+", matcher) else [matcher]:
        yield Grant(kind, action, detail, f"on {code(event)}", "" if tool == "*" else tool)


_SERVER_TOOLS = {
    "trust": OPENS,
    **dict.fromkeys(("includeTools", "enabled_tools"), only()),
    **dict.fromkeys(("excludeTools", "disabled_tools", "disabledTools"), listed(DENIED)),
    **dict.fromkeys(("autoApprove", "alwaysAllow"), listed(ALLOWED)),
}
_NO_GRANT = {"description", "timeout", "startup_timeout_sec", "startup_timeout_ms", "tool_timeout_sec"}
_NO_GRANT |= {"enabled", "disabled", "required", *_SERVER_TOOLS}


def with_servers(items: Iterable[Item], key: str, settings: dict[str, Any]) -> dict[str, list[Item]]:
    """The file's own `items`, and the MCP servers that its settings have under `key`."""
    found = {"": list(items)}
    for name, server in typed(key, settings.get(key, ABSENT), dict).items():
        server = typed(f"{key}.{name}", server, dict)
        launch = {
            word: each for word, each in server.items() if word not in _NO_GRANT and each not in ([], {})
        }
        found[""].append(Grant(SERVER, name, canonical({"type": "stdio"} | launch)))
        # Not every agent knows these switches, so a server that is off still counts as declared.
        if server.get("enabled") is not False and server.get("disabled") is not True:
            found[""].append(Grant(SERVER, name, "on"))
        found[f"MCP server {code(name)}"] = list(section(_SERVER_TOOLS)("", server))
    return found
