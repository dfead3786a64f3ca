"""What can go wrong, sorted by what the run does about it."""


class Problem(Exception):
    """The run cannot go on. Says where, why and what to do."""

    def __init__(
        self, cause: str, *, fix: str | None = None, path: str | None = None, line: int | None = None
    ) -> None:
        super().__init__(cause)
        self.cause, self.fix, self.path, self.line = cause, fix, path, line

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.path, self.line) if part)
        return " ".join(part for part in (place and f"{place}:", self.cause, self.fix) if part)


class TrialError(Exception):
    """One trial could not be measured: it is neither a pass nor a failure."""


class PassingFault(TrialError):
    """A rate limit, a 5xx or a lost connection, which is worth another try."""

    def __init__(self, cause: str, *, retry_after_s: float | None = None) -> None:
        super().__init__(cause)
        self.retry_after_s = retry_after_s
