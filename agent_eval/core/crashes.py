"""What an error's text says went wrong, and which errors are the same."""

import re

_EXCEPTION = re.compile(
    r"^\W*(Uncaught |Caused by: )?([\w.$]*(Error|Exception)( \[\w+\])?(:|$)|panic:)|^Exception in thread "
)
_TRACEBACK = "Traceback (most recent call last):"
_WORD = re.compile(r"[\w.:/+=-]+")
_VARIES = re.compile(r"\d|/(tmp|temp)|([a-z][A-Z]+[a-z]?){3}", re.ASCII)
_LAST_LINES = 3


def cause_of(error: str) -> str:
    """The line that names the exception, or else the last. Stack frames and notes often follow it."""
    return _exception(error) or error.strip().rpartition("\n")[2].strip()


def signature(error: str) -> str:
    """Equal for errors that differ only in ids, times, addresses, or what was logged before the exception."""
    first, *rest = error.strip().split("\n")
    lines = [first, exception] if (exception := _exception(error)) else [first, *rest[-_LAST_LINES:]]
    return _WORD.sub(
        lambda word: "#" if _VARIES.search(word[0]) else word[0], " ".join(" ".join(lines).split())
    )


def _exception(error: str) -> str | None:
    _, is_python, traceback = error.rpartition(f"\n{_TRACEBACK}\n")
    if is_python:
        # Its class may have any name.
        return next((line.strip() for line in traceback.split("\n") if line[:1].strip()), None)
    return next((line.strip() for line in reversed(error.split("\n")) if _EXCEPTION.match(line)), None)
