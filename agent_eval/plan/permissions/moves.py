"""A permission that leaves one file and enters another, where it has the same effect, is no change."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from agent_eval.plan.permissions.grants import Grant, Permissions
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

    def place(scope: str, holder: str) -> tuple[str, str]:
        # A skill or a command that goes may come back under another name, or as the other of the two.
        is_renamed = (scope, holder) not in staying and holder.startswith(("skill ", "command "))
        return scope, "skill" if is_renamed else holder

    def grants(held: Held) -> set[tuple[tuple[str, str], Grant]]:
        return {
            (place(held.scope, holder), item)
            for holder, items in held.permissions.items()
            for item in items
            if isinstance(item, Grant) and not item.kind.only_selects
        }

    lost, gained = ([grants(file[side]) - grants(file[1 - side]) for file in files] for side in (0, 1))
    moved = set().union(*lost) & set().union(*gained)

    def without(held: Held, gone: set[tuple[tuple[str, str], Grant]]) -> Permissions:
        return {
            holder: [item for item in items if (place(held.scope, holder), item) not in gone]
            for holder, items in held.permissions.items()
        }

    for (old, new), left, came in zip(files, lost, gained, strict=True):
        yield without(old, left & moved), without(new, came & moved)
