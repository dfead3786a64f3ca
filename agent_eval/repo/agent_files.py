"""Recognises the files that known agents read, by the catalogue in `agent_files.toml`."""

import re
import tomllib
from functools import cache
from pathlib import Path
from typing import Any

from agent_eval.repo.paths import folders_above
from agent_eval.repo.plugins import manifest_at, plugin_of
from agent_eval.repo.tree import Tree

_COLLECTION = 5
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
        self._marked = {
            (path.removesuffix(marker) + name.strip("*")).rstrip("/"): agent
            for agent, known in catalogue.items()
            for marker, names in known.get("beside", {}).items()
            for path in tree.names
            if path.endswith(marker) and f"/{path}".endswith(f"/{marker}")
            for name in names
        }
        if sum(path.endswith("/SKILL.md") and path.count("/") == 1 for path in tree.names) >= _COLLECTION:
            # The skill at the root only leads to the others. The rest of the repository is not part of it.
            self._marked.pop("", None)
        self._by_folder: dict[str, str | None] = {}

    def reader(self, path: str) -> str | None:
        """The agent that reads this file. The outermost folder that some agent reads decides."""
        folder = path.rpartition("/")[0]
        if folder not in self._by_folder:
            readers = map(self._of_folder, reversed(folders_above(path)))
            self._by_folder[folder] = next(filter(None, readers), None)
        # The path may be a symlink to a folder.
        if agent := self._by_folder[folder] or _by_ending(path, self._files) or self._of_folder(path):
            return agent
        plugin = plugin_of(self._tree, path)
        if plugin and (plugin.is_part(path) or (not is_sample(f"{plugin.root}/") and plugin.ships(path))):
            return _OF_A_PLUGIN
        return _OF_A_PLUGIN if manifest_at(self._tree, path) else None

    def _of_folder(self, folder: str) -> str | None:
        return _by_ending(folder, self._folders) or self._marked.get(folder)


def _by_ending(path: str, agents: dict[str, str]) -> str | None:
    if not path.endswith(tuple(agents)):
        return None
    return next((agent for name, agent in agents.items() if f"/{path}".endswith(f"/{name}")), None)
