"""The `chat` agent: a loop on a model API, with skills and canned tools."""

import posixpath
from collections.abc import Sequence
from functools import lru_cache
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field, field_validator

from agent_eval.agents.agent import Agent, AgentSettings, Task
from agent_eval.agents.chat_library import Library, Reading, names_of
from agent_eval.agents.chat_tools import DeclaredTool, Toolbox, declared_tool
from agent_eval.core.schema import OneOrMore, Text
from agent_eval.core.transcript import Transcript, Usage
from agent_eval.models.conversation import Reply, Turn
from agent_eval.models.settings import ModelSettings
from agent_eval.repo.skills import find_skills
from agent_eval.repo.tree import Tree
from agent_eval.runtime.session import Session

if TYPE_CHECKING:
    from agent_eval.models.model import Model


class ChatSettings(AgentSettings, ModelSettings):
    """A built-in loop on a model API."""

    type: Literal["chat"]
    instructions: OneOrMore[Text] = Field(default_factory=list)
    """Files that are joined into the system prompt, never templated."""
    skills: OneOrMore[Text] = Field(default_factory=list)
    """Folders of skills. Each is offered by name and description, and loaded when the model asks."""
    tools: list[DeclaredTool] = Field(default_factory=list)
    """Tools that the model may call. They run nothing and answer with canned results."""
    max_turns: Annotated[int, Field(ge=1)] = 10
    """The most model calls in one trial. A trial that needs more fails."""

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
        return ChatAgent(self, self.connect(session), Library(tree, self.instructions, self.skills))

    def prompt_paths(self) -> Sequence[str]:
        return [posixpath.normpath(path) for path in (*self.instructions, *self.skills)]

    def secret_names(self) -> Sequence[str]:
        return ModelSettings.secret_names(self)

    def never_loads(self, path: str, tree: Tree) -> str | None:
        reached = _reached(tree, tuple(self.prompt_paths()))
        if path in reached or any(str(folder) in reached for folder in PurePosixPath(path).parents):
            return None
        return "The chat agent reads only what `agent.instructions` and `agent.skills` name."

    def shows_description(self, path: str, tree: Tree) -> bool:
        return any(skill.path == path for skill in find_skills(tree, self.skills))


class ChatAgent(Agent):
    needs_workspace = False

    def __init__(self, settings: ChatSettings, model: "Model", library: Library) -> None:
        self._model, self._library, self._max_turns = model, library, settings.max_turns
        self._tools = {tool.name: declared_tool(tool) for tool in settings.tools}

    def run(self, task: Task) -> Transcript:
        reading = Reading(self._library, task.files)
        toolbox = Toolbox(self._tools, reading.tools())
        system = self._system_prompt(task)
        turns: list[Turn] = [message for message in task.messages if message.role != "system"]
        replies: list[Reply] = []
        while True:
            left_s = task.timeout_s - sum(reply.latency_ms for reply in replies) / 1000
            reply = self._model.complete(system, turns, tools=toolbox.offered, timeout_s=left_s)
            replies.append(reply)
            if reply.gave_up or not reply.tool_calls or len(replies) == self._max_turns:
                return self._trace(replies, reading, toolbox)
            turns += [reply, [toolbox.answer(call) for call in reply.tool_calls]]

    def _system_prompt(self, task: Task) -> str:
        # Anthropic's API, and many open models, take system text only at the start.
        from_case = (message.content for message in task.messages if message.role == "system")
        parts = (*self._library.instructions, self._library.catalogue, *from_case, task.json_request)
        return "\n\n".join(part for part in parts if part and not part.isspace())

    def _trace(self, replies: Sequence[Reply], reading: Reading, toolbox: Toolbox) -> Transcript:
        last = replies[-1]
        out_of_turns = f"The model had not answered after {self._max_turns} turns (`max_turns`)."
        return Transcript.of(
            answer=last.text,
            latency_ms=sum(reply.latency_ms for reply in replies),
            usage=_total([reply.usage for reply in replies]),
            tool_calls=tuple(toolbox.traced(call) for reply in replies for call in reply.tool_calls),
            skills=tuple(reading.skills),
            files_read=tuple(dict.fromkeys(reading.files)),
            gave_up=last.gave_up or (out_of_turns if last.tool_calls else None),
        )


def _total(usages: Sequence[Usage]) -> Usage:
    """One unknown turn makes the sum unknown."""
    columns = zip(*((u.input_tokens, u.output_tokens, u.cost_usd, u.billed_usd) for u in usages), strict=True)
    return Usage(*(None if None in column else sum(column) for column in columns))


@lru_cache(maxsize=8)
def _reached(tree: Tree, named: tuple[str, ...]) -> set[str]:
    """The files and folders named, and where their symlinks lead."""
    names = (name for path in named for name in (path, *tree.walk(path)))
    return {alias for name in names for alias in names_of(tree, name)}
