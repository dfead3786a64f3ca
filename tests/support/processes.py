"""Runs the product's entry points, each in a process of its own.

Most of a short run goes on imports, so the process is forked from a server that has done them.
`AGENT_EVAL_TEST_NO_FORK=1` starts a new interpreter for every command instead.
"""

import atexit
import io
import json
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import deque
from contextlib import suppress
from functools import partial
from pathlib import Path

from tests.support.fork_server import set_limits

LOCALE = {"LANG": "C.UTF-8"}
TIMEOUT_S = 300
_READ_AT_START_UP = ("PYTHON", "LANG", "LC_", "LD_", "TZ")


class _ForkServer:
    def __init__(self):
        self._control, theirs = socket.socketpair()
        self._replies = self._control.makefile("rb", buffering=0)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-I", Path(__file__).with_name("fork_server.py"), str(theirs.fileno())],
                env=LOCALE,
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )
        atexit.register(self._close)

    def run(self, argv, cwd, env, limits, timeout_s):
        reading, writing = os.pipe()
        with tempfile.TemporaryFile("w+") as request:
            fields = {"argv": argv, "cwd": cwd, "env": env, "limits": list(limits.items())}
            json.dump(fields, request, default=os.fspath)
            request.seek(0)
            socket.send_fds(self._control, [b"."], [request.fileno(), writing])
        os.close(writing)
        pid = int(self._replies.readline())
        deadline, log = time.monotonic() + timeout_s, io.BytesIO()

        def wait_for(source):
            if not select.select([source], [], [], max(0, deadline - time.monotonic()))[0]:
                raise subprocess.TimeoutExpired(argv, timeout_s, log.getvalue())
            return True

        try:
            while wait_for(reading) and (chunk := os.read(reading, 65536)):
                log.write(chunk)
            wait_for(self._replies)
        except BaseException:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
            raise
        finally:
            os.close(reading)
            code = self._replies.readline()
        log.seek(0)
        return subprocess.CompletedProcess(argv, int(code), io.TextIOWrapper(log, "utf-8").read())

    def _close(self):
        self._replies.close()
        self._control.close()
        self._process.wait()


# Two servers take turns. Their hash seeds differ, so a result that depends on a set's order still shows.
_idle = deque([None, None])


def run_product(command, *, cwd, env, fork=True, limits=None, timeout_s=TIMEOUT_S):
    """`command` starts a Python script, directly or with `python -I`. `stdout` gets both output streams.

    `limits` has a value for each `resource.RLIMIT_*`. What the server has imported counts as memory in use.
    """
    command = list(map(str, command))
    start_up = {name: value for name, value in env.items() if name.startswith(_READ_AT_START_UP)}
    if not fork or start_up != LOCALE or os.environ.get("AGENT_EVAL_TEST_NO_FORK"):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        limit = partial(set_limits, limits.items()) if limits else None
        return subprocess.run(
            command, cwd=cwd, env=env, encoding="utf-8", timeout=timeout_s, preexec_fn=limit, **streams
        )
    server = (_idle.popleft() if _idle else None) or _ForkServer()
    script = command[2:] if command[:2] == [sys.executable, "-I"] else command
    done = server.run(script, cwd, env, limits or {}, timeout_s)
    _idle.append(server)
    return done
