"""One call of a model and its answer, as they pass between a caller and `Provider`."""

import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

from agent_eval.core.errors import TrialError
from agent_eval.core.transcript import ModelCall, Seen, Usage
from agent_eval.models import gemini
from agent_eval.models.conversation import Json, Reply, Request
from agent_eval.models.faults import ErrorResponse, fault_in, json_or_text
from agent_eval.models.reading import read_request
from agent_eval.models.routes import Route
from agent_eval.models.streams import StreamedReply, data_in, split_events


class Caller(Protocol):
    """Another process that waits for the answer."""

    def is_waiting(self) -> bool:
        """Once it is not, the call is no longer sent."""

    def is_over(self) -> bool:
        """Whether to cut off a call that is under way."""

    def on_attempt(self, sent_at: float) -> None:
        """On the clock of `time.monotonic`. Infinite while the call waits for its turn."""


class Listener(Protocol):
    """Gets a stream as it arrives. After that, the call cannot be tried again."""

    def on_stream(self, headers: Mapping[str, str]) -> None: ...

    def on_event(self, event: bytes, data: Any) -> None: ...


@dataclass(frozen=True)
class Call:
    route: Route
    path: str
    """After the API's root."""
    content: bytes
    timeout_s: float
    """For the attempt that is answered, without the waits before it."""
    method: str = "POST"
    query: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    not_retried: Collection[int] = ()
    """Statuses that the caller takes as a refusal of this request, although they usually pass."""
    needs_output: bool = False
    """Whether a reply with nothing from the model is tried again."""
    caller: Caller | None = None
    listener: Listener | None = None
    used_s: float = 0
    """What a stand-in's earlier calls for this request took. It is the agent's time, and no wait."""
    at_once: int = 1
    """How many calls the caller has under way, with this one."""

    @cached_property
    def body(self) -> Json:
        body = json_or_text(self.content.decode("utf-8-sig", errors="replace"))
        return body if isinstance(body, dict) else {}

    @cached_property
    def request(self) -> Request:
        return read_request(
            self.body if self.route.api else {"model": self.body.get("model")}, self.route.model
        )

    def with_body(self, body: Json) -> "Call":
        return replace(self, content=json.dumps(body).encode())


@dataclass
class Answer:
    """What a server sent, or what stands in for it."""

    route: Route
    status: int
    headers: Mapping[str, str]
    content: bytes
    """As on the wire, also for a stream."""
    usage: Usage = field(default_factory=Usage)
    latency_ms: float = 0
    stream: StreamedReply[Any] | None = None
    """Set if `content` was read as it arrived."""
    is_scripted: bool = False
    """No model wrote it, so it is no model call in the transcript."""
    hidden: tuple[Seen, ...] = ()
    """The model calls and tool calls that a stand-in made for this answer, which the agent does not see."""
    is_replayed: bool = False

    @cached_property
    def text(self) -> str:
        return self.content.decode("utf-8-sig", errors="replace")

    @cached_property
    def body(self) -> Any:
        """The reply's JSON as it would be without streaming, or else its text."""
        if self.stream:
            return self.stream.body()
        if is_stream(self.status, self.headers):
            return self.route.stream.body_of(map(data_in, split_events([self.content])))
        body = json_or_text(self.text)
        # Without `alt=sse`, Gemini streams a JSON array.
        is_array = self.route.api is gemini and isinstance(body, list)
        return gemini.Stream.body_of(body) if is_array else body

    @property
    def fields(self) -> Json:
        return self.body if isinstance(self.body, dict) else {}

    @cached_property
    def fault(self) -> ErrorResponse | None:
        return fault_in(200 if self.status < 300 else self.status, self.headers, self.body)

    @cached_property
    def reply(self) -> Reply:
        """Raises Malformed or NoOutput."""
        assert self.route.api
        return self.route.api.reply(self.body)

    def model_names(self, request: Request) -> list[str]:
        """The reply names the model that an alias, a deployment or a router led to."""
        names = (self.fields.get("model"), self.fields.get("modelVersion"), request.model)
        return [name for name in names if isinstance(name, str) and name]

    def event(self, call: Call) -> ModelCall:
        request = call.request
        name = next(iter(self.model_names(request)), "")
        if not self.route.api:
            return ModelCall(name, self.usage, self.latency_ms)
        tools = tuple(tool.name for tool in request.tools)
        return ModelCall(name, self.usage, self.latency_ms, request.sizes, tools=tools, sent=call.content)


Send = Callable[[Call], Answer]
StandIn = Callable[[Call, Send], Answer]
"""Answers in the model's place. Its second argument asks the real model, as often as needed or never.

A stream reaches the agent as it arrives. To see it first, send the call on without its `listener`."""


def chained(first: StandIn | None = None, *others: StandIn | None) -> StandIn | None:
    """What each sends on goes to the next."""
    rest = chained(*others) if others else None
    if first is None or rest is None:
        return first or rest
    return lambda call, send: first(call, lambda sent: rest(sent, send))


class Rejected(TrialError):
    """The server did not accept this one request. The caller may go on with another."""

    def __init__(self, cause: str, fault: ErrorResponse, answer: Answer) -> None:
        super().__init__(cause)
        self.fault, self.answer = fault, answer


class Abandoned(TrialError):
    """The caller stopped waiting before the call was sent."""


def is_stream(status: int, headers: Mapping[str, str]) -> bool:
    return status == 200 and "event-stream" in headers.get("content-type", "")
