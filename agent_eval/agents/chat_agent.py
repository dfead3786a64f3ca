"""Runs a `chat` agent: its loop on the model, and the files that it can read."""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from agent_eval.agents.agent import Agent, Task
from agent_eval.agents.chat import ChatSettings, names_of
from agent_eval.agents.chat_tools import as_text
from agent_eval.agents.events import events_of
from agent_eval.agents.toolbox import Toolbox, ToolFailed, WorkingTool, declared_tool, fake_tools
from agent_eval.core import limits
from agent_eval.core.errors import FatalError, TrialError
from agent_eval.core.transcript import MessageEvent, ModelCall, Seen, SkillLoad, Transcript
from agent_eval.models.conversation import Json, Tool, ToolRequest, ToolResult, Turn
from agent_eval.repo.skills import SKILL_FILE, Skill, find_skills
from agent_eval.repo.stored import stored_differently, written_text
from agent_eval.repo.tree import Tree

if TYPE_CHECKING:
    from agent_eval.models.model import Model

LISTED_FILES = 200
TEXT_SUFFIXES = (".md", ".mdx", ".txt", ".rst", ".csv", ".tsv", ".json", ".jsonl", ".yml", ".yaml", ".html")


class Library:
    """One side's instructions, skills and the other files in its skill folders."""

    def __init__(self, tree: Tree, instructions: Sequence[str], folders: Sequence[str]) -> None:
        self.tree = tree
        for path in instructions:
            if not tree.file(path) and tree.walk(path):
                raise TrialError(f"`instructions` names the folder `{path}`. List its files, in their order.")
        present = [posixpath.normpath(path) for path in instructions if tree.file(path)]
        self.instructions = [_for_the_model(tree, path) for path in present]
        self.instruction_files = [name for path in present for name in names_of(tree, path)]
        self.skills: dict[str, Skill] = {}
        for skill in find_skills(tree, folders):
            _for_the_model(tree, skill.path)  # Its description is in every request.
            self.skills.setdefault(skill.name, skill)
        self.skill_by_file = {tree.file(skill.path): skill for skill in self.skills.values()}
        searched = {*folders, *(skill.folder for skill in self.skills.values())}
        self.readable = {path for folder in searched for path in tree.walk(folder) if tree.file(path)}
        self.references = sorted(path for path in self.readable if posixpath.basename(path) != SKILL_FILE)
        self.catalogue = _catalogue(self.skills)


class Reading:
    def __init__(self, library: Library, case_files: Mapping[str, str]) -> None:
        self._library = library
        self._case_files = {posixpath.normpath(path): text for path, text in case_files.items()}
        self.skills: dict[str, Skill] = {}
        self.files = list(library.instruction_files)

    def tools(self) -> Iterator[WorkingTool]:
        if self._library.skills:
            about = "Loads the full instructions of one of the available skills."
            yield WorkingTool(Tool("load_skill", about, _one_text("name")), self._load_skill)
        if self._library.references or self._case_files:
            about = "Reads a text file." + _listing(" Files for this task:", list(self._case_files))
            yield WorkingTool(Tool("read_file", about, _one_text("path")), self._read_file)

    def _load_skill(self, args: Json) -> str:
        skill = self._library.skills.get(_text_at(args, "name"))
        if skill is None:
            raise ToolFailed(f"There is no such skill. The skills are: {', '.join(self._library.skills)}.")
        prefix = posixpath.join(skill.folder, "")
        own_files = [path for path in self._library.references if path.startswith(prefix)]
        return self._open(skill.path) + _listing("\n\nFiles of this skill:", own_files)

    def _read_file(self, args: Json) -> str:
        asked = _text_at(args, "path")
        # A skill names its files from its own folder.
        for folder in ("", *(skill.folder for skill in reversed(self.skills.values()))):
            path = posixpath.normpath(posixpath.join(folder, asked))
            if path in self._case_files:
                return self._case_files[path]
            if path in self._library.readable:
                return self._open(path)
        raise ToolFailed(f"There is no file {asked} among the files of the skills and the task.")

    def _open(self, path: str) -> str:
        try:
            text = _for_the_model(self._library.tree, path)
        except TrialError:
            if path.lower().endswith(TEXT_SUFFIXES) or stored_differently(self._library.tree, path):
                raise
            # To ask for a picture or an archive is the model's mistake.
            raise ToolFailed(f"{path} is not text.") from None
        if len(text) > limits.ANSWER_BYTES:
            raise ToolFailed(f"{path} is too long.")
        self.files += names_of(self._library.tree, path)
        if skill := self._library.skill_by_file.get(self._library.tree.file(path)):
            self.skills[skill.name] = skill
        return text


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
        return as_text(values.get(found[1].strip(), found[0]))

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


def _for_the_model(tree: Tree, path: str) -> str:
    try:
        return written_text(tree, path) or ""
    except FatalError as problem:
        raise TrialError(str(problem)) from None


def _catalogue(skills: Mapping[str, Skill]) -> str:
    opening = "These skills are available. When one fits the task, load it with the skill tool and follow it."
    rows = [f"- {skill.name}: {' '.join(skill.description.split())}" for skill in skills.values()]
    return "\n".join([opening, *rows]) if rows else ""


def _listing(title: str, paths: Sequence[str]) -> str:
    more = [f"and {len(paths) - LISTED_FILES} more"] if len(paths) > LISTED_FILES else []
    return "\n- ".join([title, *paths[:LISTED_FILES], *more]) if paths else ""


def _one_text(key: str) -> Json:
    return {"type": "object", "properties": {key: {"type": "string"}}, "required": [key]}


def _text_at(args: Json, key: str) -> str:
    value = args.get(key)
    if not isinstance(value, str):
        raise ToolFailed(f"`{key}` must be a string.")
    return value
