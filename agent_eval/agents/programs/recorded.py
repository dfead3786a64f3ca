"""A program that works with several model APIs, and whose transcript is what the gateway saw."""

import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, ClassVar, Literal, TypeVar

from agent_eval.agents.programs.files import defining
from agent_eval.agents.programs.log import (
    REJECTED,
    LoggedRequest,
    ProgramLog,
    api_fault,
    json_lines,
    skill_asked_for,
)
from agent_eval.agents.programs.program import ProgramAgent
from agent_eval.agents.programs.prompt import Prompt
from agent_eval.agents.programs.settings import ProgramSettings
from agent_eval.core.transcript import MessageEvent, ModelCall, SeenCall
from agent_eval.models import defaults
from agent_eval.models.conversation import Json, Request, Text, Tokens, ToolRequest, ToolResult
from agent_eval.models.settings import Api
from agent_eval.repo.skills import find_skills
from agent_eval.repo.tree import Tree
from agent_eval.runtime.processes import ProcessResult
from agent_eval.workspaces.workspace import Workspace

if TYPE_CHECKING:
    from agent_eval.gateway.recording import Exchange, Recording

_DELEGATING = "task"
_LOADED = re.compile(r'<skill_content |Skill ".*" (loaded successfully|is already)')

Times = dict[str, tuple[float | None, float | None]]
"""The start and the end of tool calls, by their ids."""


class RecordedSettings(ProgramSettings):
    can_judge = False

    api: Literal["anthropic", "openai", "openai-responses"] | None = None
    """The model's protocol. Defaults to `anthropic` for a model called `claude…`, else `openai-responses`."""

    @property
    def model_api(self) -> Api:
        return self.api or (
            "anthropic" if (self.model or "claude").startswith("claude") else "openai-responses"
        )

    @property
    def own_model(self) -> str:
        """With a key of one's own, these programs have no default."""
        return self.model or (defaults.ANTHROPIC if self.model_api == "anthropic" else defaults.OPENAI)

    def shows_description(self, path: str, tree: Tree) -> bool:
        return path.endswith("/SKILL.md") and self.reads(path, tree)


Settings = TypeVar("Settings", bound=RecordedSettings)


class RecordedAgent(ProgramAgent[Settings]):
    subagent_folders: ClassVar[tuple[str, ...]]
    denials: ClassVar[re.Pattern[str]]
    """How a result starts that the program wrote for a call that it did not allow."""
    invalid: ClassVar[re.Pattern[str]]
    """The same for a call that it could not make."""

    @abstractmethod
    def times(self, events: Sequence[Json]) -> Times:
        """From the program's stream of events."""

    def read_log(self, workspace: Workspace, prompt: Prompt, done: ProcessResult) -> ProgramLog:
        log = ProgramLog()
        for path in self.settings.loaded_at_start(self.tree):
            is_final = path.endswith(".md") and not self.settings.program.follows_imports
            (log.files if is_final else log.applied).append(path)
        return log

    def add_recorded(self, log: ProgramLog, recording: "Recording", done: ProcessResult) -> None:
        times, texts = self.times(json_lines(done.stdout)), dict[str, None]()
        last: dict[str | None, Exchange] = {}
        for exchange, events in recording.by_exchange():
            if not (request := exchange.read) or not request.messages:
                continue
            last[parent := _parent(request, log.calls)] = exchange
            texts |= dict.fromkeys(_texts(request))
            for event in events:
                if isinstance(event, ModelCall):
                    tokens = Tokens(event.usage.input_tokens or 0, event.usage.output_tokens or 0)
                    log.events.append(LoggedRequest(event.model, tokens, parent))
                elif isinstance(event, MessageEvent):
                    log.add_text(event.text, parent)
                elif isinstance(event, SeenCall):
                    event.parent = parent
                    event.started_at, event.ended_at = times.get(event.id, (None, None))
                    self._set_outcome(event)
                    log.events.append(event)
        if main := last.get(None):
            log.answer = "".join(item.text for item in main.output if isinstance(item, Text))
            log.gave_up = main.gave_up(self.settings.model_api)
            is_empty = main.reply and not any(isinstance(each, Text | ToolRequest) for each in main.output)
            # Copilot CLI calls this an error, but the model did it.
            if done.code and is_empty:
                log.gave_up = log.gave_up or "The model's reply was empty."
        # The agent goes on after a subagent's error, and does without a title.
        for parent, exchange in last.items():
            if exchange.rejected and parent != "":
                log.fault = api_fault(REJECTED, exchange.rejected)
        log.context += texts
        self._note_loading(log)

    def _set_outcome(self, call: SeenCall) -> None:
        """Only Anthropic's API marks a result as an error, and none as a denial."""
        # A command that ran and failed is no error to these programs. One that a plugin stopped is.
        is_stopped = call.name == "bash" and call.is_error
        is_unloaded = call.name == "skill" and call.result is not None and not _LOADED.match(call.result)
        if self.denials.match(call.result or ""):
            call.outcome, call.is_error = "denied", True
        elif is_stopped or is_unloaded or self.invalid.match(call.result or ""):
            call.outcome, call.is_error = "unknown", True

    def _note_loading(self, log: ProgramLog) -> None:
        program = self.settings.program
        log.skills += filter(None, map(skill_asked_for, log.calls))
        skills = find_skills(self.tree, program.skill_folders)
        for name in log.skills:
            log.skill_files += [skill.path for skill in skills if skill.name == name][:1]
        tasks = (call.args for call in log.calls if call.name == _DELEGATING and call.succeeded)
        names = [args.get("agent_type") or args.get("subagent_type") for args in tasks]
        for folder in self.subagent_folders:
            log.files += defining(self.tree, folder, names)


def _parent(request: Request, calls: Sequence[SeenCall]) -> str | None:
    """The call that started the subagent whose request this is. Empty for one such as for a summary."""
    if not request.tools:
        return ""
    own = {item.id for item in request.messages if isinstance(item, ToolRequest)}
    first = next(
        (each.text for each in request.messages if isinstance(each, Text) and each.role == "user"), ""
    )
    for call in reversed(calls):
        task = str(call.args.get("prompt", "")).strip() if call.name == _DELEGATING else ""
        if task and call.id not in own and first.strip().endswith(task):
            return call.id
    return None


def _texts(request: Request) -> Iterator[str]:
    yield request.instructions
    for item in request.messages:
        if isinstance(item, ToolResult) or (isinstance(item, Text) and item.role != "assistant"):
            yield item.text
