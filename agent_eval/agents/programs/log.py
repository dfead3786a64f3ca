"""What a vendor's program says that it did in one trial, in terms that all of them share."""

import json
import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from agent_eval.core import limits
from agent_eval.core.errors import TrialError
from agent_eval.core.nested import map_texts
from agent_eval.core.transcript import BrokenPlugin, FailedHook, MessageEvent, SeenCall
from agent_eval.models.conversation import Json, Tokens
from agent_eval.models.faults import ErrorResponse
from agent_eval.workspaces.workspace import PLUGINS_FOLDER

NO_REPLY = 503
"""The status that is used for a lost connection."""
REJECTED = 400
"""The status that is used where the gateway has already dealt with each fault that may pass."""
REFUSED = "The model refused to answer."
CUT_OFF = "The model's answer was cut off at its token limit."
OUT_OF_TURNS = "The agent ran out of turns before it answered."
_TEXT_BLOCKS = ("text", "input_text", "output_text")
_MEDIA_BLOCKS = ("image", "input_image", "audio", "document")


class LoggedRequest(NamedTuple):
    """Marks the place of a model call among the events. Its tokens tell which of the gateway's it is."""

    model: str
    tokens: Tokens
    parent: str | None


@dataclass
class Bill:
    requests: list[tuple[str, Tokens]] = field(default_factory=list)
    """Each request that the program logged, with its model. A price may depend on a request's size."""
    totals: dict[str, Tokens] = field(default_factory=dict)
    """By model, with the requests that it did not log."""
    stated_usd: float | None = None


@dataclass
class ProgramLog:
    answer: str | None = None
    """None if the program never came to an end of its own."""
    events: list[LoggedRequest | MessageEvent | SeenCall] = field(default_factory=list)
    """What the agent and its subagents did, in order, without the input."""
    hides_calls: bool = False
    """Some tool calls may be missing. What the program loaded is then unknown too."""
    hides_denials: bool = False
    """The tool calls are only those that ran."""
    has_log: bool = True
    """Without it there is only the stream of events, which does not say what files were loaded."""
    bill: Bill = field(default_factory=Bill)
    skill_files: list[str] = field(default_factory=list)
    skills: list[str] = field(default_factory=list)
    """Names, where no file is known."""
    files: list[str] = field(default_factory=list)
    """Files that were put before the model."""
    context: list[str] = field(default_factory=list)
    """Texts in which a file may have been put before the model, such as what hooks added."""
    applied: list[str] = field(default_factory=list)
    """Files that the program acted on, so that their imports and scripts count too."""
    dropped: list[str] = field(default_factory=list)
    """The program's words about each setting that it ignored."""
    names_only: list[str] = field(default_factory=list)
    """Files whose description the model was not shown in full."""
    broken_plugins: list[BrokenPlugin] = field(default_factory=list)
    failed_hooks: list[FailedHook] = field(default_factory=list)
    aborted_load: str | None = None
    gave_up: str | None = None
    ended_at_question: bool = False
    """It was stopped because the user had no answer."""
    fault: ErrorResponse | None = None
    """Also a subagent's, after which the programs continue without an error."""
    elapsed_ms: float = 0

    @property
    def calls(self) -> list[SeenCall]:
        return [event for event in self.events if isinstance(event, SeenCall)]

    def add_request(self, model: str, tokens: Tokens, parent: str | None) -> None:
        self.events.append(LoggedRequest(model, tokens, parent))
        self.bill.requests.append((model, tokens))

    def add_text(self, text: str, parent: str | None) -> None:
        if text:
            self.events.append(MessageEvent("assistant", text, parent=parent))

    def make_relative_to(self, folder: str) -> None:
        for paths in (self.files, self.applied, self.skill_files, self.dropped):
            paths[:] = relative(paths, folder)
        for call in self.calls:
            call.args, call.result = relative(call.args, folder), relative(call.result, folder)
        self.failed_hooks = [
            replace(hook, command=relative(hook.command, folder), output=relative(hook.output, folder))
            for hook in self.failed_hooks
        ]


def skill_asked_for(call: SeenCall) -> str:
    """The skill that a program's own skill tool loaded. Empty for any other call."""
    if call.name not in ("Skill", "skill", "activate_skill") or not call.succeeded:
        return ""
    return str(call.args.get("skill") or call.args.get("name") or "").removeprefix("/")


def seconds(timestamp: str | None) -> float | None:
    return datetime.fromisoformat(timestamp).timestamp() if timestamp else None


def api_fault(status: int, message: str, *codes: str) -> ErrorResponse:
    return ErrorResponse(status, message, frozenset(codes), "", {})


def json_lines(text: str) -> list[Json]:
    """The objects among the lines. Hooks and warnings print other lines, and a timeout leaves half of one."""
    objects = []
    for line in text.split("\n"):
        try:
            value = json.loads(line) if line.startswith("{") else None
        except (ValueError, RecursionError):
            continue
        if value:
            objects.append(value)
    return objects


def logged(paths: Iterable[Path]) -> list[Json]:
    records = []
    for path in sorted(paths):
        require_log_within_limit(path.stat().st_size)
        records += json_lines(path.read_text(encoding="utf-8", errors="replace"))
    return records


def require_log_within_limit(log_bytes: int) -> None:
    if log_bytes > limits.LOG_BYTES:
        raise TrialError(f"The agent's log is over the limit of {limits.LOG_BYTES // limits.MIB} MiB.")


def text_of(value: Any) -> str:
    """The text in content of any shape. A picture is only named."""
    return "\n".join(_texts(value))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict) and value.get("type") in _TEXT_BLOCKS and "text" in value:
        yield from _texts(value["text"])
    elif isinstance(value, dict) and value.get("type") in _MEDIA_BLOCKS:
        yield f"[{value['type']}]"
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def relative(value: Any, folder: str) -> Any:
    """Each trial has a folder of another name, which no pattern could know."""
    plugins = f"{posixpath.dirname(folder)}/{PLUGINS_FOLDER}"

    def shortened(text: str) -> str:
        return text.replace(plugins, PLUGINS_FOLDER).replace(f"{folder}/", "").replace(folder, ".")

    return map_texts(shortened, value)
