"""Recognises the files that known agents read, by the catalogue in `agent_files.toml`."""

import re
import tomllib
from functools import cache
from pathlib import Path
from typing import Any

from agent_eval.repo.plugins import manifest_at, plugins_holding
from agent_eval.repo.tree import Tree

_COLLECTION = 5
_LONGEST_NAME = 3
_OF_A_PLUGIN = "the agents that install its plugin"
_SAMPLES = re.compile(
    r"_*(tests?|test[-_]?data|([\w-]+[-_])?fixtures?|evals?|examples?|templates?|vendor|node_modules)_*",
    re.IGNORECASE,
)


def is_sample(path: str) -> bool:
    """Whether it lies among tests, fixtures or examples. A skill or a command may still be called `test`."""
    folders = path.split("/")[:-1]
    return any(
        _SAMPLES.fullmatch(folder) and not above.lower().endswith(("skills", "commands", "agents", "rules"))
        for above, folder in zip(["", *folders], folders, strict=False)
    )


@cache
def _catalogue() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))


class AgentFiles:
    def __init__(self, tree: Tree) -> None:
        self._tree, catalogue = tree, _catalogue()
        self._files = {name: agent for agent, known in catalogue.items() for name in known["files"]}
        self._folders = {
            name: agent for agent, known in catalogue.items() for name in known.get("folders", [])
        }
        self._prefixes = {
            path.removesuffix(marker) + (f"{name}/" if name != "*" else ""): agent
            for agent, known in catalogue.items()
            for marker, names in known.get("beside", {}).items()
            for path in tree.names
            if path == marker or path.endswith(f"/{marker}")
            for name in names
        }
        if sum(path.count("/") == 1 and path.endswith("/SKILL.md") for path in tree.names) >= _COLLECTION:
            # The skill at the root only leads to the others. The rest of the repository is not part of it.
            self._prefixes.pop("", None)

    def reader(self, path: str) -> str | None:
        """The agent that reads this file."""
        parts = path.split("/")
        for end in range(len(parts) + 1):
            for start in range(max(end - _LONGEST_NAME, 0), end):
                name = "/".join(parts[start:end])
                if agent := self._folders.get(name) or (end == len(parts) and self._files.get(name)):
                    return agent
            if agent := self._prefixes.get("".join(f"{part}/" for part in parts[:end])):
                return agent
        for plugin in plugins_holding(self._tree, path)[:1]:
            if plugin.is_part(path) or (not is_sample(f"{plugin.root}/") and plugin.ships(path)):
                return _OF_A_PLUGIN
        return _OF_A_PLUGIN if manifest_at(self._tree, path) else None
