"""Regular expressions from users, with a limit on their time."""

from typing import Annotated

from pydantic import AfterValidator

from agent_eval import limits
from agent_eval.errors import TrialError
from agent_eval.schema import Text, invalid


def search(pattern: str, text: str, *, ignore_case: bool = False, by_line: bool = False) -> bool:
    import regex

    flags = (regex.IGNORECASE if ignore_case else 0) | (regex.MULTILINE if by_line else 0)
    try:
        return bool(regex.search(pattern, text, flags, timeout=limits.REGEX_SECONDS))
    except TimeoutError:
        raise TrialError(
            f"The regex `{pattern}` took more than {limits.REGEX_SECONDS} s. Simplify it."
        ) from None


def _checked(pattern: str) -> str:
    import regex

    try:
        regex.compile(pattern)
    except (regex.error, RecursionError, OverflowError) as error:
        fix = "Put a backslash before symbols that are meant literally."
        raise invalid(f"`{pattern[:200]}` is not a valid regex: {error}.", fix) from None
    return pattern


RegexText = Annotated[Text, AfterValidator(_checked)]
