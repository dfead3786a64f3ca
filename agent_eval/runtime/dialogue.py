"""Keeps a child process's stdin open, and answers the lines that it prints."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from agent_eval.core.text import decode


class Dialogue:
    def __init__(self, respond: Callable[[str], str | None]) -> None:
        """`respond` gives what to write after a line, which may be nothing. None closes stdin."""
        self._respond, self._unfinished, self._unsent = respond, bytearray(), bytearray()
        self._pipe: int | None = None
        self._has_ended = False
        self.waited_s = 0.0
        """How long the process has waited for answers."""

    @contextmanager
    def opened(self, first: str) -> Iterator[int]:
        """Gives the process's stdin."""
        stdin, self._pipe = os.pipe()
        # The process may print while it does not read, so writing must not hold up our reading.
        os.set_blocking(self._pipe, False)
        self._unsent, self._has_ended = bytearray(), False
        try:
            self._send(first)
            yield stdin
        finally:
            os.close(stdin)
            self._close()

    def hear(self, output: bytes) -> None:
        self._unfinished += output
        if b"\n" not in output:
            return
        *lines, self._unfinished = self._unfinished.split(b"\n")
        for line in lines:
            started = time.monotonic()
            self._send(self._respond(decode(bytes(line), lossy=True)))
            self.waited_s += time.monotonic() - started

    def write_more(self) -> bool:
        """Writes as much as the pipe takes, and says whether anything is left."""
        if self._pipe is not None and self._unsent:
            with suppress(BlockingIOError):
                del self._unsent[: os.write(self._pipe, self._unsent)]
        if self._has_ended and not self._unsent:
            self._close()
        return bool(self._unsent)

    def _send(self, text: str | None) -> None:
        if text is None:
            self._has_ended = True
        elif not self._has_ended:
            self._unsent += text.encode(errors="replace")
        self.write_more()

    def _close(self) -> None:
        if self._pipe is not None:
            os.close(self._pipe)
            self._pipe = None
