"""The gateway's HTTP server on loopback. It finds whose key a request has, and streams the reply back."""

import asyncio
import logging
import secrets
import socket
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress

import uvicorn
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from agent_eval.core import limits
from agent_eval.gateway.relay import AgentRequest, Head, Part, error_reply
from agent_eval.models.headers import KEY_HEADERS
from agent_eval.runtime import threads

Handler = Callable[[AgentRequest, Callable[[Part], None]], None]
"""Runs on a thread of its own, and gives each part of the reply to its second argument."""

# Longer than clients keep an idle connection, so that none is closed just as it is used again.
_KEEP_ALIVE_S = 3600
_STOP_S = 2


class _CutOff(Exception):
    """Makes the server drop the connection, so that half a stream does not look whole."""


class Server:
    def __init__(self) -> None:
        self._handlers: dict[str, Handler] = {}
        # asyncio turns Nagle's algorithm off only on a socket that names its protocol.
        listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
        listener.bind(("127.0.0.1", 0))
        listener.listen(limits.CONCURRENCY)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        logging.getLogger("uvicorn").addHandler(logging.NullHandler())
        config = uvicorn.Config(
            self._serve,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            timeout_keep_alive=_KEEP_ALIVE_S,
        )
        config.load()
        self._uvicorn = uvicorn.Server(config)
        try:
            self._thread = threads.start(lambda: self._uvicorn.run([listener]), "The gateway")
        except threads.NoThread:
            listener.close()
            raise

    @contextmanager
    def key_for(self, handler: Handler) -> Iterator[str]:
        """A new key, which works until the block ends."""
        key = f"sk-agent-eval-{secrets.token_hex(16)}"
        self._handlers[key] = handler
        try:
            yield key
        finally:
            del self._handlers[key]

    def close(self) -> None:
        self._uvicorn.should_exit = self._uvicorn.force_exit = True
        self._thread.join(_STOP_S)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        incoming = Request(scope, receive)
        if (handler := self._handler(incoming)) is None:
            refusal = error_reply(401, "The agent-eval gateway takes only the key that it gave this trial.")
            await _whole(refusal)(scope, receive, send)
            return
        with suppress(ClientDisconnect):
            request = await _read(incoming)
            watching = asyncio.create_task(_watch(receive, request.hung_up))
            try:
                response = await _response(_in_thread(handler, request))
                await response(scope, receive, send)
            finally:
                # Nothing more reaches the agent. A stream ends early when it hangs up.
                request.hung_up.set()
                watching.cancel()

    def _handler(self, request: Request) -> Handler | None:
        keys = [request.headers.get(name, "").rpartition(" ")[2] for name in KEY_HEADERS]
        return next(filter(None, map(self._handlers.get, [*keys, request.query_params.get("key", "")])), None)


async def _read(request: Request) -> AgentRequest:
    content = bytearray()
    async for chunk in request.stream():
        content += chunk
        if len(content) > limits.STREAM_BYTES:
            # Enough for the handler to see that it is too large.
            break
    path, query = request.scope["path"], request.scope["query_string"].decode("latin-1")
    return AgentRequest(request.method, path, query, request.headers, bytes(content), threading.Event())


async def _watch(receive: Receive, hung_up: threading.Event) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
    hung_up.set()


async def _response(parts: "asyncio.Queue[Part | None]") -> Response:
    head = await parts.get()
    if not isinstance(head, Head):
        return _whole(error_reply(500, "The agent-eval gateway failed."))
    if head.content is not None:
        return _whole(head)
    return StreamingResponse(_chunks(parts), head.status, head.headers)


def _in_thread(handler: Handler, request: AgentRequest) -> "asyncio.Queue[Part | None]":
    """The rate limiter blocks, and is shared with threads. None follows the last part."""
    loop, parts = asyncio.get_running_loop(), asyncio.Queue[Part | None]()

    def put(part: Part | None) -> None:
        # The loop is closed when the run has ended.
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(parts.put_nowait, part)

    def run() -> None:
        try:
            handler(request, put)
        finally:
            put(None)

    try:
        threads.start(run, "A call of the model")
    except threads.NoThread:
        run()
    return parts


async def _chunks(parts: "asyncio.Queue[Part | None]") -> AsyncIterator[bytes]:
    while (part := await parts.get()) is not None:
        if isinstance(part, Head):
            raise _CutOff
        yield part


def _whole(head: Head) -> Response:
    return Response(head.content, head.status, head.headers)
