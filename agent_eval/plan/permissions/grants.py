"""Permissions as data, and their comparison by meaning. Each family of files is read into these."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import filterfalse
from typing import Any, NamedTuple

from agent_eval.core.text import listed
from agent_eval.repo.settings_files import Unparseable

_MOST_SHOWN = 200
_NEVER_SECRET = ("type", "shell", "if", "model", "cwd")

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
        if "*" not in server:
            yield from (server, f"{server}__*")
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


class Difference(NamedTuple):
    words: str
    widens: bool
    subject: str


def differences(before: Permissions, after: Permissions) -> Iterator[Difference]:
    for holder in {**after, **before}:
        old, new = before.get(holder, []), after.get(holder, [])
        if holder not in before or holder not in after:
            old, new = list(filterfalse(_only_selects, old)), list(filterfalse(_only_selects, new))
        for found in (*_grants(old, new), *_levels(old, new), *_precedence(old, new)):
            # A holder's limits bind only the holder, so they come and go with it.
            if (holder in before or found.widens) and (holder in after or not found.widens):
                yield found._replace(words=f"{found.words} ({holder})") if holder else found


def _only_selects(item: Item) -> bool:
    return isinstance(item, Grant) and item.kind.only_selects


def _grants(before: list[Item], after: list[Item]) -> Iterator[Difference]:
    targets: dict[tuple[str, str, str, bool, bool], list[str]] = {}
    for verb, grant, widens, what in _changed_grants(_details(before), _details(after)):
        words = f"{verb}: {code(grant.subject)} {grant.note}".rstrip()
        targets.setdefault((words, what, grant.subject, widens, bool(grant.target)), []).append(grant.target)
    for (words, what, subject, widens, has_target), found in targets.items():
        of = f" of {listed([code(target) for target in found])}" if has_target else ""
        yield Difference(f"{words}{of}{what}", widens, subject)


def _changed_grants(
    old: dict[Grant, set[str]], new: dict[Grant, set[str]]
) -> Iterator[tuple[str, Grant, bool, str]]:
    """Each with its verb, whether it widens, and what changed within it."""
    for grant, details in new.items():
        if grant in old and details != old[grant]:
            widens = bool(details - old[grant]) or grant.kind.removing_widens
            what = _changed_keys(old[grant] - details, details - old[grant])
            yield grant.kind.altered if widens else grant.kind.removed, grant, widens, what
        elif not _is_covered(grant, old):
            yield grant.kind.added, grant, grant.kind.adding_widens, ""
    for grant in old:
        if not _is_covered(grant, new):
            yield grant.kind.removed, grant, grant.kind.removing_widens, ""


def _changed_keys(before: set[str], after: set[str]) -> str:
    try:
        (old,), (new,) = (map(json.loads, side) for side in (before, after))
    except ValueError:
        return ""
    if not isinstance(old, dict) or not isinstance(new, dict):
        return ""

    def words(key: str) -> str:
        if key not in new:
            return f"{code(key)} was removed"
        if isinstance(new[key], bool | int | float) or key in _NEVER_SECRET:
            value = new[key] if isinstance(new[key], str) else json.dumps(new[key])
            return f"{code(key)} is now {code(value)}"
        return f"{code(key)} {'changed' if key in old else 'was added'}"

    keys = [key for key in {**new, **old} if key not in old or key not in new or old[key] != new[key]]
    return f", where {listed([words(key) for key in keys])}" if keys else ""


def _details(items: list[Item]) -> dict[Grant, set[str]]:
    found: dict[Grant, set[str]] = {}
    for item in items:
        if isinstance(item, Grant):
            found.setdefault(item._replace(detail=""), set()).add(item.detail)
    return found


def _is_covered(grant: Grant, others: dict[Grant, set[str]]) -> bool:
    kinds: list[Kind] = list(filter(None, (grant.kind, grant.kind.implied_by)))
    wider = grant.kind.covering(grant.subject)
    return any(grant._replace(kind=kind, subject=subject) in others for subject in wider for kind in kinds)


def _levels(before: list[Item], after: list[Item]) -> Iterator[Difference]:
    old, new = ({item.key: item for item in side if isinstance(item, Level)} for side in (before, after))
    for key, level in {**old, **new}.items():
        was, now = (side.get(key, level._replace(written=None)) for side in (old, new))
        if was.value != now.value and was.written != now.written:
            narrows = any(
                now.value in order[: order.index(was.value)] for order in level.orders if was.value in order
            )
            yield Difference(f"{code(key)} is now {code(now.value)}, was {code(was.value)}", not narrows, key)


def _precedence(before: list[Item], after: list[Item]) -> Iterator[Difference]:
    old, new = (
        [rule for item in side if isinstance(item, Precedence) for rule in item.rules]
        for side in (before, after)
    )
    old_place, new_place = ({rule: place for place, rule in enumerate(side)} for side in (old, new))
    latest: dict[int, int] = {}
    for subject, rank in sorted(old_place.keys() & new_place.keys(), key=new_place.__getitem__):
        place = old_place[subject, rank]
        if any(stricter < rank and other > place for stricter, other in latest.items()):
            yield Difference(f"now outranks a stricter rule: {code(subject)}", True, subject)
        latest[rank] = max(place, latest.get(rank, 0))
