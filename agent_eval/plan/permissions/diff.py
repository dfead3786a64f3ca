"""The permission changes between two sides, in words."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from agent_eval.core.results import PermissionChange
from agent_eval.core.text import decode
from agent_eval.plan.permissions.comparison import Difference, differences
from agent_eval.plan.permissions.families import Family, family_of
from agent_eval.plan.permissions.grants import Permissions
from agent_eval.plan.permissions.moves import Held, scope_of, without_moves
from agent_eval.repo import renames
from agent_eval.repo.settings_files import Unparseable
from agent_eval.repo.tree import Sides, Tree

# Each search for a line reads the whole file.
_MOST_LINES_FOUND = 200


class _Pair(NamedTuple):
    family: Family
    base_name: str
    head_name: str


def permission_changes(sides: Sides, changed: Mapping[str, Sequence[str]]) -> list[PermissionChange]:
    """`changed` has each changed real path, with all the names that lead to it on either side."""
    leads_to = {name: path for path, names in changed.items() for name in (path, *names)}
    families = {name: family for name in leads_to if (family := family_of(name, sides))}
    found: dict[tuple[str, str, bool], PermissionChange] = {}
    pairs = list(_pairs(sides, families))
    in_a_tree = [name for name in families if any(name in tree.entries for tree in sides)]
    moved = renames.origins(sides, in_a_tree)
    read = [_read(sides, pair) for pair in pairs]
    held = [
        (
            Held(scope_of(pair.base_name, sides.base, {}), before),
            Held(scope_of(pair.head_name, sides.head, moved), after),
        )
        for pair, (before, after, _) in zip(pairs, read, strict=True)
    ]
    for pair, (*_, problems), (before, after) in zip(pairs, read, without_moves(held), strict=True):
        on_head = sides.head.file(pair.head_name)
        path = on_head if on_head in changed and on_head else leads_to[pair.head_name]
        text = (sides.head.text(path) or "") if path == on_head else ""
        for count, (words, widens, subject) in enumerate((*problems, *differences(before, after))):
            line = _line(text, subject) if count < _MOST_LINES_FOUND else None
            found[path, words, widens] = PermissionChange(path=path, line=line, words=words, widens=widens)
    return sorted(found.values(), key=lambda change: (change.path, not change.widens))


def _pairs(sides: Sides, families: Mapping[str, Family]) -> Iterator[_Pair]:
    """Each name with itself, except that a moved file is paired with where it came from."""

    def identity(tree: Tree, name: str) -> tuple[Family, str]:
        return families[name], families[name].identity(name, tree.text(name) or "")

    base, head = sides
    gone: dict[tuple[Family, str], dict[str, str]] = {}
    for name in families:
        if (real := base.file(name)) and head.file(real) != real:
            gone.setdefault(identity(base, name), {}).setdefault(real, name)
    origins = {}
    for name in families:
        if head.file(name) and not base.file(name) and (old := gone.get(identity(head, name))):
            same = (other for other in old.values() if base.read(other) == head.read(name))
            origins[name] = next(same, next(iter(old.values())))
    moved = {base.file(name) for name in origins.values()}
    for name, family in families.items():
        if head.file(name) or base.file(name) not in moved:
            yield _Pair(family, origins.get(name, name), name)


def _read(sides: Sides, pair: _Pair) -> tuple[Permissions, Permissions, list[Difference]]:
    """Before, after, and what keeps them from being compared."""
    old, new = sides.base.text(pair.base_name) or "", sides.head.text(pair.head_name) or ""
    problems = []
    if sides.head.resolve(pair.head_name) is None:
        problems.append(Difference("now a symlink that leads out of the repository", True, ""))
    if sides.base.read(pair.base_name) == sides.head.read(pair.head_name):
        return {}, {}, problems
    try:
        before, was_read = pair.family.read(pair.base_name, old), True
    except Unparseable:
        before, was_read = pair.family.read(pair.base_name, ""), False
    try:
        after = pair.family.read(pair.head_name, new)
        _require_decoded(after, sides.head.read(pair.head_name) or b"")
    except Unparseable as cause:
        state = "no longer parses" if was_read and old else "does not parse"
        return {}, {}, [*problems, Difference(f"{state}, so its limits may not apply: {cause}", True, "")]
    return _renamed(before, after), after, problems


def _require_decoded(permissions: Permissions, content: bytes) -> None:
    """All bad bytes decode to one character, so they are refused in a permission. A comment may have them."""
    try:
        decode(content)
    except UnicodeDecodeError:
        if r"\ufffd" in ascii(permissions):
            raise Unparseable("it is not UTF-8 text") from None


def _renamed(before: Permissions, after: Permissions) -> Permissions:
    """A skill or subagent stays the same holder when only its name changes."""
    is_one_holder = len(before) == len(after) == 1
    return dict(zip(after, before.values(), strict=True)) if is_one_holder else before


def _line(text: str, subject: str) -> int | None:
    last_key = subject.rpartition(".")[2]
    for needle in (f'"{subject}"', subject, f'"{last_key}"', f"{last_key} =") if subject else ():
        if (place := text.find(needle)) >= 0:
            return text.count("\n", 0, place) + 1
    return None
