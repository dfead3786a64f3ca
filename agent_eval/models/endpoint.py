"""Calls one server from many threads, each within a deadline and a size."""

import ssl
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import lru_cache, partial
from typing import NamedTuple

import httpx

import agent_eval
from agent_eval.core import limits
from agent_eval.core.errors import FatalError, TransientError, TrialError
from agent_eval.models.connections import Call, current_call, transports_for

MOST_REDIRECTS = 5
_USUAL_HEADERS = {
    "accept": "*/*",
    "accept-encoding": "identity",
    "content-type": "application/json",
    "user-agent": f"agent-eval/{agent_eval.__version__}",
}

_parsed = lru_cache(httpx.URL)


class Incoming(NamedTuple):
    status: int
    headers: Mapping[str, str]
    chunks: Iterator[bytes]
    sent_at: float


class Endpoint:
    def __init__(self, url: str, stopping: threading.Event) -> None:
        try:
            self._url = httpx.URL(url)
        except httpx.InvalidURL as error:
            raise FatalError(f"`base_url` is not an address: {error}") from None
        self.host = self._url.netloc.decode()
        self._stopping, self._is_closed = stopping, False
        self._new_transport = transports_for(self._url)
        # Each call has a transport to itself. A shared one checks all its connections twice for each call.
        self._transports: list[httpx.HTTPTransport] = []
        self._free: list[httpx.HTTPTransport] = []

    @contextmanager
    def request(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        content: bytes,
        deadline: Callable[[], float],
    ) -> Iterator[Incoming]:
        """`url` is on this server.

        `deadline` is on the clock of `time.monotonic`, and may move. Raises TrialError after it."""
        call = Call(partial(self._seconds_left, deadline))
        current_call.set(call)
        try:
            transport = self._free.pop()
        except IndexError:
            self._transports.append(transport := self._new_transport())
        try:
            with self._faults_explained(call):
                all_headers = _USUAL_HEADERS | _in_lower_case(headers)
                request = httpx.Request(method, _parsed(url), headers=all_headers, content=content)
                response = self._send(transport, request, call)
            with closing(response):
                named = {name.decode().lower(): text.decode("latin-1") for name, text in response.headers.raw}
                yield Incoming(response.status_code, named, self._chunks(response, call), call.sent_at)
        finally:
            self._free.append(transport)

    def close(self) -> None:
        self._is_closed = True
        for transport in self._transports:
            transport.close()

    def _send(self, transport: httpx.HTTPTransport, request: httpx.Request, call: Call) -> httpx.Response:
        """Follows a redirect only within this server, as no other may get the key or the prompt."""
        for _ in range(MOST_REDIRECTS + 1):
            call.seconds_left()
            response = transport.handle_request(request)
            if not response.has_redirect_location:
                return response
            response.close()
            moved = request.url.join(response.headers["location"])
            keeps_method = request.method == "GET" or response.status_code in (307, 308)
            if _origin(moved) != _origin(self._url) or not keeps_method:
                break
            request = httpx.Request(request.method, moved, headers=request.headers, content=request.content)
        place = moved.copy_with(userinfo=b"", query=None, fragment=None)
        # In the form of an API's error, the callers quote it like any other.
        message = f"a redirect to {place}, which was not followed"
        return httpx.Response(response.status_code, json={"error": {"message": message}})

    def _chunks(self, response: httpx.Response, call: Call) -> Iterator[bytes]:
        size = 0
        with self._faults_explained(call):
            for chunk in response.iter_bytes():
                if (size := size + len(chunk)) > limits.STREAM_BYTES:
                    raise TrialError(f"{self.host} sent more than {limits.STREAM_BYTES // limits.MIB} MiB.")
                yield chunk

    @contextmanager
    def _faults_explained(self, call: Call) -> Iterator[None]:
        try:
            yield
        except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as error:
            call.seconds_left()
            cause = str(error).rstrip(".") or type(error).__name__
            if _is_about_a_certificate(error):
                fix = "If a private authority signed it, name that authority's file in SSL_CERT_FILE."
                raise FatalError(
                    f"The certificate of {self.host} is not trusted: {cause}.", fix=fix
                ) from None
            if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
                raise TransientError(f"{self.host} cannot be reached: {cause}.") from None
            raise TransientError(f"The connection to {self.host} was lost: {cause}.") from None

    def _seconds_left(self, deadline: Callable[[], float]) -> float:
        if self._stopping.is_set() or self._is_closed:
            raise TrialError("The run was stopped.")
        left_s = deadline() - time.monotonic()
        if left_s <= 0:
            raise TrialError(f"Timed out: {self.host} did not answer within `timeout_s`.")
        return left_s


def _origin(url: httpx.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port


def _is_about_a_certificate(error: BaseException | None) -> bool:
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__context__
    return error is not None


def _in_lower_case(headers: Mapping[str, str]) -> dict[str, str]:
    return {name.lower(): value for name, value in headers.items()}
