"""What is said to a model and what it says back, in one shape for every API."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

from agent_eval.core.transcript import Message, RequestSizes, Usage

Json = dict[str, Any]
Stop = Literal["finished", "truncated", "refused", "invalid"]


class Tool(NamedTuple):
    name: str
    description: str
    parameters: Json


class ToolRequest(NamedTuple):
    id: str
    name: str
    args: Json | None
    """None if the model wrote something other than a JSON object."""


class ToolResult(NamedTuple):
    id: str
    text: str
    is_error: bool = False


class Tokens(NamedTuple):
    input: int
    """Cached ones included."""
    output: int
    cache_read: int = 0
    cache_write: int = 0


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    stop: Stop = "finished"
    tool_calls: tuple[ToolRequest, ...] = ()
    usage: Usage = field(default_factory=Usage)
    latency_ms: float = 0
    """Of the attempt that succeeded."""
    message: Json = field(default_factory=dict, repr=False)
    """The turn as the API wants it back, with the model's thinking intact."""
    reason: str = ""
    """Why it stopped, in the server's words."""

    @property
    def gave_up(self) -> str | None:
        """Why there is nothing to grade. Text that was merely cut short is still an answer."""
        said = f" The server said: {self.reason}" if self.reason else ""
        if self.stop == "refused":
            return f"The model refused, or a content filter stopped it.{said}"
        if self.stop == "invalid":
            return f"The server rejected what the model wrote.{said}"
        if self.stop == "truncated" and (self.tool_calls or not self.text.strip()):
            return "The model reached its token limit before it answered."
        return None


Turn = Message | Reply | list[ToolResult]


def request_sizes(system: str, turns: Sequence[Turn], tools: Sequence[Tool]) -> RequestSizes:
    """The characters of content, without the API's own syntax. Tool calls count as messages."""
    messages = results = 0
    for turn in turns:
        if isinstance(turn, Message):
            messages += len(turn.content)
        elif isinstance(turn, Reply):
            messages += len(turn.text) + sum(len(call.name) + _size(call.args) for call in turn.tool_calls)
        else:
            results += sum(len(result.text) for result in turn)
    offered = sum(len(tool.name) + len(tool.description) + _size(tool.parameters) for tool in tools)
    return RequestSizes(len(system), offered, messages, results)


def _size(data: Json | None) -> int:
    return len(json.dumps(data, ensure_ascii=False))


class Malformed(Exception):
    """A reply that is not what the API describes."""


class NoOutput(Exception):
    """A reply for which the model wrote nothing, which is how some gateways pass on a failure."""


class ModelApi(Protocol):
    """One module for each API."""

    BASE_URL: str

    def path(self, base_path: str) -> str: ...

    def headers(self, key: str | None) -> dict[str, str]: ...

    def request(self, system: str, turns: Sequence[Turn], tools: Sequence[Tool]) -> Json: ...

    def with_schema(self, params: Json, schema: Json) -> Json:
        """The parameters that hold the reply to a JSON schema. A format that `params` names is kept."""

    def reply(self, body: Any) -> Reply: ...

    def tokens(self, body: Json) -> Tokens | None: ...


def with_default(params: Json, group: str, default: Json) -> Json:
    """Adds keys to one group of parameters, unless they are set."""
    given = params.get(group, {})
    return params | {group: default | given} if isinstance(given, dict) else params


def token_count(usage: object, key: str) -> int:
    """A token count that may be absent or null."""
    value = usage.get(key) if isinstance(usage, dict) else None
    return value if isinstance(value, int) and 0 < value < 2**53 else 0
