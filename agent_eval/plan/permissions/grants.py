"""Permissions as data. Each family of files is read into these, and one comparison serves them all."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from agent_eval.plan.permissions.covering import covering_rules
from agent_eval.repo.settings_files import Unparseable

_MOST_SHOWN = 200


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
    """Compared, never shown: it may hold a secret."""
    note: str = ""
    """Shown after the subject."""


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
