"""The parent of every process that the gate starts. It runs with `python -I -S`, so it has only the standard
library.

It forks once for each command. That copy adopts the command's orphans, so it can end the whole tree and no
other process. It does so when its socket closes, which also happens if the gate is killed.
"""

import ctypes
import json
import os
import select
import signal
import socket
import sys
from contextlib import suppress
from typing import Any, NoReturn

if __name__ == "__main__":
    sys.path.append(sys.argv[1])

from agent_eval.runtime import exec_redirect

_PR_SET_CHILD_SUBREAPER = 36
_LIBC = ctypes.CDLL(None)


def main() -> None:
    """Each request is a socket for that command, and its stdin, stdout and stderr."""
    requests = socket.socket(fileno=0)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    requests.send(b".")
    while descriptors := socket.recv_fds(requests, 1, 4)[1]:
        if not os.fork():
            try:
                os.dup2(1, 0)  # Only the first process holds `requests`.
                _supervise(socket.socket(fileno=descriptors[0]), descriptors[1:])
            finally:
                os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)


def _supervise(gate: socket.socket, streams: list[int]) -> None:
    """The gate sends the command as a line of JSON. A further byte ends the command's process group."""
    gate.set_inheritable(False)
    command = json.loads(gate.makefile("rb").readline())
    signals, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    signal.signal(signal.SIGCHLD, lambda number, frame: None)
    if sys.platform == "linux":
        _LIBC.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        redirect = exec_redirect.start(command)
    except OSError as error:
        _tell(
            gate, error=f"This system does not let fakes replace real programs (seccomp: {error.strerror})."
        )
        return
    child = os.fork() or _become(command, streams, gate)
    for stream in streams:
        os.close(stream)
    waiting = select.poll()
    for source in (gate.fileno(), signals, *([redirect.listener] if redirect else [])):
        waiting.register(source, select.POLLIN)
    try:
        while True:
            for ready, _ in waiting.poll():
                if ready == signals:
                    os.read(signals, 4096)
                    _reap(child, gate)
                elif ready == gate.fileno():
                    if not gate.recv(1):
                        return
                    _kill(-child)
                elif redirect and (problem := redirect.answer()):
                    _tell(gate, error=problem)
    finally:
        _kill(-child)
        # Only its own children, whose ids cannot be reused. Their children then become its own.
        while killed := list(filter(_kill, _children())):
            for pid in killed:
                os.waitpid(pid, 0)


def _become(command: dict[str, Any], streams: list[int], gate: socket.socket) -> NoReturn:
    try:
        os.setsid()
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
            os.close(stream)
        for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored, signal.SIG_DFL)
        os.chdir(command["cwd"])
        os.execvpe(command["argv"][0], command["argv"], command["env"])
    except (OSError, ValueError) as error:
        _tell(gate, error=f"Could not start {command['argv'][0]}: {error}")
    finally:
        os._exit(127)


def _reap(child: int, gate: socket.socket) -> None:
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child:
                _tell(gate, code=os.waitstatus_to_exitcode(ended[1]))


def _children() -> list[int]:
    try:
        os.waitpid(-1, os.WNOHANG)
        os.waitpid(-1, os.WNOHANG)  # Usually there was only the command, and this raises.
        names = os.listdir("/proc")  # noqa: PTH208
    except OSError:
        return []
    return [int(name) for name in names if name.isdigit() and _parent_of(name) == os.getpid()]


def _parent_of(pid: str) -> int | None:
    with suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as file:  # noqa: PTH123
        return int(file.read().rpartition(b")")[2].split()[1])
    return None


def _kill(pid: int) -> bool:
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, signal.SIGKILL)
        return True
    return False


def _tell(gate: socket.socket, **news: object) -> None:
    # A gate that no longer reads must not hold up the end of the tree.
    with suppress(OSError):
        gate.send(f"{json.dumps(news)}\n".encode(), socket.MSG_DONTWAIT)


if __name__ == "__main__":
    main()
