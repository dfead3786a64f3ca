"""Sets up this process, for the command and for the action."""

import atexit
import gc
import io
import os
import sys
from typing import Any

from agent_eval.core.errors import FatalError
from agent_eval.runtime import threads


def set_up() -> None:
    _tolerate_closed_output()
    # Imports take most of a short run, and what they make stays. So collect seldom, and not at the end.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    threads.fit_into_address_space()
    # A plugin that exports traces would see every case and answer.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")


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


def _tolerate_closed_output() -> None:
    """A reader that leaves early, as `head` does, must not change the exit code."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is getattr(sys, f"__{name}__"):
            raw = _Output(stream.fileno(), "w", closefd=False) if stream else _Output(os.devnull, "w")
            encoding = stream.encoding if stream else "utf-8"
            setattr(sys, name, io.TextIOWrapper(io.BufferedWriter(raw), encoding, "replace", None, True))
