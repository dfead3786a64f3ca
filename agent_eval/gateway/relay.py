"""Takes an agent's HTTP request to the provider that it is for, sends the answer back, and records both."""

import gzip
import io
import json
import re
import threading
import time
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlencode

import zstandard

from agent_eval.core import limits
from agent_eval.core.errors import FatalError, TrialError
from agent_eval.gateway.recording import Exchange, Recording
from agent_eval.models.calls import Abandoned, Answer, Call, Rejected, is_stream
from agent_eval.models.conversation import Item, Malformed, ToolRequest, first_object
from agent_eval.models.provider import Provider
from agent_eval.models.reading import read_output
from agent_eval.models.routes import Route, find_route
from agent_eval.models.streams import data_in, split_events
from agent_eval.runtime.session import Session

# A proxy may take its target from a header, so no other header of the agent's is sent beside the real key.
_REQUEST_HEADERS = re.compile(
    r"accept|user-agent|anthropic-(version|beta)|openai-beta|x-goog-api-client|x-stainless-[\w-]+"
)
_REPLY_HEADERS = re.compile(r"content-type|(x-)?request-id|(x|anthropic)-ratelimit-[\w-]+")
# Such a call opens a connection or cleans up. No answer depends on its reply.
_WITHOUT_DATA = ("HEAD", "OPTIONS", "DELETE")
# An agent that hangs up sooner has cancelled the call, and was not kept waiting.
_NOTICEABLE_WAIT_S = 0.2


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
    """In a shape that all providers' SDKs read. They do not try again, as the gateway already has."""
    body = {"type": "error", "error": {"type": "gateway_error", "code": status, "message": message}}
    headers = {"content-type": "application/json", "x-should-retry": "false"}
    return Head(status, headers, json.dumps(body).encode())


class _NotRelayed(Exception):
    pass


@dataclass
class _Agent:
    """The agent's end of one call."""

    hung_up: threading.Event
    recording: Recording
    exchange: Exchange
    to_agent: Callable[[Part], None]
    hides_usage: bool = False
    has_stream: bool = False
    sent: bytearray = field(default_factory=bytearray)
    unsent: bytearray = field(default_factory=bytearray)

    def is_waiting(self) -> bool:
        return not self.hung_up.is_set() and not self.is_over()

    def is_over(self) -> bool:
        return self.recording.closed

    def on_attempt(self, sent_at: float) -> None:
        self.exchange.sent_at = sent_at

    def on_stream(self, headers: Mapping[str, str]) -> None:
        self.has_stream = True
        self.to_agent(Head(200, _matching(_REPLY_HEADERS, headers), None))

    def on_event(self, event: bytes, data: Any) -> None:
        # An agent that did not ask for this chunk may read `choices[0]` of each.
        is_only_usage = isinstance(data, dict) and data.get("usage") and not data.get("choices")
        if not (self.hides_usage and is_only_usage):
            self._send(event, event)

    def give(self, answer: Answer, content: bytes) -> None:
        if self.has_stream:
            return
        if is_stream(answer.status, answer.headers):
            self.on_stream(answer.headers)
            for event in split_events([content]):
                self.on_event(event, data_in(event))
        else:
            self._send(Head(answer.status, _matching(_REPLY_HEADERS, answer.headers), content), content)

    def _send(self, part: Part, content: bytes) -> None:
        (self.unsent if self.hung_up.is_set() else self.sent).extend(content)
        self.to_agent(part)

    def never_got(self, item: Item) -> bool:
        """A tool call that the agent did not wait for cannot have run."""
        if not isinstance(item, ToolRequest) or item.is_built_in:
            return False
        return not self.sent or (item.id.encode() in self.unsent and item.id.encode() not in self.sent)


class Relay:
    """Many threads call `handle` at once."""

    def __init__(self, providers: Sequence[Provider], session: Session) -> None:
        self._providers = {provider.settings.provider: provider for provider in providers}
        self._mask = session.secrets.mask
        self._asks_for_usage = True

    def handle(self, recording: Recording, request: AgentRequest, send: Callable[[Part], None]) -> None:
        with recording.exchange() as exchange:
            agent = _Agent(request.hung_up, recording, exchange, send)
            try:
                self._relay(request, agent)
            except _NotRelayed as why:
                exchange.rejected = None if request.method in _WITHOUT_DATA else str(why)
                send(error_reply(400, str(why)))
            except Abandoned as error:
                if time.monotonic() - exchange.received_at > _NOTICEABLE_WAIT_S:
                    exchange.failed = str(error)
            except TrialError as error:
                exchange.failed = str(error)
                send(error_reply(502, self._mask(str(error))))
            except Exception as error:
                recording.fatal = FatalError.of(error)
                send(error_reply(403, self._mask(recording.fatal.cause)))

    def _relay(self, request: AgentRequest, agent: _Agent) -> None:
        path, route = _route(request)
        provider, content = self._provider(route, request, agent.exchange), _content(request)
        # Gemini's clients may put the trial's key here.
        query = [pair for pair in parse_qsl(request.query, keep_blank_values=True) if pair[0] != "key"]
        call = Call(
            route,
            path,
            content,
            agent.recording.timeout_s,
            request.method,
            urlencode(query),
            _matching(_REQUEST_HEADERS, request.headers),
            # Many servers lack the free calls, and agents do without them.
            not_retried=() if route.tokens else (500, 501),
            caller=agent,
            listener=agent,
            at_once=agent.exchange.at_once,
        )
        if call.body.get("background"):
            raise _NotRelayed(
                "The gateway does not relay a response with `background`: it would not see the reply."
            )
        agent.recording.asked(agent.exchange, hash((path, content)), call.request)
        try:
            answer = self._send(provider, call, agent)
        except Rejected as error:
            agent.exchange.rejected = str(error) if route.tokens else None
            # A server may quote the key that it was sent.
            agent.give(error.answer, self._mask(error.answer.text).encode())
            return
        agent.exchange.hidden, agent.exchange.reply = answer.hidden, answer.fields
        if route.tokens and not answer.is_scripted:
            agent.exchange.call = replace(answer.event(call), seen_by="gateway")
        try:
            output = read_output(route.api.output(answer.fields)) if route.api and not answer.fault else []
        except Malformed as why:
            shown = provider.quote(answer.text)
            raise TrialError(f"The reply from {provider.host} cannot be read, as {why}: {shown}") from None
        agent.give(answer, self._mask(answer.text).encode() if answer.fault else answer.content)
        agent.exchange.output = [item for item in output if not agent.never_got(item)]

    def _send(self, provider: Provider, call: Call, agent: _Agent) -> Answer:
        """Chat Completions gives a stream's token counts only if it is asked to."""
        send = partial(provider.send, stand_in=agent.recording.stand_in, replay=agent.recording.replay)
        options = first_object(call.body.get("stream_options"))
        is_streamed_chat = call.path == "chat/completions" and call.body.get("stream")
        if is_streamed_chat and not options.get("include_usage") and self._asks_for_usage:
            agent.hides_usage = True
            try:
                return send(call.with_body(call.body | {"stream_options": options | {"include_usage": True}}))
            except Rejected as error:
                if agent.has_stream or "stream_options" not in error.answer.text:
                    raise
                self._asks_for_usage = agent.hides_usage = False
        return send(call)

    def _provider(self, route: Route, request: AgentRequest, exchange: Exchange) -> Provider:
        if route.provider is None:
            hinted = "anthropic" if "anthropic-version" in request.headers else "openai"
            hinted = "gemini" if "x-goog-api-key" in request.headers else hinted
            return self._providers.get(hinted) or next(iter(self._providers.values()))
        if provider := self._providers.get(route.provider):
            return provider
        listed = ", ".join(each.settings.api for each in self._providers.values())
        cause = (
            f"The agent called the {route.provider} API, which `api` does not list. "
            f"Write `api: [{listed}, {route.provider}]`."
        )
        # An agent that does without this call is not the agent that runs in production.
        exchange.failed = cause if route.tokens else None
        raise _NotRelayed(cause)


def _route(request: AgentRequest) -> tuple[str, Route]:
    """The path after the API's root, and what it is."""
    if request.headers.get("upgrade", "").lower() == "websocket":
        raise _NotRelayed("The gateway does not relay a WebSocket. Have the agent call the model over HTTP.")
    path = re.sub(r"^(/+v1)*/+|/+$", "", request.path)
    if not (route := find_route(request.method, path)):
        raise _NotRelayed(f"The gateway does not relay {request.method} {request.path[:200]}.")
    if route.provider == "gemini" and path.startswith("models/"):
        path = f"{'v1' if request.path.startswith('/v1/') else 'v1beta'}/{path}"
    return path, route


def _content(request: AgentRequest) -> bytes:
    content, encoding = request.content, request.headers.get("content-encoding", "").strip().lower()
    try:
        content = _unpacked(content, encoding, limits.STREAM_BYTES + 1)
    except (zlib.error, zstandard.ZstdError, gzip.BadGzipFile, EOFError):
        raise _NotRelayed(f"The request is not in its `content-encoding`, {encoding}.") from None
    if max(len(content), len(request.content)) > limits.STREAM_BYTES:
        raise _NotRelayed(
            f"The request to the model is over the limit of {limits.STREAM_BYTES // limits.MIB} MiB."
        )
    return content


def _unpacked(content: bytes, encoding: str, most: int) -> bytes:
    match encoding:
        case "" | "identity":
            return content
        case "gzip":
            return gzip.GzipFile(fileobj=io.BytesIO(content)).read(most)
        case "deflate":
            return zlib.decompressobj().decompress(content, most)
        case "zstd":
            return zstandard.ZstdDecompressor().stream_reader(content, read_across_frames=True).read(most)
    raise _NotRelayed(f"The gateway cannot read `content-encoding: {encoding[:40]}`. Use gzip, or none.")


def _matching(names: re.Pattern[str], headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if names.fullmatch(name) and value.isascii()}
