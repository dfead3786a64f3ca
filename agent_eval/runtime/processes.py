"""Runs child processes so that none outlives its trial."""

import json
import os
import selectors
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agent_eval.core import limits
from agent_eval.core.errors import TrialError
from agent_eval.core.masking import Secrets
from agent_eval.core.text import decode
from agent_eval.runtime.dialogue import Dialogue

_STDERR_KEPT_BYTES = 256 * 1024
_SHOWN_CHARACTERS = 1500
_POLL_S, _WRITE_POLL_S = 0.05, 0.002
_END_S = 10
_ENDED = {"ended": True, "code": -signal.SIGKILL}
_SUPERVISOR = Path(__file__).with_name("supervisor.py")


@dataclass(frozen=True)
class ProcessResult:
    code: int
    stdout: str
    """Lossy, like `stderr`. For a check or a model, pass `stdout_bytes` to `decode_output`."""
    stderr: str
    elapsed_ms: float
    stdout_bytes: bytes = field(default=b"", repr=False)


class TimedOut(TrialError):
    def __init__(self, timeout_s: float, output: ProcessResult) -> None:
        super().__init__(f"Timed out after {timeout_s:g} s (`timeout_s`).")
        self.output = output
        """What the process had written by then."""


def output_tail(output: str, secrets: Secrets) -> str:
    """The end of a program's output, which usually says why it failed."""
    return secrets.mask(output).strip()[-_SHOWN_CHARACTERS:]


def shell(command: str) -> list[str]:
    return ["/bin/sh", "-c", command]


class Process:
    """A command and all that it starts, under a copy of `supervisor.py`."""

    def __init__(self, supervisor: socket.socket) -> None:
        self._supervisor, self._received, self._lock = supervisor, b"", threading.Lock()
        self._news: dict[str, Any] = {}

    def wait(self, timeout_s: float = 0) -> int | None:
        """The command's exit code, or None if it still runs."""
        self._listen(timeout_s, until="code")
        return self._news.get("code")

    def require_no_error(self) -> None:
        if "error" in self._news:
            raise TrialError(self._news["error"])

    def end_group(self) -> None:
        with suppress(OSError):
            self._supervisor.send(b"\n")

    def end(self) -> None:
        """Returns when the whole tree has ended."""
        with suppress(OSError):
            self._supervisor.shutdown(socket.SHUT_WR)
        self._listen(_END_S, until="ended")
        with self._lock:
            self._news = _ENDED | self._news
            self._supervisor.close()

    def _listen(self, timeout_s: float, until: str) -> None:
        with self._lock, suppress(TimeoutError, BlockingIOError):
            while until not in self._news and "ended" not in self._news:
                self._supervisor.settimeout(timeout_s)
                chunk = b""
                with suppress(ConnectionResetError):
                    chunk = self._supervisor.recv(65536)
                *lines, self._received = (self._received + chunk).split(b"\n")
                for news in map(json.loads, lines) if chunk else [_ENDED]:
                    self._news = news | self._news


@dataclass
class _Scope:
    fakes: Path | None
    processes: list[Process] = field(default_factory=list)


class Processes:
    def __init__(self) -> None:
        self._running: set[Process] = set()
        self._scopes: dict[Path, _Scope] = {}
        self._ended = False
        self._lock = threading.Lock()
        self._supervisor: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    @contextmanager
    def scope(self, folder: Path, fakes: Path | None = None) -> Iterator[None]:
        """For the commands that are run in `folder`. A daemon that one starts lives until the block ends.
        Each program in `fakes` is started in place of any other of its name."""
        scope = self._scopes[folder] = _Scope(fakes)
        try:
            yield
        finally:
            del self._scopes[folder]
            for process in scope.processes:
                self._end(process)
        for process in scope.processes:
            process.require_no_error()

    def keep_daemons(self, folder: Path) -> None:
        """A scope that lasts until `end_all`."""
        self._scopes[folder] = _Scope(None)

    def run(
        self,
        argv: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str],
        timeout_s: float,
        stdin: str = "",
        max_stdout_bytes: int = limits.STREAM_BYTES,
        extra_s: Callable[[], float] = lambda: 0,
        dialogue: Dialogue | None = None,
    ) -> ProcessResult:
        """`extra_s` is polled for time to add to the timeout. It may raise, to end the process."""
        with ExitStack() as stack:
            source = stack.enter_context(dialogue.opened(stdin) if dialogue else _file_of(stdin))
            with ExitStack() as write_ends:
                out, err = (_pipe(stack, write_ends) for _ in range(2))
                process = stack.enter_context(self._started(argv, cwd, env, [source, out[1], err[1]]))
            launched = time.monotonic()

            def started() -> float:
                return launched + (dialogue.waited_s if dialogue else 0)

            code, stdout, stderr = _collect(
                process, out[0], err[0], lambda: started() + timeout_s + extra_s(), max_stdout_bytes, dialogue
            )
            elapsed_ms = (time.monotonic() - started()) * 1000
        process.require_no_error()
        texts = decode(stdout, lossy=True), decode(stderr, lossy=True)
        done = ProcessResult(-signal.SIGKILL if code is None else code, *texts, elapsed_ms, stdout)
        if code is None:
            raise TimedOut(timeout_s, done)
        return done

    @contextmanager
    def in_background(
        self, argv: Sequence[str], *, cwd: Path, env: Mapping[str, str], log: Path
    ) -> Iterator[Process]:
        """It runs until the block ends, with its output in `log`."""
        with (
            log.open("wb") as file,
            _file_of("") as stdin,
            self._started(argv, cwd, env, [stdin, file.fileno(), file.fileno()]) as process,
        ):
            yield process

    def end_all(self) -> None:
        with self._lock:
            self._ended = True
        for process in self._running.copy():
            self._end(process)
        if self._supervisor:
            self._supervisor[1].close()
            self._supervisor[0].wait()

    def _end(self, process: Process) -> None:
        process.end()
        self._running.discard(process)

    @contextmanager
    def _started(
        self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], streams: Sequence[int]
    ) -> Iterator[Process]:
        scope = self._scopes.get(cwd)
        fakes = scope and scope.fakes and str(scope.fakes)
        command = {"argv": list(argv), "cwd": str(cwd.absolute()), "env": dict(env), "fakes": fakes}
        with self._lock:
            if self._ended:
                raise TrialError("The run was stopped.")
            try:
                self._supervisor = self._supervisor or _start_supervisor()
                ours, theirs = socket.socketpair()
                with theirs:
                    socket.send_fds(self._supervisor[1], [b"."], [theirs.fileno(), *streams])
                ours.sendall(f"{json.dumps(command)}\n".encode())
            except OSError as error:
                raise TrialError(f"Could not start {argv[0]}: {error}") from None
            self._running.add(process := Process(ours))
        try:
            yield process
        finally:
            if scope:
                process.end_group()
                scope.processes.append(process)
            else:
                self._end(process)


def _pipe(read_ends: ExitStack, write_ends: ExitStack) -> tuple[int, int]:
    ends = os.pipe()
    read_ends.callback(os.close, ends[0])
    write_ends.callback(os.close, ends[1])
    return ends


@contextmanager
def _file_of(text: str) -> Iterator[int]:
    with tempfile.TemporaryFile() as file:
        file.write(text.encode(errors="replace"))
        file.seek(0)
        yield file.fileno()


def _start_supervisor() -> tuple[subprocess.Popen[bytes], socket.socket]:
    ours, theirs = socket.socketpair()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-I", "-S", str(_SUPERVISOR), str(_SUPERVISOR.parents[2])],
            cwd="/",
            # It must load the same libraries, and encode file names in the same way.
            env={
                name: value for name, value in os.environ.items() if name.startswith(("LD_", "LC_", "LANG"))
            },
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    ours.recv(1)  # Its start is no part of the first command's time.
    return process, ours


def _collect(
    process: Process,
    out: int,
    err: int,
    deadline: Callable[[], float],
    max_stdout_bytes: int,
    dialogue: Dialogue | None,
) -> tuple[int | None, bytes, bytes]:
    """Like `communicate`, but bounded in memory, and not held up by a background child's open pipe.

    The exit code is None at a timeout."""
    stdout, stderr = bytearray(), bytearray()
    with selectors.DefaultSelector() as pipes:
        pipes.register(out, selectors.EVENT_READ, stdout)
        pipes.register(err, selectors.EVENT_READ, stderr)
        while pipes.get_map():
            if time.monotonic() > deadline():
                return None, bytes(stdout), bytes(stderr)
            exited = process.wait() is not None
            is_writing = not exited and dialogue is not None and dialogue.write_more()
            ready = pipes.select(_WRITE_POLL_S if is_writing else _POLL_S)
            if exited and not ready:
                break
            for pipe, _ in ready:
                if chunk := os.read(pipe.fd, 65536):
                    pipe.data.extend(chunk)
                    if dialogue and pipe.data is stdout:
                        dialogue.hear(chunk)
                else:
                    pipes.unregister(pipe.fileobj)
            del stderr[:-_STDERR_KEPT_BYTES]
            if len(stdout) > max_stdout_bytes:
                raise TrialError(f"The output is over the limit of {max_stdout_bytes // limits.MIB} MiB.")
    return process.wait(max(deadline() - time.monotonic(), _POLL_S)), bytes(stdout), bytes(stderr)
