"""Calls over TLS and through proxies, all on loopback."""

import gzip
import json
import math
import os
import re
import select
import socket
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from socketserver import StreamRequestHandler, ThreadingTCPServer
from types import SimpleNamespace

import httpx
import pytest
import trustme

from agent_eval.core.errors import FatalError, TransientError, TrialError
from agent_eval.models import connections
from agent_eval.models.endpoint import Endpoint
from tests.support.loopback import Loopback, Response

AUTHORITY = trustme.CA()


def with_tls(server, name="127.0.0.1"):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    AUTHORITY.issue_cert(name).configure_cert(context)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.url = server.url.replace("http:", "https:")
    return server


class Echo(Loopback):
    connections = 0

    def process_request(self, request, address):
        self.connections += 1
        self.last = request
        super().process_request(request, address)

    def respond(self, request):
        return Response(request.json)


class _Tunnel(StreamRequestHandler):
    def handle(self):
        head = list(iter(lambda: self.rfile.readline().decode().strip(), ""))
        self.server.heads.append(head)
        with socket.create_connection(("127.0.0.1", self.server.to)) as far, suppress(OSError):
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {far: self.connection, self.connection: far}
            while data := (source := select.select(list(other), [], [])[0][0]).recv(65536):
                other[source].sendall(data)


class Proxy(Loopback):
    """Answers CONNECT with a tunnel to one server, whatever was asked for."""

    server_bind = ThreadingTCPServer.server_bind

    def __init__(self, to):
        ThreadingTCPServer.__init__(self, ("127.0.0.1", 0), _Tunnel)
        self.url, self.to, self.heads = f"http://127.0.0.1:{self.server_address[1]}", to.server_port, []


@pytest.fixture(autouse=True)
def settings(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    AUTHORITY.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))


def post_to(endpoint, url, body="hello", timeout_s=20):
    deadline, content = time.monotonic() + timeout_s, json.dumps(body).encode()
    with endpoint.request(
        "POST", url, {"Authorization": "Bearer key"}, content, lambda: deadline
    ) as incoming:
        return SimpleNamespace(status=incoming.status, content=b"".join(incoming.chunks))


@pytest.fixture
def poster():
    with ExitStack() as stack:

        def to(url):
            endpoint = Endpoint(f"{url}/v1", threading.Event())
            stack.callback(endpoint.close)
            return partial(post_to, endpoint, f"{url}/v1")

        yield to


@pytest.mark.parametrize("secured", [lambda server: server, with_tls], ids=["http", "https"])
def test_a_connection_is_kept_until_the_server_closes_it(secured, poster):
    with secured(Echo()) as server:
        post = poster(server.url)
        assert [post(1).content, post(2).content, server.connections] == [b"1", b"2", 1]
        socket.socket.shutdown(server.last, socket.SHUT_RDWR)
        assert [post(3).content, server.connections] == [b"3", 2]


@pytest.mark.parametrize(("name", "authority"), [("other.invalid", AUTHORITY), ("127.0.0.1", trustme.CA())])
def test_nothing_is_sent_to_a_server_with_a_wrong_certificate(name, authority, poster, tmp_path):
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    with (
        with_tls(Echo(), name) as server,
        pytest.raises(FatalError, match=r"not trusted.*certificate verify.*SSL_CERT_FILE"),
    ):
        poster(server.url)()
    assert not server.requests


@pytest.mark.parametrize("variable", ["HTTPS_PROXY", "all_proxy"])
@pytest.mark.parametrize("secured", [lambda server: server, with_tls], ids=["http", "https"])
def test_a_proxy_gets_its_login_and_the_server_gets_the_key(variable, secured, poster, monkeypatch):
    with with_tls(Echo(), "model.invalid") as server, secured(Proxy(server)) as proxy:
        monkeypatch.setenv(variable, proxy.url.replace("://", "://ci:p%40ss@"))
        post = poster("https://model.invalid")
        assert [post(1).content, post(2).content] == [b"1", b"2"]
        server.respond = lambda request: time.sleep(2)
        with pytest.raises(TrialError, match="Timed out"):
            post(timeout_s=0.05)
    [head], headers = proxy.heads, server.requests[0].headers
    assert head[0].startswith("CONNECT model.invalid:443 ")
    assert "Proxy-Authorization: Basic Y2k6cEBzcw==" in head
    assert (headers["host"], headers["authorization"]) == ("model.invalid", "Bearer key")
    assert "proxy-authorization" not in headers


def test_a_proxy_forwards_plain_http(poster, monkeypatch):
    with Echo() as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url.replace("http://", "ci:p%40ss@"))
        poster("http://model.invalid:8000")()
    headers = proxy.requests[0].headers
    assert (headers["host"], headers["proxy-authorization"]) == ("model.invalid:8000", "Basic Y2k6cEBzcw==")


@pytest.mark.parametrize(
    ("exempt", "direct"),
    [
        *((each, True) for each in ("*", "a.test, *", "a.test, 192.0.2.1", "192.0.2.1:8000")),
        *((each, True) for each in ("192.0.2.0/24", "http://192.0.2.1")),
        *((each, False) for each in ("", "a.test,", "192.0.2.1:1", "92.0.2.1", "10.0.0.0/8")),
    ],
)
def test_no_proxy(exempt, direct, monkeypatch):
    monkeypatch.setenv("http_proxy", "http://proxy.invalid")
    monkeypatch.setenv("NO_PROXY", exempt)
    assert (connections.proxy_for(httpx.URL("http://192.0.2.1:8000")) is None) == direct


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST", "a.localhost", "127.0.0.2", "[::1]", "0.0.0.0"])
def test_this_machine_has_no_proxy(host, monkeypatch):
    monkeypatch.setenv("all_proxy", "http://proxy.invalid")
    assert connections.proxy_for(httpx.URL(f"http://{host}:8000")) is None


def test_the_key_for_this_machine_does_not_reach_the_proxy(poster, monkeypatch):
    with Echo() as server, Echo() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        poster(server.url)()
    assert (len(server.requests), len(proxy.requests)) == (1, 0)


def test_the_bundle_for_github_is_trusted_for_models_too(poster, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", os.environ["SSL_CERT_FILE"])
    monkeypatch.delenv("SSL_CERT_FILE")
    with with_tls(Echo()) as server:
        assert poster(server.url)(1).content == b"1"


def test_a_connection_that_was_idle_for_long_is_not_used_again(poster, monkeypatch):
    monkeypatch.setattr(connections, "IDLE_S", 0)
    with Echo() as server:
        post = poster(server.url)
        assert [post(1).content, post(2).content, server.connections] == [b"1", b"2", 2]


def test_a_connection_sends_keep_alive_probes(poster, monkeypatch):
    opened, connect = [], socket.create_connection
    monkeypatch.setattr(
        socket, "create_connection", lambda *a, **k: opened.append(connect(*a, **k)) or opened[0]
    )
    with Echo() as server:
        poster(server.url)()
        assert opened[0].getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)


@pytest.mark.parametrize("status", [307, 308])
def test_a_redirect_within_the_server_is_followed(status, poster):
    with Echo() as server:
        replies = iter([Response({}, status, {"Location": "/v2"}), Response(2)])
        server.respond = lambda request: next(replies)
        assert poster(server.url)(1).content == b"2"
    moved = server.requests[1]
    assert (moved.path, moved.json, moved.headers["authorization"]) == ("/v2", 1, "Bearer key")


@pytest.mark.parametrize(("status", "to"), [(308, "OTHER/v2"), (301, "/v2"), (307, "/v2")])
def test_a_redirect_elsewhere_or_without_the_body_or_without_end_is_named(status, to, poster):
    with Echo() as server, Echo() as other:
        server.respond = lambda request: Response(
            {}, status, {"Location": to.replace("OTHER", other.url) + "?k=1"}
        )
        received = poster(server.url)()
    assert received.status == status
    assert re.search(rb"a redirect to http://\S+/v2, ", received.content)
    assert not other.requests


def test_many_threads_each_get_their_own_reply(poster):
    with Echo() as server, ThreadPoolExecutor(16) as pool:
        post = poster(server.url)
        assert [int(each.content) for each in pool.map(post, range(300))] == list(range(300))
    assert len(server.requests) == 300


def test_a_server_that_does_not_read_a_large_request_times_out(poster):
    with socket.create_server(("127.0.0.1", 0)) as listener, pytest.raises(TrialError, match="Timed out"):
        poster(f"http://127.0.0.1:{listener.getsockname()[1]}")("x" * 20_000_000, timeout_s=0.2)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("HTTPS_PROXY", "socks5://127.0.0.1:1"),
        ("HTTPS_PROXY", "http://ci:secret/word@127.0.0.1:1"),
        ("SSL_CERT_FILE", "missing.pem"),
    ],
)
def test_unusable_settings_stop_the_run(name, value, poster, monkeypatch):
    monkeypatch.setenv(name, value)
    with pytest.raises(FatalError, match="proxy or certificate settings") as raised:
        poster("https://model.invalid")
    assert "secret" not in str(raised.value)


def test_a_reply_that_was_compressed_unasked_is_read(poster):
    with Echo() as server:
        server.respond = lambda request: Response(
            gzip.compress(b"1" * 10**6), 200, {"Content-Encoding": "gzip"}
        )
        assert poster(server.url)().content == b"1" * 10**6


def test_a_reply_that_was_left_unread_is_not_taken_for_the_next():
    with Echo() as server, closing(Endpoint(server.url, threading.Event())) as endpoint:
        with endpoint.request("POST", server.url, {}, b"1", lambda: math.inf):
            pass
        assert post_to(endpoint, server.url, 2).content == b"2"


@contextmanager
def scripted(*replies):
    """Answers the requests of one connection. Each reply is a list of what to send, with pauses between."""

    def serve():
        with listener.accept()[0] as connection:
            for pieces in replies:
                connection.recv(65536)
                for piece in pieces:
                    connection.sendall(piece)
                    time.sleep(0.02)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"


OK = b"HTTP/1.1 200 OK\r\n"


@pytest.mark.parametrize(
    "pieces",
    [
        [b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n", OK + b"Content-Length: 1\r\n\r\n1"],
        [b"HTTP/1.1 102 Processing\r\n\r\n"] * 2 + [OK + b"Content-Length: 1\r\n\r\n", b"1"],
        [OK + b"Transfer-Encoding: chunked \r\n\r\n1\r\n1\r\n", b"0\r\n\r\n"],
        [OK + b"Content-Length: 1, 1\r\n" + b"X: y\r\n" * 200 + b"\r\n1"],
    ],
    ids=["early hints", "processing", "chunked", "odd headers"],
)
def test_each_call_gets_its_own_reply(pieces, poster):
    with scripted(pieces, [OK + b"Content-Length: 1\r\n\r\n2"]) as url:
        post = poster(url)
        assert [post().content, post().content] == [b"1", b"2"]


@pytest.mark.parametrize(
    "sent",
    [
        b"",
        OK + b"Content-Ty",
        OK + b"Content-Length: 2\r\n\r\n1",
        OK + b"Transfer-Encoding: chunked\r\n\r\n1\r\n1\r\n",
        OK + b"Content-Encoding: gzip\r\nContent-Length: 5\r\n\r\nplain",
    ],
)
def test_a_broken_reply_is_a_lost_connection(sent, poster):
    with scripted([sent]) as url, pytest.raises(TransientError, match="was lost"):
        poster(url)()


def test_a_refusal_is_read_although_the_request_was_not(poster):
    def refuse():
        with listener.accept()[0] as connection:
            connection.recv(100)
            connection.sendall(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=refuse).start()
        assert poster(f"http://127.0.0.1:{listener.getsockname()[1]}")("x" * 20_000_000).status == 413
