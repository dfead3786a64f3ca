"""Permissions as data. Each family of files is read into these, and one comparison serves them all."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from agent_eval.repo.settings_files import Unparseable

_MOST_SHOWN = 200

_RULE = re.compile(r"([\w-]+)\((.*)\)", re.DOTALL)
_PLAIN_COMMAND = re.compile(r"[\w ./=@:*,+~-]*")
_PATH_TOOLS = ("Read", "Edit", "Write")
_MOST_PARTS = 16


def covering_rules(rule: str) -> Iterator[str]:
    """The tool rules that certainly include this one. In doubt, none does."""
    yield rule
    if rule == "Bash":
        yield "Bash(*)"
    if rule.startswith("mcp__"):
        server = "__".join(rule.split("__")[:2])
        yield from () if "*" in server else (server, f"{server}__*")
    if parts := _RULE.fullmatch(rule):
        tool, argument = parts.groups()
        yield tool
        if tool == "Bash":
            yield from (f"{tool}({pattern})" for pattern in _commands(argument))
        elif tool in _PATH_TOOLS:
            yield from (f"{tool}({pattern})" for pattern in _paths(argument))


def _commands(command: str) -> Iterator[str]:
    yield "*"
    if _PLAIN_COMMAND.fullmatch(command):
        words = re.sub(r"[: ]\*$", "", command).split(" ")
        for count in range(1, min(len(words), _MOST_PARTS) + 1):
            prefix = " ".join(words[:count])
            if "*" not in prefix:
                yield from (f"{prefix}:*", f"{prefix} *", f"{prefix}*")


def _paths(path: str) -> Iterator[str]:
    parts = path.split("/")
    if ".." in parts or path.startswith("!"):
        return
    for count in range(1, min(len(parts), _MOST_PARTS)):
        # `/x` starts at the project and `//x` at the file system's root.
        if parts[count]:
            yield "/".join([*parts[:count], "**"])
    if not re.search(r"[*?\[\\]", parts[-1]):
        yield f"{path}*"


class Kind(NamedTuple):
    """How to word a grant that comes or goes, and which of the two widens."""

    added: str
    removed: str
    adding_widens: bool = True
    removing_widens: bool = False
    altered: str = "altered"
    covering: Callable[[str], Iterable[str]] = lambda subject: (subject,)
    """The subjects that certainly include a given one."""
    implied_by: "Kind | None" = None
    only_selects: bool = False
    """It picks from what its holder would have anyway."""


ALLOWED = Kind("now allowed", "no longer allowed", covering=covering_rules)
DENIED = Kind("now denied", "no longer denied", False, True, covering=covering_rules)
ASKED = Kind(
    "now asks first", "no longer asks first", False, True, covering=covering_rules, implied_by=DENIED
)
OUTRANKING_ASK = Kind("now asks first, which may outrank a denial", "no longer asks first", True, True)
OFFERED = Kind("tool now offered", "tool no longer offered", covering=covering_rules)
DIRECTORY = Kind("new directory", "directory removed")
VARIABLE = Kind("new variable", "variable removed", True, True, "variable changed")
HELPER = Kind("new helper command", "helper command removed", altered="helper command changed")
UNRANKED = Kind("now set", "no longer set", True, True, "changed")


def opening(what: str) -> Kind:
    return Kind(f"now {what}", f"no longer {what}")


def closing(what: str) -> Kind:
    return Kind(f"now {what}", f"no longer {what}", False, True)


class Grant(NamedTuple):
    kind: Kind
    subject: str
    detail: str = ""
    """It may hold a secret. Of a JSON object, the keys that changed are shown, but hardly any text."""
    note: str = ""
    """Shown after the subject."""
    target: str = ""
    """What it applies to. Grants that differ only in this are worded as one."""


class Level(NamedTuple):
    """A setting that has one value at a time."""

    key: str
    written: str | None
    default: str
    orders: tuple[tuple[str, ...], ...]
    """Each runs from narrow to wide. A step along none of them widens."""

    @property
    def value(self) -> str:
        return self.default if self.written is None else self.written


class Precedence(NamedTuple):
    """Rules of which the last match wins, each with how much it allows."""

    rules: tuple[tuple[str, int], ...]


Item = Grant | Level | Precedence
Permissions = Mapping[str, list[Item]]
"""By holder, such as a skill, a profile or an MCP server. The file itself is the holder ""."""


def canonical(value: Any) -> str:
    try:
        return json.dumps(value, sort_keys=True, default=str)
    except RecursionError:
        raise Unparseable("it is nested too deeply") from None


def code(text: str) -> str:
    line = " ".join(text.encode(errors="replace").decode().replace("`", "'").split())
    return f"`{line[:_MOST_SHOWN]}…`" if len(line) > _MOST_SHOWN else f"`{line or repr('')}`"
