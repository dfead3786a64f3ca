"""Compares a check's text with an answer or a file, as the check's author meant it."""

import json
import re
from collections.abc import Callable
from functools import partial
from typing import Annotated
from unicodedata import normalize

from pydantic import AfterValidator

from agent_eval.core.schema import Phrase, invalid
from agent_eval.runtime import regexes
from agent_eval.runtime.regexes import RegexText

_PLAIN = str.maketrans(
    "\u2018\u2019\u02bc\u201c\u201d\u2010", "'''\"\"-", "\u00ad\u200b\u200c\u200d\u2060\ufe0e\ufe0f\ufeff"
)
_JSON_ESCAPES = re.compile(r'(?:\\(?:u[0-9a-fA-F]{4}|["\\/nrt]))++')
_TWO_LETTERS = re.compile(r"[^\W_][\W_]*[^\W_]")
# An escape, a set, a count or a group's opening, or else a run of characters that stand for themselves.
_REGEX_PART = re.compile(
    r"\\[pPN]\{[^}]*\}|\\(?:x..|u.{4}|U.{8}|.)|\[\^?\]?(?:\\.|[^\]\\])*+\]?|\{[\d,]*\}|\(\?[\w<-]*"
    r"|((?:[A-Za-z0-9]|[^\x00-\x7f])++)",
    re.DOTALL,
)
_CONTROL_ESCAPES = {"\a": r"\a", "\b": r"\b", "\f": r"\f", "\v": r"\v"}
_FLAGS = r"(?:i?gi?|i)m?s?u?$"
# With a slash inside, it is a path unless it ends in flags.
_BETWEEN_SLASHES = re.compile(rf"/((?:\\.|[^/\\])++|.+(?=/{_FLAGS}))/[gimsu]*")
# Signs of a regex that text, code and paths do not have.
_REGEX_SIGNS = re.compile(rf"^/.+/{_FLAGS}|^\(\?[ims]+\)|\\b(?![\w\\])|\\[dsw][+*{{]|\w\.[*+]\??\w")
_SLASHES_AND_FLAGS = re.compile(r"/((?:\\.|[^/\\])++)/(?=.)g?(i?m?s?)u?")


def canonical(text: str, ignore_case: bool = False) -> str:
    """One form for text that Unicode defines as the same, such as `é` and `e` with a combining accent."""
    text = normalize("NFC", text.replace("\r\n", "\n"))
    return normalize("NFC", text.casefold()) if ignore_case else text


def plain(text: str, ignore_case: bool = False) -> str:
    """Also without differences in width, curly quotes, invisible characters and JSON's escapes."""
    text = _JSON_ESCAPES.sub(lambda found: json.loads(f'"{found[0]}"'), text)
    return canonical(normalize("NFKC", text).translate(_PLAIN), ignore_case)


def missing(wanted: list[str], text: str, ignore_case: bool = False) -> list[str]:
    text = canonical(text, ignore_case)
    return [phrase for phrase in wanted if canonical(phrase, ignore_case) not in text]


def present(unwanted: list[str], text: str, ignore_case: bool = False) -> list[str]:
    """Words are found in any form. A check on one character, or on punctuation, is about that form."""
    exact, loose = canonical(text, ignore_case), plain(text, ignore_case)
    return [
        phrase
        for phrase in unwanted
        if canonical(phrase, ignore_case) in exact
        or (_TWO_LETTERS.search(phrase) and plain(phrase, ignore_case) in loose)
    ]


def matches(
    pattern: str, text: str, *, unwanted: bool = False, ignore_case: bool = False, by_line: bool = False
) -> bool:
    """As with `present`, an `unwanted` pattern that spells a word finds it in any form."""
    forms: list[Callable[[str], str]] = [canonical]
    if unwanted and any(map(_TWO_LETTERS.search, _REGEX_PART.findall(pattern))):
        forms.append(plain)
    tries = [(pattern, text), *((_REGEX_PART.sub(partial(_in_form, f), pattern), f(text)) for f in forms)]
    return any(
        regexes.search(*pair, ignore_case=ignore_case, by_line=by_line) for pair in dict.fromkeys(tries)
    )


def _in_form(form: Callable[[str], str], part: re.Match[str]) -> str:
    if not part[1] or form(part[1]) == part[1]:
        return part[0]
    # A run of invisible characters may have a repeat after it, so something must remain.
    return re.escape(form(part[1]) or part[1])


def _without_control_escapes(text: str) -> str:
    for character, escape in _CONTROL_ESCAPES.items():
        if character in text:
            cause = f"`{escape}` in double quotes is a control character, so the text would never be found."
            raise invalid(cause, "For a regex, use `not_regex`. For a backslash, use single quotes.")
    return text


def _not_a_regex(text: str) -> str:
    if _REGEX_SIGNS.search(text):
        escaped = re.escape(text).replace("/", r"\/")
        fix = f"Use `not_regex`. To look for exactly these characters, give it `{escaped}`."
        raise invalid(f"`{text}` looks like a regex, but `not_contains` looks for plain text.", fix)
    return text


def _with_inline_flags(pattern: str) -> str:
    """JavaScript's `/x/i` is Python's `(?i)x`."""
    literal = _SLASHES_AND_FLAGS.fullmatch(pattern)
    if not literal:
        return pattern
    return regexes.checked((f"(?{literal[2]})" if literal[2] else "") + literal[1])


def _not_between_slashes(pattern: str) -> str:
    if literal := _BETWEEN_SLASHES.fullmatch(pattern):
        flags = "".join(flag for flag in "ims" if flag in pattern.rpartition("/")[2])
        bare = f"(?{flags}){literal[1]}" if flags else literal[1]
        fix = f"Write `{bare}` without them, or `\\{pattern}` if the slashes are part of the text."
        raise invalid(f"It is unclear whether the slashes in `{pattern}` are to be matched.", fix)
    return pattern


UnwantedPhrase = Annotated[Phrase, AfterValidator(_without_control_escapes), AfterValidator(_not_a_regex)]
WantedRegex = Annotated[RegexText, AfterValidator(_with_inline_flags)]
UnwantedRegex = Annotated[WantedRegex, AfterValidator(_not_between_slashes)]
