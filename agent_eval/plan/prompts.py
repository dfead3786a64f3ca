"""Makes sure that the files which an agent is given are there, and hold what was written."""

from collections.abc import Iterable
from pathlib import Path

from agent_eval.agents.agent import AgentSettings
from agent_eval.core.errors import FatalError
from agent_eval.repo.stored import require_stored_whole, stored_differently, written_text
from agent_eval.repo.tree import Sides, Tree


def require_prompts(sides: Sides, agent: AgentSettings, config_path: str) -> None:
    """Only head's text is checked, so that a change can fix base's."""
    for path in agent.prompt_paths():
        if sides.base.walk(path):
            continue  # Git keeps no folder once its last skill is deleted.
        # A misspelt name would give both sides the same empty prompt.
        if not sides.head.has(path):
            fix = "Correct the name or remove it, and check that git does not ignore the file."
            raise FatalError(f"`agent` names `{path}`, which head does not have.", fix=fix, path=config_path)
    for path in agent.in_every_request(sides.head):
        written_text(sides.head, path)


def require_read_as_written(agent: AgentSettings, tree: Tree, paths: Iterable[str], folder: Path) -> None:
    """For the files that an agent read from its workspace. A `command` agent may know other encodings."""
    for path in paths:
        if stored_differently(tree, path):
            copy = folder / path
            # `setup` may have fetched the real file. A notebook's filter only strips its outputs.
            is_replaced = not copy.is_file() or copy.stat().st_size != len(tree.read(path) or b"")
            if not is_replaced and not path.endswith(".ipynb"):
                require_stored_whole(tree, path)
        elif agent.reads_as_utf8(path, tree):
            written_text(tree, path)
