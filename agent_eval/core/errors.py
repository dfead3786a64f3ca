"""What can go wrong, sorted by what the run does about it."""

import logging
import traceback
from pathlib import Path

_log = logging.getLogger(__name__)


class FatalError(Exception):
    """The run cannot go on. Says where, why and what to do."""

    kind = "run-error"
    """Of the finding that reports it."""

    def __init__(
        self, cause: str, *, fix: str | None = None, path: str | None = None, line: int | None = None
    ) -> None:
        super().__init__(cause)
        self.cause, self.fix, self.path, self.line = cause, fix, path, line

    @staticmethod
    def of(error: BaseException) -> "FatalError":
        """Whatever ended a run, in words for its user. The debug log gets its traceback."""
        _log.debug("Stopped by this error:", exc_info=error)
        if isinstance(error, FatalError):
            return error
        if isinstance(error, KeyboardInterrupt):
            return FatalError("The run was interrupted before it had a verdict.", fix="Run it again.")
        if isinstance(error, OSError | TrialError):
            return FatalError(str(error))
        if isinstance(error, MemoryError) or "can't start new thread" in str(error):
            fix = "Lower `concurrency`, or raise the limit on memory or processes (`ulimit -a`)."
            return FatalError("The system gave the run no more memory or threads.", fix=fix)
        place = traceback.extract_tb(error.__traceback__)[-1]
        cause = (
            f"Internal error in {Path(place.filename).name}:{place.lineno}: {type(error).__name__}: {error}"
        )
        return FatalError(
            cause, fix="This is a bug in agent-eval. Run again with `--debug`, and report the log."
        )

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.path, self.line) if part)
        return " ".join(part for part in (place and f"{place}:", self.cause, self.fix) if part)


class KeyNeeded(FatalError):
    """A call has to go to the model, and there is no key for it."""

    kind = "key-needed"


class TrialError(Exception):
    """One trial could not be measured: it is neither a pass nor a failure."""


class TransientError(TrialError):
    """A rate limit, a 5xx or a lost connection, which is worth another try."""

    def __init__(self, cause: str, *, status: int | None = None, retry_after_s: float | None = None) -> None:
        super().__init__(cause)
        self.status, self.retry_after_s = status, retry_after_s
