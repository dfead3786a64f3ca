"""Regular expressions from users, with a limit on their time."""

import re
from functools import lru_cache
from typing import Annotated

from pydantic import AfterValidator

from agent_eval.core import limits
from agent_eval.core.errors import TrialError
from agent_eval.core.schema import Phrase, invalid

# An escape, a set, a counted repeat, or any one character.
_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]?|\{([0-9]{1,20})(?:,[0-9]*)?\}|.", re.DOTALL)


def search(pattern: str, text: str, *, ignore_case: bool = False, by_line: bool = False) -> bool:
    import regex

    if cause := _too_large(pattern):
        raise TrialError(cause)
    flags = (regex.IGNORECASE if ignore_case else 0) | (regex.MULTILINE if by_line else 0)
    try:
        return bool(regex.search(pattern, text, flags, timeout=limits.REGEX_SECONDS))
    except TimeoutError:
        raise TrialError(
            f"The regex `{pattern}` took more than {limits.REGEX_SECONDS} s. Simplify it."
        ) from None


@lru_cache(maxsize=512)
def _too_large(pattern: str) -> str | None:
    """Compiling writes out each demanded repeat, and has no time limit."""
    groups, last, repeats = [0], 0, 0
    for token in _TOKEN.finditer(pattern):
        if token[1]:
            copies = last * max(0, int(token[1]) - 1)
            groups[-1], last, repeats = groups[-1] + copies, last + copies, repeats + copies
            if repeats >= limits.REGEX_REPEATS:
                return f"The regex `{pattern[:200]}` demands more than {limits.REGEX_REPEATS:,} repeats."
        elif token[0] == "(":
            groups.append(0)
        else:
            last = groups.pop() if token[0] == ")" and len(groups) > 1 else 1
            groups[-1] += last
    return None


def checked(pattern: str) -> str:
    import regex

    # In double quotes, YAML and JSON read `\b` as a backspace.
    pattern = pattern.replace("\b", r"\b")
    if cause := _too_large(pattern):
        raise invalid(cause, "Lower the numbers in its braces.")
    try:
        regex.compile(pattern)
    except (regex.error, RecursionError, OverflowError) as error:
        fix = "Put a backslash before symbols that are meant literally."
        raise invalid(f"`{pattern[:200]}` is not a valid regex: {error}.", fix) from None
    return pattern


RegexText = Annotated[Phrase, AfterValidator(checked)]
