"""What the threads of one run share."""

import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar, cast

from agent_eval.core.errors import FatalError, TrialError
from agent_eval.core.masking import Secrets
from agent_eval.runtime.folders import remove
from agent_eval.runtime.pacing import RateLimiter, RateLimiters
from agent_eval.runtime.processes import Processes
from agent_eval.runtime.signals import interruptible, uninterrupted
from agent_eval.runtime.spend import Spend
from agent_eval.runtime.store import Store

T = TypeVar("T")

_REMOVAL_TRIES = 20


@dataclass(frozen=True)
class Session:
    scratch: Path
    """A private folder, removed when the run ends."""
    secrets: Secrets = field(default_factory=Secrets)
    spend: Spend = field(default_factory=Spend)
    processes: Processes = field(default_factory=Processes)
    store: Store = field(default_factory=Store)
    stopping: threading.Event = field(default_factory=threading.Event)
    """Set when the run ends, so that waits and loops end too."""
    cleanup: ExitStack = field(default_factory=ExitStack)
    agent_calls: list[str] = field(default_factory=list)
    """The case of each call so far."""
    model_calls: list[str] = field(default_factory=list)
    """Of each call so far, "paid" or "replayed"."""
    notes: set[str] = field(default_factory=set)
    """For the report, from a part that has no result to put them in."""
    defers_keys: bool = False
    """A missing key is an error only once a call has to be sent, as something else may answer."""
    rate_limiters: RateLimiters = field(default_factory=RateLimiters)
    _shared: dict[str, Any] = field(default_factory=dict)
    _sharing: threading.Lock = field(default_factory=threading.Lock)

    def shared(self, name: str, opened: Callable[[], T]) -> T:
        """One for all suites and sides. It is closed with the session that first asks for it."""
        with self._sharing:
            if name not in self._shared:
                self._shared[name] = opened()
                self.cleanup.callback(lambda: self._shared.pop(name).close())
            return cast(T, self._shared[name])

    @contextmanager
    def scoped(self) -> Iterator["Session"]:
        """For work on one of many trees: its files and servers last as long as the block."""
        scratch = Path(tempfile.mkdtemp(dir=self.scratch))
        cleanup = self.cleanup.enter_context(ExitStack())
        yield replace(self, scratch=scratch, cleanup=cleanup)
        # After an exception trials may still be running, so the session cleans up when it has ended them.
        cleanup.close()
        remove(scratch)

    def rate_limiter(self, url: str) -> RateLimiter:
        """The same for every address on one server."""
        return self.rate_limiters.of(url, self.stopping)

    def stop_if_asked(self) -> None:
        if self.stopping.is_set():
            raise TrialError("The run was stopped.")

    def key(self, name: str) -> str | None:
        """An API key from the environment, masked from now on."""
        value = os.environ.get(name, "").strip()
        if not value.isascii() or not value.isprintable():
            raise FatalError(f"{name} holds characters that no API key has.", fix="Set it again.")
        self.secrets.add(value)
        if value and (name == "CLAUDE_CODE_OAUTH_TOKEN" or value.startswith("sk-ant-oat")):
            raise FatalError(
                f"{name} holds a Claude subscription token, which only Claude Code may use.",
                fix="Use an API key here, or `type: claude-code`, which also works as a `judge`.",
            )
        return value or None


@contextmanager
def open_session(secrets: Secrets) -> Iterator[Session]:
    """However the block ends, no child process and no file is left."""
    session = Session(Path(tempfile.mkdtemp(prefix="agent-eval-")).resolve(), secrets)
    with interruptible():
        try:
            yield session
        finally:
            with uninterrupted():
                session.stopping.set()
                session.processes.end_all()
                session.cleanup.close()
                _remove_scratch(session.scratch)


def _remove_scratch(scratch: Path) -> None:
    # A thread that was laying out files may write one more before it sees that the run has stopped.
    for _ in range(_REMOVAL_TRIES):
        with suppress(OSError):
            remove(scratch)
            return
        time.sleep(0.05)
