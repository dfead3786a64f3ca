"""What an agent was asked and what it did, in one shape for every agent type."""

from dataclasses import dataclass, field
from typing import Any, Literal

from agent_eval.core.schema import Strict


class Message(Strict):
    role: Literal["system", "user", "assistant"]
    content: str


@dataclass(frozen=True, slots=True)
class ToolCall:
    name: str
    args: dict[str, Any] = field(default_factory=dict)
    outcome: Literal["run", "denied", "unknown"] = "run"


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
    def tokens(self) -> int | None:
        if self.input_tokens is None and self.output_tokens is None:
            return None
        return (self.input_tokens or 0) + (self.output_tokens or 0)


@dataclass(frozen=True, slots=True)
class Reads:
    """The repository files that a `command` agent was seen to read, whatever it reports."""

    trial: tuple[str, ...] = ()
    setup: tuple[str, ...] = ()
    used_setup: bool = False
    """Whether the trial read anything that `setup` wrote into the workspace."""
    visible: bool = True
    """False where the file system does not record reads."""


@dataclass(frozen=True, slots=True)
class BrokenPlugin:
    folder: str
    reason: str
    files: tuple[str, ...]
    """Those that did not load because of it."""


@dataclass(frozen=True, slots=True)
class Transcript:
    """None means that the agent cannot report it, and an empty tuple that there was none."""

    answer: str
    latency_ms: float
    """The agent's own time, without waits between retries."""
    usage: Usage = field(default_factory=Usage)
    tool_calls: tuple[ToolCall, ...] | None = None
    skills: tuple[str, ...] | None = None
    files_read: tuple[str, ...] | None = None
    """Repository paths that reached the agent, instruction files included."""
    gave_up: str | None = None
    """Why there is no finished answer, such as a refusal or no turns left. The trial fails."""
    reads: Reads | None = None
    names_only: tuple[str, ...] = ()
    """The files of skills, commands and subagents whose description the model was not shown in full."""
    broken_plugins: tuple[BrokenPlugin, ...] = ()
