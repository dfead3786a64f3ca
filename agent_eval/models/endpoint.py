"""Calls one server from many threads, each within a deadline and a size."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from http.client import HTTPException
from typing import NamedTuple

import h11
from urllib3.exceptions import HTTPError
from urllib3.util import parse_url

import agent_eval
from agent_eval.core import limits
from agent_eval.core.errors import FatalError, TransientError, TrialError
from agent_eval.models.connections import Connector, Line, never
from agent_eval.runtime.session import Session

WATCH_EVERY_S = 0.05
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
        self._lines: list[Line] = []
        self._idle: list[Line] = []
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
            self._connect(line)
            # Latency leaves out connecting.
            sent_at = time.perf_counter()
            with self._faults_explained(line, f"The connection to {self.host} was lost"):
                head = line.send(method, target, self._headers | _in_lower_case(headers), content)
            named = {name.decode(): value.decode("latin-1") for name, value in head.headers}
            chunks = self._chunks(line, named.get("content-encoding"))
            yield Incoming(head.status_code, named, chunks, sent_at)

    def close(self) -> None:
        self._closed.set()
        for line in self._lines:
            line.cut()
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    @contextmanager
    def _free_line(self, deadline: Callable[[], float]) -> Iterator[Line]:
        try:
            line = self._idle.pop()
        except IndexError:
            self._lines.append(line := Line())
        line.deadline = deadline
        try:
            yield line
        finally:
            line.deadline = never
            if not line.is_done:
                line.close()
            self._idle.append(line)

    def _connect(self, line: Line) -> None:
        left_s = self._seconds_left(line)
        if not line.is_open:
            line.close()
            with self._faults_explained(line, f"{self.host} cannot be reached"):
                line.open(self._connector.connect(left_s))

    @contextmanager
    def _faults_explained(self, line: Line, what: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, HTTPException, HTTPError, h11.ProtocolError) as error:
            line.close()
            self._seconds_left(line)
            # The library's own words name objects by their address, so no two would read the same.
            cause = error.__cause__ or error
            raise TransientError(f"{what}: {str(cause).rstrip('.') or type(cause).__name__}.") from None

    def _chunks(self, line: Line, encoding: str | None) -> Iterator[bytes]:
        size = 0
        with self._faults_explained(line, f"The connection to {self.host} was lost"):
            for chunk in _decoded(line.body(), encoding) if encoding else line.body():
                if (size := size + len(chunk)) > limits.STREAM_BYTES:
                    raise TrialError(f"{self.host} sent more than {limits.STREAM_BYTES // limits.MIB} MiB.")
                yield chunk
        # A body with no stated length looks whole even if it was cut.
        self._seconds_left(line)

    def _seconds_left(self, line: Line) -> float:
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


def _decoded(chunks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    """For a server that compresses although it was asked not to."""
    import httpx

    try:
        yield from httpx.Response(200, headers={"content-encoding": encoding}, content=chunks).iter_bytes()
    except httpx.DecodingError as error:
        raise ValueError(str(error)) from None


def _in_lower_case(headers: Mapping[str, str]) -> dict[str, str]:
    return {name.lower(): value for name, value in headers.items()}
