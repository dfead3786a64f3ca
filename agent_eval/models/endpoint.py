"""Calls one server from many threads, each within a deadline and a size."""

import math
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse
from typing import NamedTuple

import urllib3
from urllib3.exceptions import HTTPError
from urllib3.util import parse_url, wait_for_read

import agent_eval
from agent_eval.core import limits
from agent_eval.core.errors import FatalError, TransientError, TrialError
from agent_eval.models.connections import Connector
from agent_eval.runtime.session import Session

CONNECT_S = 5.0
WATCH_EVERY_S = 0.05
_CHUNK_BYTES = 65536
_USUAL_HEADERS = {
    "accept": "*/*",
    "accept-encoding": "identity",
    "content-type": "application/json",
    "user-agent": f"agent-eval/{agent_eval.__version__}",
}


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
    """A connection that one thread uses at a time. Unlike a library's pool, it can be cut from outside.

    It is the standard library's, which takes a quarter of httpx's time for a call."""

    def __init__(self) -> None:
        self.connection = HTTPConnection("")
        self._socket: socket.socket | None = None
        """The connection forgets it while the last response is still being read."""
        self.deadline: Callable[[], float] = _never

    @property
    def is_open(self) -> bool:
        # An idle socket has something to read only if the server has closed it.
        return bool(self.connection.sock) and not wait_for_read(self.connection.sock, 0)

    def open(self, opened: socket.socket) -> None:
        self.connection = HTTPConnection("")
        # It would otherwise open a plain socket by itself, with no TLS and no proxy.
        self.connection.sock, self.connection.auto_open = opened, 0
        # TLS inside a proxy's TLS wraps the socket once more.
        self._socket = getattr(opened, "socket", opened)

    def cut(self) -> None:
        """Wakes the thread that waits on this line."""
        if waited_on := self._socket:
            with suppress(OSError):
                # SSLSocket's own method would take the TLS state away under that thread.
                socket.socket.shutdown(waited_on, socket.SHUT_RDWR)

    def close(self) -> None:
        self.connection.close()


class Endpoint:
    def __init__(self, url: str, headers: Mapping[str, str], stopping: threading.Event) -> None:
        try:
            self._url = parse_url(url)
        except ValueError as error:
            raise FatalError(f"`base_url` is not an address: {error}") from None
        self.host = self._url.netloc
        self._connector = Connector(self._url)
        self._headers = _USUAL_HEADERS | self._connector.headers | _in_lower_case(headers)
        self._stopping, self._closed = stopping, threading.Event()
        self._lines: list[_Line] = []
        self._idle: list[_Line] = []
        threading.Thread(target=self._watch, name="model-deadlines", daemon=True).start()

    def post(self, content: bytes, deadline: Callable[[], float]) -> Received:
        with self.request("POST", None, {}, content, deadline) as incoming:
            body = b"".join(incoming.chunks)
            return Received(
                incoming.status, incoming.headers, body, (time.perf_counter() - incoming.sent_at) * 1000
            )

    @contextmanager
    def request(
        self,
        method: str,
        url: str | None,
        headers: Mapping[str, str],
        content: bytes,
        deadline: Callable[[], float],
    ) -> Iterator[Incoming]:
        """`url` is another one on this server.

        `deadline` is on the clock of `time.monotonic`, and may move. Raises TrialError after it."""
        target = self._connector.target(parse_url(url) if url else self._url)
        with self._free_line(deadline) as line:
            connection = self._connected(line)
            # Latency leaves out connecting.
            sent_at = time.perf_counter()
            with self._faults_explained(line, f"The connection to {self.host} was lost"):
                # A server may answer, and close, before it has read the whole request.
                with suppress(ConnectionError, ssl.SSLEOFError):
                    sent = self._headers | _in_lower_case(headers)
                    connection.request(method, target, content or None, sent)
                response = connection.getresponse()
            try:
                named = _in_lower_case(dict(response.getheaders()))
                yield Incoming(response.status, named, self._chunks(line, response, named), sent_at)
            finally:
                # What was left unread would pass for the next response.
                if not response.isclosed():
                    line.close()
                response.close()

    def close(self) -> None:
        self._closed.set()
        for line in self._lines:
            line.cut()
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    @contextmanager
    def _free_line(self, deadline: Callable[[], float]) -> Iterator[_Line]:
        try:
            line = self._idle.pop()
        except IndexError:
            self._lines.append(line := _Line())
        line.deadline = deadline
        try:
            yield line
        finally:
            line.deadline = _never
            self._idle.append(line)

    def _connected(self, line: _Line) -> HTTPConnection:
        timeout_s = min(self._seconds_left(line), CONNECT_S)
        if not line.is_open:
            line.close()
            with self._faults_explained(line, f"{self.host} cannot be reached"):
                line.open(self._connector.connect(timeout_s))
        return line.connection

    @contextmanager
    def _faults_explained(self, line: _Line, what: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, HTTPException, HTTPError) as error:
            line.close()
            self._seconds_left(line)
            # The library's own words name objects by their address, so no two would read the same.
            cause = error.__cause__ or error
            raise TransientError(f"{what}: {str(cause).rstrip('.') or type(cause).__name__}.") from None

    def _chunks(self, line: _Line, response: HTTPResponse, headers: dict[str, str]) -> Iterator[bytes]:
        size = 0
        read: Callable[[int], bytes] = response.read1
        if "content-encoding" in headers:
            read = urllib3.HTTPResponse(response, headers, response.status, preload_content=False).read1
        with self._faults_explained(line, f"The connection to {self.host} was lost"):
            while chunk := read(_CHUNK_BYTES):
                if (size := size + len(chunk)) > limits.STREAM_BYTES:
                    raise TrialError(f"{self.host} sent more than {limits.STREAM_BYTES // limits.MIB} MiB.")
                yield chunk
            if response.length:
                raise ConnectionError("The reply ended before its stated length")
            response.close()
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
        """A socket times each read alone, so a dripping server would never time out, nor a stop be seen."""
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


def _in_lower_case(headers: Mapping[str, str]) -> dict[str, str]:
    return {name.lower(): value for name, value in headers.items()}
