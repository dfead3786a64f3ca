"""Gitignore patterns, read as their author meant them."""

import re
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from typing import Annotated
from unicodedata import normalize

from pathspec import GitIgnoreSpec
from pydantic import AfterValidator

from agent_eval.core import limits
from agent_eval.core.schema import Text, invalid

_BRACES = re.compile(r"(?<!\\)\{([^{}]*,[^{}]*)\}")
_CONTROL = re.compile(r"[\x00-\x1f]")
# Stands for "any name" when one pattern is tried against another.
_ANY = "\ue000"


class Pattern:
    def __init__(self, line: str) -> None:
        self.line = line
        self.negated = line.startswith("!")
        self.spellings = _spellings(normalize("NFC", line.removeprefix("!")))
        regexes = (pattern.regex for pattern in GitIgnoreSpec.from_lines(self.spellings).patterns)
        self._regexes = [regex for regex in regexes if regex]

    def matches(self, path: str) -> bool:
        shown = path if path.isascii() and path.isprintable() else _CONTROL.sub("_", normalize("NFC", path))
        return any(regex.search(shown) for regex in self._regexes)

    def matches_in_any_case(self, path: str) -> bool:
        return any(regex.search(path) for regex in self._regexes_in_any_case)

    @cached_property
    def _regexes_in_any_case(self) -> list[re.Pattern[str]]:
        return [re.compile(regex.pattern, re.IGNORECASE) for regex in self._regexes]

    @cached_property
    def examples(self) -> list[str]:
        """Paths that stand for all that it matches."""
        found = []
        for spelling in self.spellings:
            name = spelling.strip("/").replace("\\", "")
            anchored = name if "/" in spelling.rstrip("/") else f"**/{name}"
            for deep in (anchored.replace("**/", ""), anchored.replace("**", "*/*/*")):
                path = deep.replace("**", "*").replace("*", _ANY * 2).replace("?", _ANY)
                found.append(f"{path}/{_ANY}" if spelling.endswith("/") else path)
        return [path for path in found if self.matches(path)]


@cache
def _compiled(line: str) -> Pattern:
    return Pattern(line)


class Patterns:
    """The last pattern that matches decides. One that fits none of `names` as typed ignores letter case."""

    def __init__(self, lines: Iterable[str], names: Sequence[str] | None = None) -> None:
        self.patterns = [_compiled(line) for line in lines]
        self._names = names
        self._miscased: dict[Pattern, bool] = {}

    def matching(self, path: str) -> str | None:
        for pattern in reversed(self.patterns):
            if pattern.matches(path) or self._meant(pattern, path):
                return None if pattern.negated else pattern.line
        return None

    def reaching(self, folder: str) -> str | None:
        """A pattern for files inside a symlink or submodule whose content may be unknown."""
        inside = (
            pattern.line
            for pattern in self.patterns
            for spelling in pattern.spellings
            if not pattern.negated and spelling.lstrip("/").startswith(f"{folder}/")
        )
        return self.matching(f"{folder}/{_ANY}") or next(inside, None)

    def _meant(self, pattern: Pattern, path: str) -> bool:
        if self._names is None or pattern.negated or not pattern.matches_in_any_case(path):
            return False
        if pattern not in self._miscased:
            self._miscased[pattern] = not any(map(pattern.matches, self._names))
        return self._miscased[pattern]


def _spellings(typed: str) -> list[str]:
    found = []
    for line in _without_braces(typed.strip()):
        line = re.sub(r"/(\.?/)+", "/", re.sub(r"^\./", "/", line))
        line = "**" if line in (".", "/") else re.sub(r"\*{3,}", "**", line)
        line = re.sub(r"(?<![^/])\*\*(?=[^/])", "**/*", line)
        line = re.sub(r"(?<=[^/])\*\*$", "*/**", line) if "/" in line else line
        line = re.sub(r"^([#!])", r"\\\1", line)
        found.append(line)
        if "[" in line:
            found.append(re.sub(r"(?<!\\)([\[\]])", r"\\\1", line))
        if line.endswith("*/**"):
            found.append(line.removesuffix("/**"))
        if "\\" in line[1:] and "/" not in line:
            found += _spellings(line.replace("\\", "/"))
    return list(dict.fromkeys(found))


def _without_braces(line: str) -> list[str]:
    done: list[str] = []
    waiting = [line]
    while waiting:
        line = waiting.pop()
        if braces := _BRACES.search(line):
            waiting += (
                line[: braces.start()] + word.strip() + line[braces.end() :] for word in braces[1].split(",")
            )
        else:
            done.append(line)
        if len(done) + len(waiting) > limits.PATTERN_VARIANTS:
            raise ValueError(f"its braces give more than {limits.PATTERN_VARIANTS} patterns")
    return done


def checked_pattern(line: str) -> str:
    body = line.removeprefix("!").strip()
    if not body or ".." in body.split("/"):
        raise invalid(f"The pattern `{line}` can match no file.", "Write it from the repository's root.")
    if len(re.findall(r"\*+", body)) > limits.PATTERN_WILDCARDS:
        raise invalid(f"`{line}` has more than {limits.PATTERN_WILDCARDS} wildcards.", "Split it in two.")
    try:
        _compiled(line)
    except (ValueError, re.error) as error:
        raise invalid(f"`{line}` is not a usable pattern: {error}.", "See `man gitignore`.") from None
    return line


PatternText = Annotated[Text, AfterValidator(checked_pattern)]
