"""Runs child processes so that none outlives its trial."""

import os
import re
import selectors
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from agent_eval.core import limits
from agent_eval.core.errors import TrialError
from agent_eval.core.masking import Secrets
from agent_eval.core.text import decode
from agent_eval.runtime.dialogue import Dialogue

_STDERR_KEPT_BYTES = 256 * 1024
_SHOWN_CHARACTERS = 1500
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_POLL_S, _WRITE_POLL_S = 0.05, 0.002
# Each line lists the process groups that are running. The input ends when this program does.
_WATCHDOG = 'while read -r line; do groups=$line; done; for group in $groups; do kill -9 "-$group"; done'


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


def crash_tail(output: str, secrets: Secrets) -> str:
    """Without its random ids, an agent's error reads the same in every trial, and is reported once."""
    return _UUID.sub("<id>", output_tail(output, secrets))


def shell(command: str) -> list[str]:
    return ["/bin/sh", "-c", command]


class Processes:
    def __init__(self) -> None:
        self._running: set[subprocess.Popen[bytes]] = set()
        self._ended = False
        self._lock = threading.Lock()
        self._watchdog: subprocess.Popen[bytes] | None = None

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
        with (
            dialogue.opened(stdin) if dialogue else _file_of(stdin) as source,
            self._started(argv, cwd, env, source) as process,
        ):
            launched = time.monotonic()

            def started() -> float:
                return launched + (dialogue.waited_s if dialogue else 0)

            code, stdout, stderr = _collect(
                process, lambda: started() + timeout_s + extra_s(), max_stdout_bytes, dialogue
            )
            elapsed_ms = (time.monotonic() - started()) * 1000
        texts = decode(stdout, lossy=True), decode(stderr, lossy=True)
        done = ProcessResult(process.returncode, *texts, elapsed_ms, stdout)
        if code is None:
            raise TimedOut(timeout_s, done)
        return done

    @contextmanager
    def in_background(
        self, argv: Sequence[str], *, cwd: Path, env: Mapping[str, str], log: Path
    ) -> Iterator[subprocess.Popen[bytes]]:
        """It runs until the block ends, with its output in `log`."""
        with (
            log.open("wb") as file,
            self._started(argv, cwd, env, subprocess.DEVNULL, file.fileno()) as process,
        ):
            yield process

    def end_all(self) -> None:
        with self._lock:
            self._ended = True
            for process in self._running:
                _end_group(process)
                process.wait()
            self._running.clear()
            if self._watchdog:
                self._watchdog.communicate(b"\n")
                self._watchdog = None

    def _tell_watchdog(self) -> None:
        """It ends the children if this program is killed and cannot."""
        if self._watchdog and self._watchdog.stdin:
            with suppress(BrokenPipeError):
                self._watchdog.stdin.write(f"{' '.join(str(each.pid) for each in self._running)}\n".encode())

    @contextmanager
    def _started(
        self,
        argv: Sequence[str],
        cwd: Path,
        env: Mapping[str, str],
        stdin: int,
        output: int = subprocess.PIPE,
    ) -> Iterator[subprocess.Popen[bytes]]:
        with self._lock:
            if self._ended:
                raise TrialError("The run was stopped.")
            try:
                self._watchdog = self._watchdog or _start_watchdog()
                process = subprocess.Popen(
                    argv,
                    cwd=cwd,
                    env=env,
                    stdin=stdin,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
            except (OSError, ValueError) as error:
                raise TrialError(f"Could not start {argv[0]}: {error}") from None
            self._running.add(process)
            self._tell_watchdog()
        with process:
            try:
                yield process
            finally:
                with self._lock:
                    _end_group(process)
                    self._running.discard(process)
                    self._tell_watchdog()


@contextmanager
def _file_of(text: str) -> Iterator[int]:
    with tempfile.TemporaryFile() as file:
        file.write(text.encode(errors="replace"))
        file.seek(0)
        yield file.fileno()


def _start_watchdog() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        shell(_WATCHDOG),
        bufsize=0,
        cwd="/",
        env={},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def _collect(
    process: subprocess.Popen[bytes],
    deadline: Callable[[], float],
    max_stdout_bytes: int,
    dialogue: Dialogue | None,
) -> tuple[int | None, bytes, bytes]:
    """Like `communicate`, but bounded in memory, and not held up by a background child's open pipe.

    The exit code is None at a timeout."""
    assert process.stdout and process.stderr
    stdout, stderr = bytearray(), bytearray()
    with selectors.DefaultSelector() as pipes:
        pipes.register(process.stdout, selectors.EVENT_READ, stdout)
        pipes.register(process.stderr, selectors.EVENT_READ, stderr)
        while pipes.get_map():
            if time.monotonic() > deadline():
                return None, bytes(stdout), bytes(stderr)
            exited = process.poll() is not None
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
    with suppress(subprocess.TimeoutExpired):
        process.wait(max(deadline() - time.monotonic(), _POLL_S))
    return process.returncode, bytes(stdout), bytes(stderr)


def _end_group(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
