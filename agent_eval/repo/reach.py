"""Follows behaviour files on one side to all that they bring along."""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable
from functools import cached_property

from agent_eval.repo import references
from agent_eval.repo.tree import Tree

Rule = Callable[[str], str | None]
"""Says why a name is behaviour, or gives None."""


class Reach:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self._references: dict[str, list[tuple[str, str]]] = {}

    def names(self, path: str) -> list[str]:
        """A real path, and the other names that lead to it or through it."""
        return [path, *self._other_names.get(path, ())]

    def behaviour(self, rule: Rule, among: Collection[str]) -> dict[str, str]:
        """Those of the real paths `among` that the rule names or leads to, each with the reason."""
        # The other files lead nowhere, so the rule need not be asked about them.
        asked = dict.fromkeys([*(path for path in among if path in self.tree.entries), *self._leaders])
        roots = [(name, why) for name in asked if (why := rule(name))]
        return {path: why for path, why in self.follow(roots).items() if path in among}

    def follow(self, roots: Iterable[tuple[str, str]]) -> dict[str, str]:
        found: dict[str, str] = {}
        waiting, seen = deque(roots), set()
        while waiting:
            name, why = waiting.popleft()
            if name in seen:
                continue
            seen.add(name)
            if name in self.tree.entries:
                found.setdefault(name, why)
            if route := self.tree.route(name):
                for path in route:
                    found.setdefault(path, f"reached by a symlink as `{name}`, which is {why}")
                if name not in self._references:
                    self._references[name] = list(references.references(self.tree, name))
                for verb, target in self._references[name]:
                    waiting.append((target, f"{verb} by `{name}`"))
        return found

    @cached_property
    def _leaders(self) -> list[str]:
        tree = self.tree
        return [
            n
            for n in tree.names
            if n.endswith(references.SUFFIXES) or n in tree.links or n not in tree.entries
        ]

    @cached_property
    def _other_names(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for name in self.tree.names:
            if name in self.tree.links or name not in self.tree.entries:
                for path in self.tree.route(name):
                    found[path].append(name)
        return found
