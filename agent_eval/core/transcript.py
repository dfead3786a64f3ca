"""What an agent was asked and what it did, as ordered events, in one shape for every agent type.

Only the parts that stay in memory have slots, which make a class slower to store and to load.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

from pydantic import Field

from agent_eval.core.schema import Strict

Role = Literal["system", "user", "assistant"]
CallOutcome = Literal["run", "denied", "unknown"]
FakeMatch = Literal["answered", "unmatched"]
PlacedBy = Literal["time", "report"] | None
Unobserved = Literal["model_calls", "tool_calls", "skills"]
SentKind = Literal["model", "tool", "instructions", "setting", "message", "result"]
_UnsavedBytes = Annotated[bytes | None, Field(exclude=True)]


class Message(Strict):
    role: Role
    content: str


@dataclass(frozen=True, slots=True)
class Usage:
    """None is unknown, never zero."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    """At list price, without cache discounts, which depend on the order of the trials."""
    billed_usd: float | None = None
    """What was really paid, where that is known to differ."""

    @property
    def paid_usd(self) -> float | None:
        return self.cost_usd if self.billed_usd is None else self.billed_usd

    @property
    def tokens(self) -> int | None:
        if self.input_tokens is None and self.output_tokens is None:
            return None
        return (self.input_tokens or 0) + (self.output_tokens or 0)

    @staticmethod
    def total(usages: Iterable["Usage"]) -> "Usage":
        """One unknown part makes the sum unknown."""
        rows = ((each.input_tokens, each.output_tokens, each.cost_usd, each.billed_usd) for each in usages)
        return Usage(*(None if None in column else sum(column) for column in zip(*rows, strict=True)))


@dataclass(frozen=True, kw_only=True)
class _Event:
    turn: int = 1
    """Counts the times that the agent was asked, from 1. All of a case's `input` is the first."""
    parent: str | None = None
    """For what a subagent did, the id of the tool call that started it. Empty if that is not known."""


@dataclass(frozen=True)
class MessageEvent(_Event):
    role: Role
    text: str
    origin: Literal["agent", "case", "scripted_reply", "simulated_user", "model"] = "agent"
    """`model` is text that a model gave the agent's own code, and that the user may never see."""
    kind: Literal["message"] = field(default="message", kw_only=True)


@dataclass(frozen=True)
class RequestSizes:
    """The characters in each part of a request."""

    system: int
    tools: int
    messages: int
    tool_results: int


@dataclass(frozen=True)
class SentPart:
    """A text that the model was sent, without the values that vary from trial to trial."""

    request: int
    """The first that had it, from 1."""
    kind: SentKind
    name: str
    """Of the tool or the setting, the role of a message, or the call that gave a result."""
    text: str


@dataclass(frozen=True)
class ModelCall(_Event):
    """It comes before the text and the tool calls that it produced."""

    model: str
    usage: Usage = field(default_factory=Usage)
    latency_ms: float | None = None
    request: RequestSizes | None = None
    seen_by: Literal["agent", "gateway"] = "agent"
    tools: tuple[str, ...] | None = None
    """The names of the tools that the request offered. None if it was not seen."""
    sent: _UnsavedBytes = field(default=None, compare=False, repr=False, kw_only=True)
    """The request's body, until the trial ends and `Transcript.sent` takes its place."""
    kind: Literal["model_call"] = field(default="model_call", kw_only=True)


@dataclass(frozen=True)
class ToolCall(_Event):
    name: str
    args: dict[str, Any] = field(default_factory=dict)
    outcome: CallOutcome = "run"
    result: str | None = None
    """None if it was not seen."""
    is_error: bool = False
    id: str = ""
    fake: FakeMatch | None = None
    """Whether a fake took the call, and had an answer for it."""
    unreadable: str | None = None
    """The arguments as the model wrote them, if they are no JSON object. `args` then does not show them."""
    placed_by: Annotated[PlacedBy, Field(exclude=True)] = field(default=None, compare=False)
    """Set if it has only a time, or only a place in an own agent's report. In one turn, the order of a call
    of one kind and a call of the other is not known."""
    kind: Literal["tool_call"] = field(default="tool_call", kw_only=True)

    @property
    def succeeded(self) -> bool:
        return self.result is not None and not self.is_error


@dataclass(frozen=True)
class SkillLoad(_Event):
    """It follows the tool call that loaded the skill, or the input where no such call is known."""

    skill: str
    kind: Literal["skill_load"] = field(default="skill_load", kw_only=True)


Event = MessageEvent | ModelCall | ToolCall | SkillLoad
"""Their required fields differ, so that JSON without default values can be read back."""


@dataclass(eq=False)
class SeenCall:
    """What is known of a tool call while its turn lasts. `agents/events.py` then makes the `ToolCall`."""

    name: str
    args: dict[str, Any]
    outcome: CallOutcome = "run"
    result: str | None = None
    is_error: bool = False
    id: str = ""
    fake: FakeMatch | None = None
    unreadable: str | None = None
    parent: str | None = None
    started_at: float | None = None
    ended_at: float | None = None
    """Both in seconds since 1970. They place the calls of fakes among the others."""
    placed_by: PlacedBy = None
    runs_commands: bool = False
    """Whether it may start a program although it is no shell, as any tool of an own agent may."""

    @property
    def succeeded(self) -> bool:
        return self.result is not None and not self.is_error


Seen = MessageEvent | ModelCall | SeenCall | SkillLoad


@dataclass(frozen=True, slots=True)
class Reads:
    """The repository files that a `command` agent was seen to read, whatever it reports."""

    trial: tuple[str, ...] = ()
    setup: tuple[str, ...] = ()
    used_setup: bool = False
    """Whether the trial read anything that `setup` wrote into the workspace, or under its side's name."""
    through_setup: tuple[str, ...] = ()
    """Those that only `setup` read, and that it may have loaded into a store which both sides share."""
    setup_key: str = ""
    """Equal for trials that got the same from `setup`."""
    visible: bool = True
    """False where the file system does not record reads."""


@dataclass(frozen=True)
class BrokenPlugin:
    folder: str
    reason: str
    files: tuple[str, ...]
    """Those that did not load because of it."""


@dataclass(frozen=True)
class FailedHook:
    """It ended in an error, which is not the way to block a call."""

    event: str
    command: str
    code: int
    output: str


@dataclass(frozen=True)
class WrittenFile:
    path: str
    change: Literal["added", "edited", "deleted"]
    text: str | None = None
    """None if the file is deleted, is not text or is too large."""


@dataclass(frozen=True)
class Transcript:
    """Of what an agent did, None means that it was not observed, and an empty tuple that there was none."""

    events: tuple[Event, ...] = ()
    latency_ms: float = 0
    """The agent's own time, without waits between retries."""
    unobserved: tuple[Unobserved, ...] = ()
    """The kinds of event of which some or all may be missing."""
    reported_usage: Usage | None = None
    """The agent's own total, which also counts the model calls that it does not show."""
    gave_up: str | None = None
    """Why there is no finished answer, such as a refusal or no turns left. The trial fails."""
    answer_values: Annotated[str | None, Field(exclude=True)] = None
    """What text checks see, where the answer is a service's whole JSON."""
    missed_step: bool = False
    """Whether `gave_up` is about one of the case's `steps`."""
    files_read: tuple[str, ...] | None = None
    """Repository paths that reached the agent, instruction files included."""
    reads: Reads | None = None
    names_only: tuple[str, ...] = ()
    """The files of skills, commands and subagents whose description the model was not shown in full."""
    broken_plugins: tuple[BrokenPlugin, ...] = ()
    failed_hooks: Annotated[tuple[FailedHook, ...], Field(exclude=True)] = ()
    aborted_load: Annotated[str | None, Field(exclude=True)] = None
    """Why the program did not load the `/name` that the user gave. Both are only for the load test."""
    files_written: tuple[WrittenFile, ...] | None = None
    """What the agent changed in its workspace. It is observed only in a case that has a judge's check."""
    more_files_written: int = 0
    """How many more there were than `files_written` holds."""
    fakes: tuple[str, ...] = ()
    """The names of the case's fakes. Their calls are always observed."""
    sent: tuple[SentPart, ...] = field(default=(), compare=False)
    """All that the requests held. It is set when the trial ends, and is in no report."""

    @staticmethod
    def of(
        answer: str | None,
        latency_ms: float = 0,
        usage: Usage | None = None,
        tool_calls: Sequence[ToolCall] | None = None,
        skills: Sequence[str] | None = None,
        *,
        messages: Sequence[Message] = (),
        **other_fields: Any,
    ) -> "Transcript":
        """For an agent that reports only at its end."""
        loads = (SkillLoad(name) for name in skills or ())
        events: list[Event] = [*input_events(messages), *loads, *(tool_calls or ())]
        if answer is not None:
            events.append(MessageEvent("assistant", answer))
        seen: dict[Unobserved, object] = {"model_calls": None, "tool_calls": tool_calls, "skills": skills}
        unobserved = tuple(kind for kind, value in seen.items() if value is None)
        return Transcript(tuple(events), latency_ms, unobserved, usage, **other_fields)

    def without_requests(self) -> "Transcript":
        events = (replace(each, sent=None) if isinstance(each, ModelCall) else each for each in self.events)
        return replace(self, events=tuple(events))

    @property
    def answer(self) -> str:
        """The agent's last words to the user, as it gave them."""
        for event in reversed(self.events):
            if isinstance(event, MessageEvent) and event.parent is None:
                return event.text if (event.role, event.origin) == ("assistant", "agent") else ""
        return ""

    @property
    def tool_calls(self) -> tuple[ToolCall, ...] | None:
        if "tool_calls" in self.unobserved:
            return None
        return self.seen_calls

    @property
    def seen_calls(self) -> tuple[ToolCall, ...]:
        """The tool calls that are known, also where others may be missing."""
        return tuple(event for event in self.events if isinstance(event, ToolCall))

    @property
    def offered_tools(self) -> tuple[str, ...] | None:
        """Those of any request. None if no request was seen."""
        lists = [each.tools for each in self.events if isinstance(each, ModelCall) and each.tools is not None]
        return tuple(sorted(set[str]().union(*lists))) if lists else None

    @property
    def skills(self) -> tuple[str, ...] | None:
        if "skills" in self.unobserved:
            return None
        return tuple(dict.fromkeys(event.skill for event in self.events if isinstance(event, SkillLoad)))

    @property
    def usage(self) -> Usage:
        calls = (event for event in self.events if isinstance(event, ModelCall))
        return self.reported_usage or Usage.total(call.usage for call in calls)


def input_events(messages: Sequence[Message]) -> tuple[MessageEvent, ...]:
    return tuple(MessageEvent(message.role, message.content, "case") for message in messages)
