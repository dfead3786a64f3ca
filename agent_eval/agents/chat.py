"""The `chat` agent: a loop on a model API, with skills and canned tools."""

import posixpath
from collections.abc import Sequence
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Annotated, Literal

from pydantic import Field, field_validator

from agent_eval.agents.agent import Agent, AgentSettings, Names
from agent_eval.agents.chat_tools import DeclaredTool, argument_names
from agent_eval.core.schema import OneOrMore, Text
from agent_eval.models.settings import ModelSettings
from agent_eval.repo.skills import find_skills
from agent_eval.repo.tree import Tree
from agent_eval.runtime.session import Session

_READERS = {"load_skill": {"name"}, "read_file": {"path"}}


class ChatSettings(AgentSettings, ModelSettings):
    """A built-in loop on a model API."""

    cuts_descriptions = False

    type: Literal["chat"]
    instructions: OneOrMore[Text] = []
    """Files that are joined into the system prompt. Only the case's `vars` are filled in."""
    skills: OneOrMore[Text] = []
    """Folders of skills. Each is offered by name and description, and loaded when the model asks."""
    tools: list[DeclaredTool] = []
    """Tools that the model may call. They run nothing and answer with canned results."""
    max_turns: Annotated[int, Field(ge=1)] = 10
    """The most model calls for one answer. A trial that needs more fails."""

    @field_validator("tools")
    @classmethod
    def _names_differ(cls, tools: list[DeclaredTool]) -> list[DeclaredTool]:
        seen = set()
        for tool in tools:
            if tool.name in seen:
                raise ValueError(f"Two tools are called `{tool.name}`. Rename one.")
            seen.add(tool.name)
        return tools

    def build(self, tree: Tree, session: Session) -> Agent:
        from agent_eval.agents.chat_agent import ChatAgent, Library

        return ChatAgent(self, self.connect(session), Library(tree, self.instructions, self.skills))

    def prompt_paths(self) -> Sequence[str]:
        return [posixpath.normpath(path) for path in (*self.instructions, *self.skills)]

    def secret_names(self) -> Sequence[str]:
        return ModelSettings.secret_names(self)

    def needed_keys(self) -> list[list[str]]:
        return [[name] for name in self.required_variables()]

    def in_every_request(self, tree: Tree) -> list[str]:
        skills = find_skills(tree, self.skills)
        return [*map(posixpath.normpath, self.instructions), *(skill.path for skill in skills)]

    def model_name(self) -> str:
        return self.model

    def declared_tools(self) -> Sequence[DeclaredTool]:
        return self.tools

    def tool_arguments(self) -> dict[str, set[str]]:
        declared = {tool.name: set(argument_names(tool.parameters)) for tool in self.tools}
        return {name + "_" * (name in declared): keys for name, keys in _READERS.items()} | declared

    def skill_names(self, tree: Tree) -> Names:
        offered = find_skills(tree, self.skills)
        folders = {posixpath.basename(skill.folder): skill.name for skill in offered}
        return Names({skill.name for skill in offered}, True, folders)

    def never_loads(self, path: str, tree: Tree) -> str | None:
        reached = _reached(tree, tuple(self.prompt_paths()))
        if path in reached or any(str(folder) in reached for folder in PurePosixPath(path).parents):
            return None
        return "The chat agent reads only what `agent.instructions` and `agent.skills` name."

    def shows_description(self, path: str, tree: Tree) -> bool:
        return any(skill.path == path for skill in find_skills(tree, self.skills))


@lru_cache(maxsize=8)
def _reached(tree: Tree, named: tuple[str, ...]) -> set[str]:
    """The files and folders named, and where their symlinks lead."""
    names = (name for path in named for name in (path, *tree.walk(path)))
    return {alias for name in names for alias in names_of(tree, name)}


def names_of(tree: Tree, path: str) -> tuple[str, ...]:
    """A change may be to a symlink on the way or to the file itself, so all count as read."""
    return (path, *tree.route(path))
