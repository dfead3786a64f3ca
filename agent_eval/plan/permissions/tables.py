"""Reads settings by a table: nested like the settings, with a reader for each key that matters."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from agent_eval.plan.permissions.grants import (
    OFFERED,
    UNRANKED,
    VARIABLE,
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


def only(kind: Kind = OFFERED) -> Reader:
    """A list of all that is permitted. Without the list, everything is."""
    starred = kind._replace(covering=lambda subject: ("*", *kind.covering(subject)), only_selects=True)
    # The note keeps the lists apart, or one that is absent would stand for everything in the others.
    return lambda key, value: [
        Grant(starred, subject, note=f"in {code(key)}")
        for subject in (["*"] if value is ABSENT else texts(key, value))
    ]


def named(kind: Kind = VARIABLE) -> Reader:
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
