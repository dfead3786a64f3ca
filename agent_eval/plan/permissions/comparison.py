"""Compares two sets of permissions by meaning."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from agent_eval.core.text import listed
from agent_eval.plan.permissions.grants import Grant, Item, Kind, Level, Permissions, Precedence, code

_NEVER_SECRET = ("type", "shell", "if", "model", "cwd")


class Difference(NamedTuple):
    words: str
    widens: bool
    subject: str


def differences(before: Permissions, after: Permissions) -> Iterator[Difference]:
    for holder in {**after, **before}:
        old, new = before.get(holder, []), after.get(holder, [])
        if holder not in before or holder not in after:
            old, new = (
                [i for i in side if not (isinstance(i, Grant) and i.kind.only_selects)] for side in (old, new)
            )
        for found in (*_grants(old, new), *_levels(old, new), *_precedence(old, new)):
            # A holder's limits bind only the holder, so they come and go with it.
            if (holder in before or found.widens) and (holder in after or not found.widens):
                yield found._replace(words=f"{found.words} ({holder})") if holder else found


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
