"""How far a run has come, and whether it had to stop. All of its stages share one."""

from agent_eval.core.errors import FatalError
from agent_eval.core.options import Progress
from agent_eval.runtime.session import Session


class RunStatus:
    def __init__(self, session: Session, progress: Progress | None = None) -> None:
        self._stopping, self._progress = session.stopping, progress
        self._done = self._total = 0
        self.reused = 0
        self.stopped_by: FatalError | None = None
        """What ended the trials early. Those that did end still count."""
        if progress:
            session.rate_limiters.on_wait = lambda reason: progress(self._done, self._total, reason)

    def count(self, *, done: int = 0, total: int = 0, reused: int = 0) -> None:
        self._done += done
        self._total += total
        self.reused += reused
        if self._progress:
            self._progress(self._done, self._total)

    def stop(self, error: FatalError) -> None:
        self.stopped_by = self.stopped_by or error
        self._stopping.set()
