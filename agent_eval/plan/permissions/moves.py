"""A permission that leaves one file and enters another, where it has the same effect, is no change."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from agent_eval.plan.permissions.grants import Grant, Item, Permissions
from agent_eval.repo.plugins import plugins_holding
from agent_eval.repo.tree import Tree

# Other settings files apply only when a program is told to load them.
_OF_A_PROJECT = re.compile(r"((?:.*/)?\.claude)/(?:settings(?:\.local)?\.json|(?:skills|commands|agents)/.*)")


class Held(NamedTuple):
    """What one file grants on one side."""

    scope: str
    permissions: Permissions


def scope_of(name: str, tree: Tree, moved: Mapping[str, str]) -> str:
    """Files of one scope are loaded together. `moved` has base's path of each file that was renamed."""
    if project := _OF_A_PROJECT.fullmatch(name):
        return project[1]
    for plugin in plugins_holding(tree, name)[:1]:
        # A plugin whose folder is renamed is the same plugin.
        inside = plugin.inside(name)
        same = moved.get(name, "").endswith(f"/{inside}")
        return f"plugin {moved[name].removesuffix(f'/{inside}') if same else plugin.root}"
    return posixpath.dirname(posixpath.dirname(name)) if name.endswith("/SKILL.md") else name


def without_moves(files: Sequence[tuple[Held, Held]]) -> Iterator[tuple[Permissions, Permissions]]:
    """Each file's permissions before and after, without those that only moved."""
    before, after = (
        {(file[side].scope, holder) for file in files for holder in file[side].permissions} for side in (0, 1)
    )
    staying = before & after

    def place(scope: str, holder: str, side: int) -> tuple[str, str]:
        # A skill or a command that goes may come back renamed, or be merged into another of its plugin.
        is_free = (scope, holder) not in staying or (side == 1 and scope.startswith("plugin "))
        return scope, "skill" if is_free and holder.startswith(("skill ", "command ")) else holder

    def only_on(side: int, file: tuple[Held, Held]) -> dict[tuple[str, Item], object]:
        """The grants that one side has, each with what it shares with the same grant in another file."""
        held, other = file[side], file[1 - side].permissions
        return {
            (holder, item): (place(held.scope, holder, side), item)
            for holder, items in held.permissions.items()
            for item in set(items).difference(other.get(holder, ()))
            if isinstance(item, Grant) and not item.kind.only_selects
        }

    lost, gained = ([only_on(side, file) for file in files] for side in (0, 1))
    left, came = ({key for grants in side for key in grants.values()} for side in (lost, gained))
    moved = left & came

    def without(held: Held, changed: Mapping[tuple[str, Item], object]) -> Permissions:
        return {
            holder: [item for item in items if changed.get((holder, item)) not in moved]
            for holder, items in held.permissions.items()
        }

    for (old, new), of_old, of_new in zip(files, lost, gained, strict=True):
        yield without(old, of_old), without(new, of_new)
