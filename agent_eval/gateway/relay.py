"""Sends an agent's request to the model server with the real key, at the shared pace, and records it."""

import json
import math
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from agent_eval.core import limits
from agent_eval.core.errors import FatalError, TransientError, TrialError
from agent_eval.core.transcript import Event, MessageEvent, ModelCall, RequestSizes, ToolCall
from agent_eval.gateway.recording import Exchange, Recording
from agent_eval.gateway.replies import READERS, ReplyReader
from agent_eval.gateway.requests import read_request
from agent_eval.gateway.streams import StreamedReply, data_in, split_events
from agent_eval.models import prices
from agent_eval.models.conversation import Json, Malformed
from agent_eval.models.endpoint import Incoming, shared_endpoint
from agent_eval.models.faults import ErrorResponse, fault_in, json_or_text, quoted
from agent_eval.models.model import APIS
from agent_eval.models.settings import Price, ServerSettings
from agent_eval.runtime.retries import TryAgain, with_retries
from agent_eval.runtime.session import Session

# The real key can do more than this, such as start batch jobs, whose cost no reply would show.
_FREE_CALLS = re.compile(
    r"POST (moderations|messages/count_tokens|responses/input_tokens|vector_stores/\w+/search)"
    r"|GET (models(/\w[\w.:-]*)*|responses/\w+/input_items)"
    r"|(GET|POST) conversations(/\w+){0,3}",
    re.ASCII,
)
# A proxy may take its target from a header, so no other header of the agent's is sent beside the real key.
_REQUEST_HEADERS = re.compile(r"accept|user-agent|anthropic-(version|beta)|openai-beta|x-stainless-[\w-]+")
_REPLY_HEADERS = re.compile(r"content-type|(x-)?request-id|(x|anthropic)-ratelimit-[\w-]+")


class AgentRequest(NamedTuple):
    method: str
    path: str
    query: str
    headers: Mapping[str, str]
    content: bytes
    hung_up: threading.Event
    """Set once the agent has closed the connection."""


class Head(NamedTuple):
    status: int
    headers: Mapping[str, str]
    content: bytes | None
    """None if a stream follows."""


Part = Head | bytes
"""A second head means that the stream broke off."""


def error_reply(status: int, message: str) -> Head:
    """In a shape that both providers' SDKs read. They do not try again, as the gateway already has."""
    body = {"type": "error", "error": {"type": "gateway_error", "message": message}}
    headers = {"content-type": "application/json", "x-should-retry": "false"}
    return Head(status, headers, json.dumps(body).encode())


@dataclass
class _Call:
    request: AgentRequest
    route: str
    """The path after `/v1/`."""
    body: Json
    sizes: RequestSizes
    recording: Recording
    exchange: Exchange
    to_agent: Callable[[Part], None]
    sent: bytearray = field(default_factory=bytearray)
    unsent: bytearray = field(default_factory=bytearray)

    def send(self, part: Part) -> None:
        content = part.content or b"" if isinstance(part, Head) else part
        (self.unsent if self.request.hung_up.is_set() else self.sent).extend(content)
        self.to_agent(part)

    def never_arrived(self, event: Event) -> bool:
        """A tool call that the agent did not wait for cannot have run."""
        if not isinstance(event, ToolCall) or event.outcome == "run":
            return False
        return event.id.encode() in self.unsent and event.id.encode() not in self.sent

    @property
    def reader(self) -> ReplyReader | None:
        return READERS.get(self.route) if self.request.method == "POST" else None


class Relay:
    """Many threads call `handle` at once."""

    def __init__(self, settings: ServerSettings, by_model: Mapping[str, Price], session: Session) -> None:
        self._settings, self._prices, self._session = settings, by_model, session
        api = APIS[settings.api]
        self._key, self._own_headers = settings.credentials("the agent's model", session)
        self._default_headers = api.headers(self._key)
        base = urlsplit(settings.base_url or api.BASE_URL)
        root = re.sub(r"/(chat/completions|responses|messages)$", "", api.path(base.path))
        self._base = base._replace(path=root, fragment="")
        self._endpoint = shared_endpoint(self._base.geturl(), {}, session)
        self._rate_limiter = session.rate_limiter(self._base.geturl())
        self._has_answered, self._asks_for_usage = False, True
        # Loaded now, the price list is in no trial's latency.
        prices.list_tariff("", self._base.geturl())

    def handle(self, recording: Recording, request: AgentRequest, send: Callable[[Part], None]) -> None:
        body = json_or_text(request.content.decode(errors="replace"))
        body = body if isinstance(body, dict) else {}
        route, (sizes, results) = re.sub(r"^(/+v1)*/+|/+$", "", request.path), read_request(body)
        with recording.exchange(hash((route, request.content)), results) as exchange:
            call = _Call(request, route, body, sizes, recording, exchange, send)
            try:
                exchange.rejected = _why_not_relayed(call)
                if exchange.rejected:
                    send(error_reply(400, exchange.rejected))
                else:
                    with_retries(lambda: self._attempt(call), self._session.stopping)
                    exchange.events = [event for event in exchange.events if not call.never_arrived(event)]
            except TrialError as error:
                exchange.failed = str(error)
                send(error_reply(502, self._session.secrets.mask(str(error))))
            except Exception as error:
                recording.fatal = FatalError.of(error)
                send(error_reply(403, self._session.secrets.mask(recording.fatal.cause)))

    def _attempt(self, call: _Call) -> None:
        recording, exchange = call.recording, call.exchange
        adds_usage = self._asks_for_usage and _streams_without_usage(call)
        content = _with_usage(call.body) if adds_usage else call.request.content
        query = "&".join(filter(None, (self._base.query, call.request.query)))
        url = self._base._replace(path=f"{self._base.path}/{call.route}", query=query).geturl()
        passed = _matching(_REQUEST_HEADERS, call.request.headers)
        headers = self._default_headers | passed | self._own_headers
        exchange.sent_at = math.inf
        with self._rate_limiter.call(exchange.request, recording.timeout_s) as paced:
            self._session.spend.require_left()
            exchange.sent_at = paced.sent_at

            def deadline() -> float:
                return -math.inf if recording.closed else paced.deadline

            with self._endpoint.request(call.request.method, url, headers, content, deadline) as incoming:
                if incoming.status == 200 and "event-stream" in incoming.headers.get("content-type", ""):
                    self._relay_stream(call, incoming, hides_usage=adds_usage)
                else:
                    self._relay_whole(call, incoming, adds_usage)
        exchange.sent_at += paced.queued_s

    def _relay_whole(self, call: _Call, incoming: Incoming, adds_usage: bool) -> None:
        content = b"".join(incoming.chunks)
        text = content.decode("utf-8-sig", errors="replace")
        body = json_or_text(text)
        if fault := fault_in(200 if incoming.status < 300 else incoming.status, incoming.headers, body):
            if adds_usage and fault.status in (400, 422) and "stream_options" in text:
                self._asks_for_usage = False
                raise TryAgain(self._cause(fault))
            self._note_fault(call, fault)
            # A server may quote the key that it was sent.
            content = self._session.secrets.mask(text).encode()
        else:
            self._record(call, body)
        call.send(Head(incoming.status, _matching(_REPLY_HEADERS, incoming.headers), content))

    def _relay_stream(self, call: _Call, incoming: Incoming, *, hides_usage: bool) -> None:
        call.send(Head(200, _matching(_REPLY_HEADERS, incoming.headers), None))
        reply = StreamedReply()
        try:
            for event in self._recorded_events(call, incoming, reply, hides_usage):
                call.send(event)
        except TransientError as error:
            # The agent has part of the reply, so only the agent can ask again.
            if not call.exchange.events:
                raise TrialError(str(error)) from None

    def _recorded_events(
        self, call: _Call, incoming: Incoming, reply: StreamedReply, hides_usage: bool
    ) -> Iterator[bytes]:
        """The call is charged before its last event is given, so the spend cap holds for the next one."""
        for event in split_events(incoming.chunks):
            if reply.ended:
                continue
            reply.add(data := data_in(event))
            if reply.ended and (fault := fault_in(200, {}, reply.body())):
                self._note_fault(call, fault)
                event = self._session.secrets.mask(event.decode(errors="replace")).encode()
            elif reply.ended:
                self._record(call, reply.body())
            if not (hides_usage and _is_only_usage(data)):
                yield event
        if not reply.is_whole:
            raise TrialError(f"The stream from {self._endpoint.host} ended before the reply did.")
        if not reply.ended:
            self._record(call, reply.body())

    def _note_fault(self, call: _Call, fault: ErrorResponse) -> None:
        """Returns if the fault is about this one request, and so is the agent's to handle."""
        cause = self._cause(fault)
        if fault.is_refusal:
            self._record(call, {}, refused=True)
            return
        if fault.is_out_of_credit:
            raise FatalError(cause, fix="Add credit to the account, or raise its limit.")
        # A key may be allowed to call models and nothing else.
        if fault.is_wrong_key and call.reader and not (fault.status == 403 and self._has_answered):
            raise FatalError(cause, fix=self._settings.key_fix(was_sent=self._key is not None))
        if fault.is_passing:
            raise TransientError(cause, status=fault.status, retry_after_s=fault.retry_after_s)
        call.exchange.rejected = cause

    def _cause(self, fault: ErrorResponse) -> str:
        return (
            f"{self._endpoint.host} answered {fault.status}: {quoted(fault.message, self._session.secrets)}"
        )

    def _record(self, call: _Call, body: Any, *, refused: bool = False) -> None:
        if (reader := call.reader) is None:
            return
        reply = body if isinstance(body, dict) else {}
        # The reply names the model that an alias, a deployment or a router led to.
        names = [name for each in (reply, call.body) if isinstance(name := each.get("model"), str) and name]
        usage = prices.NOTHING if refused else prices.priced(reader.tokens(reply), self._tariff(names))
        latency_ms = (time.monotonic() - call.exchange.sent_at) * 1000
        sizes = call.sizes if reader.output else None
        events: list[Event] = [ModelCall(next(iter(names), ""), usage, latency_ms, sizes, "gateway")]
        call.exchange.events = events
        self._session.spend.charge(usage)
        try:
            for output in filter(None, reader.output(reply)) if reader.output and not refused else ():
                events.append(
                    MessageEvent("assistant", output, "model") if isinstance(output, str) else output
                )
        except Malformed as why:
            shown = quoted(body if isinstance(body, str) else json.dumps(body), self._session.secrets)
            raise TrialError(
                f"The reply from {self._endpoint.host} cannot be read, as {why}: {shown}"
            ) from None
        self._has_answered = True

    def _tariff(self, names: list[str]) -> prices.Tariff | None:
        """`price` comes last: one price for all models would hide a change to one that costs more."""
        if price := next(filter(None, map(self._prices.get, names)), None):
            return prices.own_tariff(price)
        listed = filter(None, (prices.list_tariff(name, self._base.geturl()) for name in names))
        return next(listed, prices.own_tariff(self._settings.price) if self._settings.price else None)


def _why_not_relayed(call: _Call) -> str | None:
    request = call.request
    if not call.reader and not _FREE_CALLS.fullmatch(f"{request.method} {call.route}"):
        return f"The gateway does not relay {request.method} {request.path[:200]}."
    if len(request.content) > limits.STREAM_BYTES:
        return f"The request to the model is over the limit of {limits.STREAM_BYTES // limits.MIB} MiB."
    if call.body.get("background"):
        return "The gateway does not relay a response with `background`, as it would not see the reply."
    return None


def _streams_without_usage(call: _Call) -> bool:
    """Chat Completions gives a stream's token counts only if it is asked to."""
    match call.body:
        case {"stream_options": {"include_usage": True}}:
            return False
    return call.route == "chat/completions" and call.body.get("stream") is True


def _with_usage(body: Json) -> bytes:
    options = body["stream_options"] if isinstance(body.get("stream_options"), dict) else {}
    return json.dumps(body | {"stream_options": options | {"include_usage": True}}).encode()


def _is_only_usage(data: Any) -> bool:
    """An agent that did not ask for this chunk may read `choices[0]` of each."""
    return isinstance(data, dict) and bool(data.get("usage")) and not data.get("choices")


def _matching(names: re.Pattern[str], headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if names.fullmatch(name) and value.isascii()}
