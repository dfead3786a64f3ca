"""What is said to a model and what it says back, in one shape for every API."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from agent_eval.core.transcript import Message, ModelCall, RequestSizes, Usage

Json = dict[str, Any]
Stop = Literal["finished", "truncated", "refused", "invalid"]


class Tool(NamedTuple):
    name: str
    description: str
    parameters: Json


class Text(NamedTuple):
    role: str
    """`system`, `user` or `assistant`."""
    text: str


class ToolRequest(NamedTuple):
    id: str
    name: str
    args: Json | None
    """None if the model wrote something other than a JSON object."""
    unreadable: str | None = None
    """What it wrote in that case."""
    is_built_in: bool = False
    """Whether the provider defines the tool, as it does its web search."""


class ToolResult(NamedTuple):
    id: str
    text: str
    is_error: bool = False
    name: str = ""
    """Of the tool, where an API matches a result to its call by that."""
    is_denied: bool = False


class Other(NamedTuple):
    """A part of a conversation such as an image or the model's reasoning."""

    kind: str
    data: Any


Item = Text | ToolRequest | ToolResult | Other


class Request(NamedTuple):
    model: str
    instructions: str
    """The system text that comes before the first message."""
    tools: tuple[Tool, ...]
    messages: tuple[Item, ...]
    settings: Json
    """Every other field, under the API's own name."""

    @property
    def results(self) -> list[ToolResult]:
        return [item for item in self.messages if isinstance(item, ToolResult)]

    @property
    def sizes(self) -> RequestSizes:
        """The characters of content, without the API's own syntax. Tool calls count as messages."""
        system, messages, results = len(self.instructions), 0, 0
        for item in self.messages:
            if isinstance(item, Text) and item.role == "system":
                system += len(item.text)
            elif isinstance(item, Text):
                messages += len(item.text)
            elif isinstance(item, ToolRequest):
                messages += len(item.name) + _size(item.args)
            elif isinstance(item, ToolResult):
                results += len(item.text)
        tools = sum(len(tool.name) + len(tool.description) + _size(tool.parameters) for tool in self.tools)
        return RequestSizes(system, tools, messages, results)


def _size(data: Json | None) -> int:
    return len(json.dumps(data, ensure_ascii=False))


class Tokens(NamedTuple):
    """All that a call is billed for."""

    input: int
    """Cached ones included."""
    output: int
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    """The part of `cache_write` that is kept for an hour."""
    web_searches: int = 0
    file_searches: int = 0
    images: int = 0


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    stop: Stop = "finished"
    tool_calls: tuple[ToolRequest, ...] = ()
    messages: list[Json] = field(default_factory=list, repr=False)
    """The turn as the API wants it back, with the model's thinking intact. Empty if `text` is enough."""
    reason: str = ""
    """Why it stopped, in the server's words."""
    call: ModelCall = field(default_factory=lambda: ModelCall(""))
    is_scripted: bool = False

    @property
    def usage(self) -> Usage:
        return self.call.usage

    @property
    def latency_ms(self) -> float:
        """Of the attempt that succeeded."""
        return self.call.latency_ms or 0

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


class Malformed(Exception):
    """A reply that is not what the API describes."""


class NoOutput(Exception):
    """A reply for which the model wrote nothing, which is how some gateways pass on a failure."""


def as_written(message: Message) -> Json:
    return {"role": message.role, "content": message.content}


def messages_for(
    turns: Sequence[Turn],
    returned: Callable[[list[Json], Sequence[ToolResult]], list[Json]],
    written: Callable[[Message], Json] = as_written,
) -> list[Json]:
    """The turns in the form of one API, given its ways to write results and plain messages."""
    messages: list[Json] = []
    reply: list[Json] = []
    for turn in turns:
        if isinstance(turn, Reply):
            reply = turn.messages or [written(Message(role="assistant", content=turn.text))]
            messages += reply
        elif isinstance(turn, list):
            messages += returned(reply, turn)
        else:
            messages.append(written(turn))
    return messages


def with_default(params: Json, group: str, default: Json) -> Json:
    """Adds keys to one group of parameters, unless they are set."""
    given = params.get(group, {})
    return params | {group: default | given} if isinstance(given, dict) else params


def token_count(usage: object, key: str) -> int:
    """A token count that may be absent or null."""
    value = usage.get(key) if isinstance(usage, dict) else None
    return value if isinstance(value, int) and 0 < value < 2**53 else 0


def objects(items: Any) -> list[Json]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def first_object(*values: Any) -> Json:
    """For a field that a server may leave out, or fill with anything."""
    for value in values:
        if isinstance(value, dict):
            return value
    return {}
