"""Makes sure that the files which an agent is given are there, and hold what was written."""

import posixpath
from collections.abc import Iterable, Iterator
from pathlib import Path

from agent_eval.agents.agent import AgentSettings
from agent_eval.agents.chat import ChatSettings
from agent_eval.agents.programs.files import SideFiles
from agent_eval.agents.programs.settings import ProgramSettings
from agent_eval.core.errors import FatalError
from agent_eval.repo.skills import find_skills, skill_at
from agent_eval.repo.stored import require_stored_whole, stored_differently, written_text
from agent_eval.repo.tree import Sides, Tree

_INSTRUCTIONS = ("AGENTS.md", "AGENTS.override.md", "CLAUDE.md", ".claude/CLAUDE.md", "GEMINI.md")


def require_prompts(sides: Sides, agent: AgentSettings, config_path: str) -> None:
    """Only head's text is checked, so that a change can fix base's."""
    for path in agent.prompt_paths():
        if sides.base.walk(path):
            continue  # Git keeps no folder once its last skill is deleted.
        resolved = sides.head.resolve(path)
        # A misspelt name would give both sides the same empty prompt.
        if not resolved or not (resolved.path in sides.head.entries or sides.head.under(resolved.path)):
            fix = "Correct the name or remove it, and check that git does not ignore the file."
            raise FatalError(f"`agent` names `{path}`, which head does not have.", fix=fix, path=config_path)
    for path in _in_every_request(agent, sides.head):
        written_text(sides.head, path)


def _in_every_request(agent: AgentSettings, tree: Tree) -> Iterator[str]:
    if isinstance(agent, ChatSettings):
        yield from map(posixpath.normpath, agent.instructions)
        yield from (skill.path for skill in find_skills(tree, agent.skills))
    elif isinstance(agent, ProgramSettings):
        own = (path for path in _INSTRUCTIONS if agent.reads(path, tree))
        yield from (path for path in SideFiles(tree).followed(own) if path.endswith(".md"))
        yield from (skill.path for skill in find_skills(tree, agent.program.skill_folders))


def require_read_as_written(agent: AgentSettings, tree: Tree, paths: Iterable[str], folder: Path) -> None:
    """For the files that an agent read from its workspace. A `command` agent may know other encodings."""
    for path in paths:
        if stored_differently(tree, path):
            copy = folder / path
            # `setup` may have fetched the real file. A notebook's filter only strips its outputs.
            is_replaced = not copy.is_file() or copy.stat().st_size != len(tree.read(path) or b"")
            if not is_replaced and not path.endswith(".ipynb"):
                require_stored_whole(tree, path)
        elif (
            path.endswith(".md")
            and isinstance(agent, ProgramSettings)
            and (agent.reads(path, tree) or skill_at(tree, path))
        ):
            written_text(tree, path)
