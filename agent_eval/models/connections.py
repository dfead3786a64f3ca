"""Opens sockets to a server, by the environment's proxy and certificate settings."""

import os
import socket
import ssl
from functools import cache
from typing import cast
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass_environment  # type: ignore[attr-defined]

from urllib3.connection import HTTPConnection, HTTPSConnection, ProxyConfig
from urllib3.util import Url, make_headers, parse_url

from agent_eval.core.errors import FatalError

_PORTS = {"http": 80, "https": 443}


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

    def connect(self, timeout_s: float) -> socket.socket:
        """The timeout is only for connecting."""
        url, proxy = self._url, self._proxy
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
            connection.set_tunnel(*_host_and_port(url), self._login, proxy.scheme or "http")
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
    host = "{}:{}".format(*_host_and_port(url))
    if not address or any(proxy_bypass_environment(host, {"no": entry}) for entry in exempt):
        return None
    try:
        proxy = parse_url(address if "://" in address else f"http://{address}")
    except ValueError:
        proxy = Url()  # The library's message would repeat the password.
    if proxy.scheme not in _PORTS or not proxy.host:
        raise ValueError("a proxy's address has the form http://HOST:PORT or https://HOST:PORT.")
    return proxy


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
