"""The job's log, in which the runner obeys workflow commands."""

import secrets as random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from agent_eval.masking import Secrets

_PROGRESS_EVERY_S = 15
_MESSAGE_CHARACTERS = 4096
_MESSAGE_ESCAPES = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_PROPERTY_ESCAPES = _MESSAGE_ESCAPES | str.maketrans({":": "%3A", ",": "%2C"})


class Log:
    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._last_progress = time.monotonic()

    def annotate(self, level: Literal["notice", "warning", "error"], message: str, **place: object) -> None:
        properties = ",".join(
            f"{name}={self._secrets.mask(str(value)).translate(_PROPERTY_ESCAPES)}"
            for name, value in ({"title": "agent-eval"} | place).items()
        )
        text = self._secrets.mask(message)[:_MESSAGE_CHARACTERS].translate(_MESSAGE_ESCAPES)
        print(f"::{level} {properties}::{text}", flush=True)

    def progress(self, done: int, planned: int) -> None:
        if time.monotonic() - self._last_progress >= _PROGRESS_EVERY_S:
            self._last_progress = time.monotonic()
            print(f"{done} of {planned} trials done", flush=True)


@contextmanager
def commands_stopped() -> Iterator[None]:
    word = random.token_hex(16)
    print(f"::stop-commands::{word}", flush=True)
    try:
        yield
    finally:
        print(f"\n::{word}::", flush=True)
