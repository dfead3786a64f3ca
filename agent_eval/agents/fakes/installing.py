"""Puts a case's fakes into a workspace, and listens for their calls."""

import json
import os
import select
import shlex
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from agent_eval.agents.fakes import stub
from agent_eval.agents.fakes.settings import Fakes
from agent_eval.agents.programs.log import json_lines, relative
from agent_eval.core import limits
from agent_eval.core.errors import TrialError
from agent_eval.core.transcript import SeenCall
from agent_eval.runtime import threads
from agent_eval.workspaces.workspace import Workspace

# A login shell's /etc/profile may set PATH anew. These are read after it.
_STARTUP_FILES = (".profile", ".bashrc", ".zshenv", ".zprofile", ".zshrc")
_READ_IN_PLACE_OF_PROFILE = (".bash_profile", ".bash_login")
_START_TOOL_SERVER = (
    "import sys; sys.path[:] = {path!a}; "
    "from agent_eval.agents.fakes.tool_server import main; sys.exit(main(*sys.argv[1:]))"
)


class CallListener:
    def __init__(self, workspace: Workspace) -> None:
        # TMPDIR is the one place outside the project that the programs' sandboxes leave open.
        self.pipe = workspace.temp / ".agent-eval-calls"
        os.mkfifo(self.pipe)
        self._descriptor = os.open(self.pipe, os.O_RDWR | os.O_NONBLOCK)
        self._folder, self._received, self._lock = str(workspace.folder), bytearray(), threading.Lock()
        self._is_open = True
        self.served_tools = False
        """Whether `calls` has ever found that the program behind `$AGENT_EVAL_TOOLS` was started."""
        self._thread = threads.start(self._listen, "A case with `fakes`")

    def calls(self) -> list[SeenCall]:
        """All since the last `clear`, in order."""
        self._receive()
        if len(self._received) > limits.STREAM_BYTES:
            raise TrialError(f"The calls to fakes are over {limits.STREAM_BYTES // limits.MIB} MiB.")
        if not self.pipe.is_fifo():
            raise TrialError("The trial emptied `$TMPDIR`, through which calls to fakes are recorded.")
        records = json_lines(self._received.decode(errors="replace"))
        self.served_tools |= any("started" in each for each in records)
        return [
            SeenCall(
                call["name"],
                relative(call["args"], self._folder),
                result=call["result"],
                is_error=call["failed"],
                fake="answered" if call["fits"] else "unmatched",
                ended_at=call["at"],
            )
            for call in records
            if "started" not in call
        ]

    def clear(self) -> None:
        self._receive()
        self._received.clear()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Calls that are made in this block are left out."""
        self._receive()
        size = len(self._received)
        yield
        self._receive()
        del self._received[size:]

    def close(self) -> None:
        self._is_open = False
        self._receive()
        os.write(self._descriptor, b"\n")  # Wakes the thread.
        self._thread.join()
        os.close(self._descriptor)

    def _listen(self) -> None:
        """A pipe holds little, and a fake would wait while it is full."""
        waiting = select.poll()
        waiting.register(self._descriptor, select.POLLIN)
        while self._is_open:
            waiting.poll(1000)
            self._receive()

    def _receive(self) -> None:
        with self._lock:
            try:
                while chunk := os.read(self._descriptor, 65536):
                    self._received += chunk if len(self._received) <= limits.STREAM_BYTES else b""
            except BlockingIOError:
                return


@contextmanager
def installed_fakes(fakes: Fakes, workspace: Workspace) -> Iterator[CallListener]:
    listener = CallListener(workspace)
    try:
        workspace.fake_commands.mkdir(parents=True)
        settings = workspace.fake_commands.with_name("settings.json")
        settings.write_text(json.dumps(fakes.model_dump() | {"pipe": str(listener.pipe)}), encoding="ascii")
        for name in fakes.commands:
            _write_program(workspace.fake_commands / name, "-S", stub.__file__, str(settings), name)
        if fakes.tools:
            path = [str(Path(__file__).parents[3]), *filter(os.path.isabs, sys.path)]
            _write_program(workspace.fake_tools, "-c", _START_TOOL_SERVER.format(path=path), str(settings))
        keep_first_on_path(workspace)
        yield listener
    finally:
        listener.close()


def keep_first_on_path(workspace: Workspace) -> None:
    """Makes the last word of each shell's start-up files put the fakes first."""
    line = f'\nexport PATH={shlex.quote(str(workspace.fake_commands))}:"$PATH"\n'
    present = (name for name in _READ_IN_PLACE_OF_PROFILE if (workspace.home / name).is_file())
    for name in (*_STARTUP_FILES, *present):
        file = workspace.home / name
        content = file.read_bytes() if file.is_file() else b""
        file.unlink(missing_ok=True)  # It may be a link to a file that is not the trial's.
        file.write_bytes(content.removesuffix(os.fsencode(line)) + os.fsencode(line))


def _write_program(path: Path, *python_arguments: str) -> None:
    command = shlex.join([sys.executable, "-I", *python_arguments])
    path.write_bytes(os.fsencode(f'#!/bin/sh\nexec {command} "$@"\n'))
    path.chmod(0o755)
