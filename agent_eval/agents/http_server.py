"""One running server of an `http` agent."""

import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from http.cookiejar import CookieJar
from pathlib import Path
from typing import Any, NamedTuple

import httpx

from agent_eval.core import limits
from agent_eval.core.errors import TrialError
from agent_eval.core.text import decode
from agent_eval.runtime import threads
from agent_eval.runtime.processes import Process, output_tail, shell
from agent_eval.runtime.session import Session
from agent_eval.workspaces.workspace import Workspace

_HOST = "127.0.0.1"
_POLL_S = 0.05
_EXIT_S = 0.5
_LOG_BYTES = 256 * 1024

_ports_given: set[int] = set()
_choosing_port = threading.Lock()


class Response(NamedTuple):
    status: int
    content_type: str
    content: bytes
    elapsed_ms: float


class Server:
    def __init__(self, process: Process, port: int, log: Path, session: Session) -> None:
        self._process, self._port, self._log, self._session = process, port, log, session

    @classmethod
    @contextmanager
    def started(
        cls, command: str, workspace: Workspace, env: Mapping[str, str], session: Session
    ) -> Iterator["Server"]:
        log = workspace.root / "server.log"
        with _free_port() as port:
            env = {**env, "PORT": str(port)}
            with session.processes.in_background(
                shell(command), cwd=workspace.folder, env=env, log=log
            ) as process:
                yield cls(process, port, log, session)

    @property
    def has_exited(self) -> bool:
        return self._process.wait() is not None

    def wait_until_ready(self, path: str | None, timeout_s: float) -> None:
        deadline = time.monotonic() + timeout_s
        while why_not := self._why_not_ready(path, max(deadline - time.monotonic(), _POLL_S)):
            self._session.stop_if_asked()
            if self.has_exited:
                raise self.error(f"The server exited with {self._process.wait()} before it was ready.")
            if time.monotonic() > deadline:
                raise self.error(f"The server was not ready after {timeout_s:g} s (`timeout_s`). {why_not}")
            time.sleep(_POLL_S)

    def post(
        self,
        path: str,
        body: Any,
        headers: Mapping[str, bytes],
        cookies: CookieJar,
        deadline: Callable[[], float],
    ) -> Response:
        """`deadline` may move, or raise. After an error, stop the server: that ends the request too."""
        response = Future[Response]()

        def send() -> None:
            try:
                response.set_result(self._post(path, body, headers, cookies))
            except Exception as error:
                response.set_exception(error)

        threads.start(send, "A request to an `http` agent")
        while not wait([response], _POLL_S).done:
            self._session.stop_if_asked()
            if time.monotonic() > deadline():
                raise TrialError("Timed out: the server did not answer within `timeout_s`.")
        try:
            return response.result()
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            if (code := self._process.wait(_EXIT_S)) is not None:
                raise self.error(f"The server exited with {code}.") from None
            raise self.error(f"The request to the server failed: {error}") from None

    def error(self, cause: str) -> TrialError:
        """With the end of the server's output."""
        output = ""
        with suppress(OSError), self._log.open("rb") as log:
            log.seek(max(0, self._log.stat().st_size - _LOG_BYTES))
            output = output_tail(decode(log.read(), lossy=True), self._session.secrets)
        # Without its number, one cause reads the same in every trial.
        return TrialError(f"{cause}\n{output}".replace(f":{self._port}", ":$PORT").strip())

    def _why_not_ready(self, path: str | None, timeout_s: float) -> str | None:
        try:
            socket.create_connection((_HOST, self._port), timeout_s).close()
            if path is None:
                return None
            with self._client(timeout_s) as client:
                status = client.get(self._url(path)).status_code
        except OSError:
            return f"Nothing listens on {_HOST} at the port in `$PORT`."
        except (httpx.HTTPError, httpx.InvalidURL):
            return f"GET {path} got no response."
        return None if 200 <= status < 300 else f"GET {path} answered {status}."

    def _post(self, path: str, body: Any, headers: Mapping[str, bytes], cookies: CookieJar) -> Response:
        content, sent = bytearray(), [(name.encode(), value) for name, value in headers.items()]
        with self._client(None, cookies) as client:
            started = time.monotonic()
            with client.stream("POST", self._url(path), json=body, headers=sent) as response:
                for chunk in response.iter_bytes():
                    content += chunk
                    if len(content) > limits.STREAM_BYTES:
                        raise TrialError(
                            f"The server sent more than {limits.STREAM_BYTES // limits.MIB} MiB."
                        )
        kind = response.headers.get("content-type", "").lower()
        return Response(response.status_code, kind, bytes(content), (time.monotonic() - started) * 1000)

    def _url(self, path: str) -> str:
        return f"http://{_HOST}:{self._port}{path}"

    @staticmethod
    def _client(timeout_s: float | None, cookies: CookieJar | None = None) -> httpx.Client:
        # Plain HTTP on loopback needs no proxy, and no certificates, which are slow to load.
        return httpx.Client(timeout=timeout_s, cookies=cookies, trust_env=False, verify=False)


@contextmanager
def _free_port() -> Iterator[int]:
    """Never one that a server that is still starting was given: both sides would then be one server."""
    with _choosing_port:
        port = 0
        while not port or port in _ports_given:
            with socket.create_server((_HOST, 0)) as probe:
                port = probe.getsockname()[1]
        _ports_given.add(port)
    try:
        yield port
    finally:
        _ports_given.remove(port)
