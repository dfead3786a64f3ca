"""The job's log, in which the runner obeys workflow commands."""

import secrets as random
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Literal

from agent_eval.core.errors import FatalError
from agent_eval.core.masking import Secrets
from agent_eval.report.progress import SECONDS_BETWEEN_LINES, ProgressLines

_MESSAGE_CHARACTERS = 4096
_MESSAGE_ESCAPES = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_PROPERTY_ESCAPES = _MESSAGE_ESCAPES | str.maketrans({":": "%3A", ",": "%2C"})


class Log:
    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self.progress = ProgressLines(partial(print, flush=True), first_after_s=SECONDS_BETWEEN_LINES)

    def annotate(self, level: Literal["notice", "warning", "error"], message: str, **place: object) -> None:
        properties = ",".join(
            f"{name}={self._secrets.mask(str(value)).translate(_PROPERTY_ESCAPES)}"
            for name, value in ({"title": "agent-eval"} | place).items()
        )
        text = self._secrets.mask(message)[:_MESSAGE_CHARACTERS].translate(_MESSAGE_ESCAPES)
        print(f"::{level} {properties}::{text}", flush=True)

    @contextmanager
    def warning_on_failure(self, words: str) -> Iterator[None]:
        """For a step that the run can do without."""
        try:
            yield
        except FatalError as problem:
            self.annotate("warning", f"{words} {problem}")


@contextmanager
def commands_stopped() -> Iterator[None]:
    word = random.token_hex(16)
    print(f"::stop-commands::{word}", flush=True)
    try:
        yield
    finally:
        print(f"\n::{word}::", flush=True)
