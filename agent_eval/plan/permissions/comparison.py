"""Compares two sets of permissions by meaning."""

from collections.abc import Iterator
from typing import NamedTuple

from agent_eval.plan.permissions.grants import Grant, Item, Kind, Level, Permissions, Precedence, code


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
    old, new = _details(before), _details(after)
    for grant, details in new.items():
        if grant in old and details != old[grant]:
            widens = bool(details - old[grant]) or grant.kind.removing_widens
            yield _difference(grant.kind.altered if widens else grant.kind.removed, grant, widens)
        elif not _is_covered(grant, old):
            yield _difference(grant.kind.added, grant, grant.kind.adding_widens)
    for grant in old:
        if not _is_covered(grant, new):
            yield _difference(grant.kind.removed, grant, grant.kind.removing_widens)


def _details(items: list[Item]) -> dict[Grant, set[str]]:
    found: dict[Grant, set[str]] = {}
    for item in items:
        if isinstance(item, Grant):
            found.setdefault(item._replace(detail=""), set()).add(item.detail)
    return found


def _is_covered(grant: Grant, others: dict[Grant, set[str]]) -> bool:
    kinds: list[Kind] = list(filter(None, (grant.kind, grant.kind.implied_by)))
    wider = grant.kind.covering(grant.subject)
    return any(Grant(kind, subject, note=grant.note) in others for subject in wider for kind in kinds)


def _difference(verb: str, grant: Grant, widens: bool) -> Difference:
    return Difference(f"{verb}: {code(grant.subject)} {grant.note}".rstrip(), widens, grant.subject)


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
