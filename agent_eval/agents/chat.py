"""The `chat` agent: a loop on a model API, with skills and canned tools."""

import json
import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, field_validator

from agent_eval.agents.agent import Agent, AgentSettings, Names, Task
from agent_eval.agents.chat_library import Library, Reading, names_of
from agent_eval.agents.chat_tools import DeclaredTool, Toolbox, argument_names, declared_tool
from agent_eval.agents.events import events_of
from agent_eval.agents.fakes.in_process import fake_tools
from agent_eval.core.errors import TrialError
from agent_eval.core.schema import OneOrMore, Text
from agent_eval.core.transcript import MessageEvent, ModelCall, Seen, SkillLoad, Transcript
from agent_eval.models.conversation import ToolRequest, ToolResult, Turn
from agent_eval.models.settings import ModelSettings
from agent_eval.repo.skills import Skill, find_skills
from agent_eval.repo.tree import Tree
from agent_eval.runtime.session import Session

if TYPE_CHECKING:
    from agent_eval.models.model import Model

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


class ChatAgent(Agent):
    needs_workspace = False

    def __init__(self, settings: ChatSettings, model: "Model", library: Library) -> None:
        self._model, self._library, self._max_turns = model, library, settings.max_turns
        self._declared = settings.tools
        self._tools = {tool.name: declared_tool(tool) for tool in settings.tools}

    def run(self, task: Task) -> Transcript:
        return self.conversation()(task)

    def conversation(self) -> Callable[[Task], Transcript]:
        return partial(self._turn, [], {})

    def _turn(self, turns: list[Turn], skills: dict[str, Skill], task: Task) -> Transcript:
        """`turns` is all that the model has seen and said in this trial, and `skills` what it has loaded."""
        turns += task.messages[-1:] if turns else (each for each in task.messages if each.role != "system")
        reading = Reading(self._library, task.files)
        reading.skills = skills
        events: list[Seen] = []
        try:
            gave_up = self._converse(task, turns, reading, events)
        except TrialError:
            task.keep_partial(_transcript(task, events, reading))
            raise
        return _transcript(task, events, reading, gave_up)

    def _converse(self, task: Task, turns: list[Turn], reading: Reading, events: list[Seen]) -> str | None:
        """Adds to `turns` and `events` as it goes. Returns why there is no answer, if there is none."""
        toolbox = Toolbox(self._tools | fake_tools(task.fakes, self._declared), reading.tools())
        system = self._system_prompt(task)
        left_s, calls_left = task.timeout_s, self._max_turns
        while True:
            reply = self._model.complete(
                system, turns, tools=toolbox.offered, timeout_s=left_s, stand_in=task.stand_in
            )
            if not reply.is_scripted:
                left_s, calls_left = left_s - reply.latency_ms / 1000, calls_left - 1
                events.append(reply.call)
            is_last = reply.gave_up or not reply.tool_calls or not calls_left
            if reply.text or is_last:
                events.append(MessageEvent("assistant", reply.text))
            if is_last:
                # An API refuses an empty message in the next turn's request.
                turns += [reply] if reply.text.strip() else []
                events.extend(map(toolbox.event, reply.tool_calls))
                out_of_turns = f"The model had not answered after {self._max_turns} turns (`max_turns`)."
                return reply.gave_up or (out_of_turns if reply.tool_calls else None)
            turns += [reply, [_answer(call, toolbox, reading, events) for call in reply.tool_calls]]

    def _system_prompt(self, task: Task) -> str:
        # Anthropic's API, and many open models, take system text only at the start.
        from_case = (message.content for message in task.messages if message.role == "system")
        instructions = (_filled(text, task.vars) for text in self._library.instructions)
        parts = (*instructions, self._library.catalogue, *from_case, task.json_request)
        return "\n\n".join(part for part in parts if part and not part.isspace())


def _filled(text: str, values: Mapping[str, Any]) -> str:
    """In one pass, so that a value is never read as a template. Other names stay as they are."""

    def value_for(found: re.Match[str]) -> str:
        value = values.get(found[1].strip(), found[0])
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    return re.sub(r"\{\{([^{}\n]+)\}\}", value_for, text) if values else text


def _answer(call: ToolRequest, toolbox: Toolbox, reading: Reading, events: list[Seen]) -> ToolResult:
    already_loaded = len(reading.skills)
    try:
        result, event = toolbox.answer(call)
    except TrialError:
        events.append(toolbox.event(call))
        raise
    events.append(event)
    events.extend(SkillLoad(name) for name in list(reading.skills)[already_loaded:])
    return result


def _transcript(
    task: Task, events: Sequence[Seen], reading: Reading, gave_up: str | None = None
) -> Transcript:
    latency_ms = sum(event.latency_ms or 0 for event in events if isinstance(event, ModelCall))
    files = tuple(dict.fromkeys(reading.files))
    return Transcript(
        events_of(task, events), latency_ms, gave_up=gave_up, files_read=files, fakes=task.fakes.names
    )


@lru_cache(maxsize=8)
def _reached(tree: Tree, named: tuple[str, ...]) -> set[str]:
    """The files and folders named, and where their symlinks lead."""
    names = (name for path in named for name in (path, *tree.walk(path)))
    return {alias for name in names for alias in names_of(tree, name)}
