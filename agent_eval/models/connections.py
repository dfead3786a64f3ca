"""Sets up httpx's transport: its proxy, its certificates, and sockets that keep to a call's deadline."""

import os
import select
import socket
import ssl
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, partial
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import Any
from urllib.request import getproxies, proxy_bypass_environment  # type: ignore[attr-defined]

import httpcore
import httpx

from agent_eval.core.errors import FatalError

CONNECT_S = 5.0
# A proxy may look the server up and inspect it before it answers.
TUNNEL_S = 60.0
CHECK_EVERY_S = 0.05
# The router of a hosted runner forgets a connection after 4 silent minutes, and tells neither end.
IDLE_S = 5.0
_KEEP_ALIVE = {"TCP_KEEPIDLE": 60, "TCP_KEEPALIVE": 60, "TCP_KEEPINTVL": 60, "TCP_KEEPCNT": 5}
_SOCKET_OPTIONS = [
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    # Linux and macOS each have three of these names.
    *(
        (socket.IPPROTO_TCP, getattr(socket, name), n)
        for name, n in _KEEP_ALIVE.items()
        if hasattr(socket, name)
    ),
]
_WRITE_BYTES = 16 * 1024
_PORTS = {"http": 80, "https": 443}


@dataclass
class Call:
    seconds_left: Callable[[], float]
    """Raises once the call must end."""
    sent_at: float = field(default_factory=time.perf_counter)
    """Set again once it has a connection: latency leaves out connecting."""


current_call: ContextVar[Call] = ContextVar("current_call")


def transports_for(url: httpx.URL) -> Callable[[], httpx.HTTPTransport]:
    """Makes transports to the server of `url`. Set `current_call` before each request."""
    try:
        proxy = proxy_for(url)
        # Certificates are slow to load. An empty context trusts nobody.
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if url.scheme == "https" or (proxy and proxy.scheme == "https"):
            tls = _certificates(*map(os.environ.get, ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE")))
    except (OSError, ValueError) as error:
        fix = "Check HTTPS_PROXY, ALL_PROXY, NO_PROXY, SSL_CERT_FILE and REQUESTS_CA_BUNDLE."
        raise FatalError(f"The proxy or certificate settings cannot be used: {error}", fix=fix) from None
    return partial(_transport, tls, proxy)


def _transport(tls: ssl.SSLContext, proxy: httpx.URL | None) -> httpx.HTTPTransport:
    transport = httpx.HTTPTransport(
        verify=tls,
        proxy=httpx.Proxy(proxy, ssl_context=tls if proxy.scheme == "https" else None) if proxy else None,
        limits=httpx.Limits(keepalive_expiry=IDLE_S),
    )
    # httpx does not pass this option of httpcore on.
    transport._pool._network_backend = _Backend(TUNNEL_S if proxy else CONNECT_S)
    return transport


def proxy_for(url: httpx.URL) -> httpx.URL | None:
    """A call to this machine never goes to a proxy, which would get its key unencrypted."""
    proxies = getproxies()
    address = proxies.get(url.scheme) or proxies.get("all")
    exempt = [entry.strip().rpartition("://")[2] for entry in proxies.get("no", "").split(",")]
    exempt += ["localhost", "127.0.0.0/8", "::1", "0.0.0.0"]
    if not address or any(_is_exempt(url, entry) for entry in exempt):
        return None
    # The library's message would repeat the password.
    with suppress(httpx.InvalidURL):
        proxy = httpx.URL(address if "://" in address else f"http://{address}")
        if proxy.scheme in _PORTS and proxy.host:
            return proxy
    raise ValueError("a proxy's address has the form http://HOST:PORT or https://HOST:PORT.")


def _is_exempt(url: httpx.URL, entry: str) -> bool:
    try:
        return ip_address(url.host) in ip_network(entry.strip("[]"), strict=False)
    except ValueError:
        return bool(proxy_bypass_environment(f"{url.host}:{url.port or _PORTS[url.scheme]}", {"no": entry}))


@cache
def _certificates(file: str | None, folder: str | None, bundle: str | None) -> ssl.SSLContext:
    """httpx trusts `file` or `folder`, or else certifi. The providers' SDKs trust the system's store."""
    context = httpx.create_ssl_context()
    if not (file or folder):
        context.load_default_certs()
    if bundle and Path(bundle).is_dir():
        context.load_verify_locations(capath=bundle)
    elif bundle:
        context.load_verify_locations(bundle)
    return context


class _Backend(httpcore.SyncBackend):
    def __init__(self, connect_s: float) -> None:
        self._connect_s = connect_s

    def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[Any] | None = None,
    ) -> httpcore.NetworkStream:
        timeout = min(current_call.get().seconds_left(), self._connect_s)
        return _Stream(super().connect_tcp(host, port, timeout, None, _SOCKET_OPTIONS), self._connect_s)


class _Stream(httpcore.NetworkStream):
    """httpx times each read alone, so a dripping server would never time out, nor a stop be seen."""

    def __init__(self, stream: httpcore.NetworkStream, connect_s: float) -> None:
        self._stream, self._connect_s = stream, connect_s
        self._call = current_call.get()
        self._call.sent_at = time.perf_counter()

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        while True:
            with suppress(httpcore.ReadTimeout):
                return self._stream.read(max_bytes, min(self._call.seconds_left(), CHECK_EVERY_S))

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        if self._call is not current_call.get():
            self._call = current_call.get()
            self._call.sent_at = time.perf_counter()
        for start in range(0, len(buffer), _WRITE_BYTES):
            if start:
                self._wait_for_room()
            self._stream.write(buffer[start : start + _WRITE_BYTES], min(self._call.seconds_left(), TUNNEL_S))

    def _wait_for_room(self) -> None:
        """Unlike a read, a write that timed out cannot be repeated."""
        poll = select.poll()
        poll.register(self._stream.get_extra_info("socket"), select.POLLOUT)
        while not poll.poll(CHECK_EVERY_S * 1000):
            self._call.seconds_left()

    def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> httpcore.NetworkStream:
        timeout = min(self._call.seconds_left(), self._connect_s)
        return _Stream(self._stream.start_tls(ssl_context, server_hostname, timeout), self._connect_s)

    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)

    def close(self) -> None:
        self._stream.close()
