"""Calls one server from many threads, each within a deadline and a size."""

import math
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, NamedTuple

import httpx

from agent_eval.core import limits
from agent_eval.core.errors import FatalError, TransientError, TrialError
from agent_eval.runtime.session import Session

CONNECT_S = 5.0
WATCH_EVERY_S = 0.05


class Received(NamedTuple):
    status: int
    headers: Mapping[str, str]
    content: bytes
    latency_ms: float


class Incoming(NamedTuple):
    status: int
    headers: Mapping[str, str]
    chunks: Iterator[bytes]
    sent_at: float


class _Line:
    """A client that one thread uses at a time: a shared pool spends its time on its own lock."""

    def __init__(self, headers: Mapping[str, str]) -> None:
        try:
            self.client = httpx.Client(headers=headers, verify=_certificates())
        except (OSError, ValueError, ImportError, httpx.InvalidURL) as error:
            fix = "Check HTTPS_PROXY, ALL_PROXY, NO_PROXY and SSL_CERT_FILE."
            raise FatalError(f"The proxy or certificate settings cannot be used: {error}", fix=fix) from None
        self.deadline: Callable[[], float] = _never
        self.sent_at = 0.0
        """Latency counts from here, which leaves out connecting and our own work on the request."""
        self._socket: socket.socket | None = None

    def note(self, event: str, details: dict[str, Any]) -> None:
        if event.endswith(".send_request_body.started"):
            self.sent_at = time.perf_counter()
        elif event.endswith((".connect_tcp.complete", ".start_tls.complete")):
            self._socket = details["return_value"].get_extra_info("socket")

    def cut(self) -> None:
        """Wakes the thread that waits on this line."""
        if self._socket:
            with suppress(OSError):
                # SSLSocket's own method would take the TLS state away under that thread.
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)


class Endpoint:
    def __init__(self, url: str, headers: Mapping[str, str], stopping: threading.Event) -> None:
        try:
            self._url = httpx.URL(url)
        except httpx.InvalidURL as error:
            raise FatalError(f"`base_url` is not an address: {error}") from None
        self.host = self._url.netloc.decode()
        self._headers = {"content-type": "application/json", "accept-encoding": "identity", **headers}
        self._stopping, self._closed = stopping, threading.Event()
        self._lines = [_Line(self._headers)]
        self._idle = self._lines.copy()
        threading.Thread(target=self._watch, name="model-deadlines", daemon=True).start()

    def post(self, content: bytes, deadline: Callable[[], float]) -> Received:
        with self.request("POST", self._url, {}, content, deadline) as incoming:
            body = b"".join(incoming.chunks)
            return Received(
                incoming.status, incoming.headers, body, (time.perf_counter() - incoming.sent_at) * 1000
            )

    @contextmanager
    def request(
        self,
        method: str,
        url: httpx.URL | str,
        headers: Mapping[str, str],
        content: bytes,
        deadline: Callable[[], float],
    ) -> Iterator[Incoming]:
        """`deadline` is on the clock of `time.monotonic`, and may move. Raises TrialError after it."""
        line = self._free_line()
        line.deadline = deadline
        try:
            timeout = httpx.Timeout(None, connect=min(self._seconds_left(line), CONNECT_S))
            line.sent_at = time.perf_counter()
            with line.client.stream(
                method,
                url,
                headers=headers,
                content=content,
                timeout=timeout,
                extensions={"trace": line.note},
            ) as response:
                yield Incoming(
                    response.status_code, response.headers, self._chunks(line, response), line.sent_at
                )
        except httpx.RequestError as error:
            self._seconds_left(line)
            detail = str(error).rstrip(".") or type(error).__name__
            if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
                raise TransientError(f"{self.host} cannot be reached: {detail}.") from None
            raise TransientError(f"The connection to {self.host} was lost: {detail}.") from None
        finally:
            line.deadline = _never
            self._idle.append(line)

    def close(self) -> None:
        self._closed.set()
        for line in self._lines:
            line.cut()
            line.client.close()

    def _free_line(self) -> _Line:
        try:
            return self._idle.pop()
        except IndexError:
            line = _Line(self._headers)
            self._lines.append(line)
            return line

    def _chunks(self, line: _Line, response: httpx.Response) -> Iterator[bytes]:
        size = 0
        for chunk in response.iter_bytes():
            if (size := size + len(chunk)) > limits.STREAM_BYTES:
                raise TrialError(f"{self.host} sent more than {limits.STREAM_BYTES // limits.MIB} MiB.")
            yield chunk
        # A body with no stated length looks whole even if it was cut.
        self._seconds_left(line)

    def _seconds_left(self, line: _Line) -> float:
        if self._stopping.is_set() or self._closed.is_set():
            raise TrialError("The run was stopped.")
        left_s = line.deadline() - time.monotonic()
        if left_s <= 0:
            raise TrialError(f"Timed out: {self.host} did not answer within `timeout_s`.")
        return left_s

    def _watch(self) -> None:
        """httpx times each read alone, so a dripping server would never time out, nor a stop be seen."""
        while not self._closed.wait(WATCH_EVERY_S):
            now = time.monotonic()
            for line in self._lines:
                if line.deadline() <= now or self._stopping.is_set():
                    line.cut()


_open: dict[object, Endpoint] = {}
_opening = threading.Lock()


def shared_endpoint(url: str, headers: Mapping[str, str], session: Session) -> Endpoint:
    """One for all suites and sides of a session: with connections of their own, they run out of files."""
    key = (url, frozenset(headers.items()), session.stopping)
    with _opening:
        if key not in _open:
            _open[key] = Endpoint(url, headers, session.stopping)
            session.cleanup.callback(lambda: _open.pop(key).close())
        return _open[key]


def _never() -> float:
    return math.inf


@cache
def _certificates() -> ssl.SSLContext:
    return httpx.create_ssl_context()
