"""The start and the end of the process, which take most of the time of a run that evaluates nothing."""

import gc
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from agent_eval.core.errors import FatalError


class _Output(io.FileIO):
    _failed = False

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            # Once only, or the flush at exit fails too. A fault of stderr has nowhere to be reported.
            if isinstance(error, BrokenPipeError) or self._failed or self.fileno() != 1:
                return len(data)
            self._failed = True
            cause = f"Standard output could not be written: {error.strerror}."
            raise FatalError(cause, fix="Redirect it to a place that has room.") from None


def tolerate_closed_output() -> None:
    """A reader that leaves early, as `head` does, must not change the exit code."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is getattr(sys, f"__{name}__"):
            raw = _Output(stream.fileno(), "w", closefd=False) if stream else _Output(os.devnull, "w")
            encoding = stream.encoding if stream else "utf-8"
            setattr(sys, name, io.TextIOWrapper(io.BufferedWriter(raw), encoding, "replace", None, True))


def without_pydantic_plugins() -> None:
    """Searching for them is slow, and one that exports traces would see every case and answer."""
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")


def exit_quickly(code: int) -> NoReturn:
    """The interpreter's own exit frees every object in turn. By now all files and processes are closed."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)


@contextmanager
def without_gc() -> Iterator[None]:
    """For imports. What they make stays to the end, so no collection need search it, not even at exit."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()
