"""Runs the product's entry points, each in a process of its own.

Most of a short run goes on imports, so the process is forked from a server that has done them.
`AGENT_EVAL_TEST_NO_FORK=1` starts a new interpreter for every command instead.
"""

import atexit
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections import deque
from pathlib import Path

LOCALE = {"LANG": "C.UTF-8"}
TIMEOUT_S = 300
_READ_AT_START_UP = ("PYTHON", "LANG", "LC_", "LD_", "TZ")


class _ForkServer:
    def __init__(self):
        self._control, theirs = socket.socketpair()
        self._replies = self._control.makefile()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-I", Path(__file__).with_name("fork_server.py"), str(theirs.fileno())],
                env=LOCALE,
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )
        atexit.register(self._close)

    def run(self, argv, cwd, env):
        reading, writing = os.pipe()
        with tempfile.TemporaryFile("w+") as request:
            json.dump({"argv": argv, "cwd": str(cwd), "env": env}, request, default=os.fspath)
            request.seek(0)
            socket.send_fds(self._control, [b"."], [request.fileno(), writing])
        os.close(writing)
        pid = int(self._replies.readline())
        timer = threading.Timer(TIMEOUT_S, os.kill, [pid, signal.SIGKILL])
        timer.start()
        try:
            with open(reading) as output:  # noqa: PTH123
                log = output.read()
            return subprocess.CompletedProcess(argv, int(self._replies.readline()), log)
        finally:
            timer.cancel()

    def _close(self):
        self._replies.close()
        self._control.close()
        self._process.wait()


# Two servers take turns. Their hash seeds differ, so a result that depends on a set's order still shows.
_idle = deque([None, None])


def run_product(command, *, cwd, env, fork=True):
    """`command` starts a Python script, directly or with `python -I`. `stdout` gets both output streams."""
    command = list(map(str, command))
    start_up = {name: value for name, value in env.items() if name.startswith(_READ_AT_START_UP)}
    if not fork or start_up != LOCALE or os.environ.get("AGENT_EVAL_TEST_NO_FORK"):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.run(command, cwd=cwd, env=env, text=True, timeout=TIMEOUT_S, **streams)
    server = (_idle.popleft() if _idle else None) or _ForkServer()
    done = server.run(command[2:] if command[:2] == [sys.executable, "-I"] else command, cwd, env)
    _idle.append(server)
    return done
