"""Connections to a server, opened by the environment's proxy and certificate settings."""

import math
import os
import socket
import ssl
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from ipaddress import ip_address, ip_network
from typing import cast
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass_environment  # type: ignore[attr-defined]

import h11
from urllib3.connection import HTTPConnection, HTTPSConnection, ProxyConfig
from urllib3.util import Url, make_headers, parse_url, wait_for_read

from agent_eval.core.errors import FatalError

CONNECT_S = 5.0
# A proxy may look the server up and inspect it before it answers.
TUNNEL_S = 60.0
_CHUNK_BYTES, _HEAD_BYTES = 64 * 1024, 100 * 1024
_PORTS = {"http": 80, "https": 443}


def never() -> float:
    return math.inf


class Line:
    """A connection that one thread uses at a time. Unlike a library's pool, it can be cut from outside.

    h11 is the parser in httpx. Used alone, it spares most of httpx's work on each call."""

    def __init__(self) -> None:
        self.deadline: Callable[[], float] = never
        self._socket: socket.socket | None = None
        self._http = h11.Connection(h11.CLIENT)

    @property
    def is_done(self) -> bool:
        """Whether the response was read to its end. What is left would pass for the next one."""
        http = self._http
        return http.our_state is http.their_state is h11.DONE and not any(http.trailing_data)

    @property
    def is_open(self) -> bool:
        # An idle socket has something to read only if the server has closed it.
        return self._socket is not None and not wait_for_read(self._socket, 0)

    def open(self, opened: socket.socket) -> None:
        self._socket, self._http = opened, h11.Connection(h11.CLIENT, _HEAD_BYTES)

    def send(self, method: str, target: str, headers: Mapping[str, str], content: bytes) -> h11.Response:
        """Gives the head of the final response, which `body` then follows."""
        assert self._socket
        if self._http.our_state is h11.DONE:
            self._http.start_next_cycle()
        length = [("content-length", str(len(content)))] if content or method == "POST" else []
        request = h11.Request(method=method, target=target, headers=[*headers.items(), *length])
        data = self._http.send(request) + self._http.send(h11.Data(content))
        self._http.send(h11.EndOfMessage())
        # A server may answer, and close, before it has read the whole request.
        with suppress(ConnectionError, ssl.SSLEOFError):
            self._socket.sendall(data)
        while not isinstance(event := self._next_event(), h11.Response):
            pass
        return event

    def body(self) -> Iterator[bytes]:
        while isinstance(event := self._next_event(), h11.Data):
            yield bytes(event.data)

    def _next_event(self) -> object:
        assert self._socket
        while (event := self._http.next_event()) is h11.NEED_DATA:
            data = self._socket.recv(_CHUNK_BYTES)
            if not data and self._http.their_state is h11.SEND_RESPONSE:
                raise ConnectionError("The server closed it without a response")
            self._http.receive_data(data)
        return event

    def cut(self) -> None:
        """Wakes the thread that waits on this line."""
        # TLS inside a proxy's TLS wraps the socket once more.
        if waited_on := getattr(self._socket, "socket", self._socket):
            with suppress(OSError):
                # SSLSocket's own method would take the TLS state away under that thread.
                socket.socket.shutdown(waited_on, socket.SHUT_RDWR)

    def close(self) -> None:
        if opened := self._socket:
            self._socket = None
            opened.close()


class Connector:
    def __init__(self, url: Url) -> None:
        self._url = url
        try:
            self._proxy = _proxy_for(url)
            uses_tls = "https" in (url.scheme, self._proxy and self._proxy.scheme)
            files = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
            self._tls = _certificates(*files) if uses_tls else None
        except (OSError, ValueError) as error:
            fix = "Check HTTPS_PROXY, ALL_PROXY, NO_PROXY and SSL_CERT_FILE."
            raise FatalError(f"The proxy or certificate settings cannot be used: {error}", fix=fix) from None
        self._login = _login(self._proxy) if self._proxy else {}
        self._forwards = bool(self._proxy) and url.scheme == "http"
        """The proxy is then sent each request. For HTTPS it only gives a tunnel, and sees none."""
        host = url.host if url.port == _PORTS.get(url.scheme or "") else url.netloc
        self.headers = {"host": host or "", **(self._login if self._forwards else {})}
        """To add to each request."""

    def target(self, url: Url) -> str:
        """What the first line of a request names."""
        return url._replace(fragment=None).url if self._forwards else url.request_uri

    def connect(self, left_s: float) -> socket.socket:
        url, proxy = self._url, self._proxy
        timeout_s = min(left_s, TUNNEL_S if proxy and not self._forwards else CONNECT_S)
        host, port = _host_and_port(proxy or url)
        connection: HTTPConnection
        if self._tls is None:
            connection = HTTPConnection(host, port, timeout=timeout_s)
        elif proxy is None or self._forwards:
            connection = HTTPSConnection(host, port, timeout=timeout_s, ssl_context=self._tls)
        else:
            config = ProxyConfig(self._tls, False, None, None)
            connection = HTTPSConnection(
                host, port, timeout=timeout_s, ssl_context=self._tls, proxy=proxy, proxy_config=config
            )
            headers = {"host": f"{url.host}:{url.port or 443}", **self._login}
            connection.set_tunnel(*_host_and_port(url), headers, proxy.scheme or "http")
        try:
            connection.connect()
        except BaseException:
            connection.close()
            raise
        opened, connection.sock = connection.sock, None
        opened.settimeout(None)
        return cast(socket.socket, opened)


def _host_and_port(url: Url) -> tuple[str, int]:
    return (url.host or "").strip("[]"), url.port or _PORTS[url.scheme or "http"]


def _proxy_for(url: Url) -> Url | None:
    proxies = getproxies()
    address = proxies.get(url.scheme or "") or proxies.get("all")
    exempt = (entry.strip().rpartition("://")[2] for entry in proxies.get("no", "").split(","))
    if not address or any(_is_exempt(*_host_and_port(url), entry) for entry in exempt):
        return None
    try:
        proxy = parse_url(address if "://" in address else f"http://{address}")
    except ValueError:
        proxy = Url()  # The library's message would repeat the password.
    if proxy.scheme not in _PORTS or not proxy.host:
        raise ValueError("a proxy's address has the form http://HOST:PORT or https://HOST:PORT.")
    return proxy


def _is_exempt(host: str, port: int, entry: str) -> bool:
    try:
        return ip_address(host) in ip_network(entry.strip("[]"), strict=False)
    except ValueError:
        return bool(proxy_bypass_environment(f"{host}:{port}", {"no": entry}))


def _login(proxy: Url) -> dict[str, str]:
    if not proxy.auth:
        return {}
    user, _, password = proxy.auth.partition(":")
    # The library sends Latin-1, so this gives the bytes that the address spells.
    return make_headers(proxy_basic_auth=unquote(f"{user}:{password}", "latin-1"))


@cache
def _certificates(file: str | None, folder: str | None) -> ssl.SSLContext:
    import certifi

    if folder and not file:
        return ssl.create_default_context(capath=folder)
    return ssl.create_default_context(cafile=file or certifi.where())
