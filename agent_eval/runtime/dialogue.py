"""Keeps a child process's stdin open, and answers the lines that it prints."""

import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from agent_eval.core.text import decode


class Dialogue:
    def __init__(self, respond: Callable[[str], str | None]) -> None:
        """`respond` gives what to write after a line, which may be nothing. None closes stdin."""
        self._respond, self._unfinished = respond, bytearray()
        self._pipe: int | None = None
        # The process may print while it does not read, so writing must not hold up our reading.
        self._writer = ThreadPoolExecutor(1)
        self.waited_s = 0.0
        """How long the process has waited for answers."""

    @contextmanager
    def opened(self, first: str) -> Iterator[int]:
        """Gives the process's stdin."""
        stdin, self._pipe = os.pipe()
        try:
            self._send(first)
            yield stdin
        finally:
            os.close(stdin)
            self._send(None)
            self._writer.shutdown(wait=False)

    def hear(self, output: bytes) -> None:
        self._unfinished += output
        if b"\n" not in output:
            return
        *lines, self._unfinished = self._unfinished.split(b"\n")
        for line in lines:
            started = time.monotonic()
            self._send(self._respond(decode(bytes(line), lossy=True)))
            self.waited_s += time.monotonic() - started

    def _send(self, text: str | None) -> None:
        if self._pipe is not None and text is None:
            self._writer.submit(os.close, self._pipe)
            self._pipe = None
        elif self._pipe is not None and text:
            self._writer.submit(_write, self._pipe, text.encode(errors="replace"))


def _write(pipe: int, data: bytes) -> None:
    with suppress(BrokenPipeError), open(pipe, "wb", closefd=False) as file:
        file.write(data)
