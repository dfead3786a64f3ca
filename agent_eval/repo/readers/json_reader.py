"""Reads JSON and JSONL into what the YAML reader gives: values as typed, each with its line."""

import json
import re
from collections.abc import Iterator
from typing import Any

from agent_eval.core import limits
from agent_eval.core.errors import FatalError
from agent_eval.core.schema import Unquoted
from agent_eval.core.text import character_name
from agent_eval.repo.readers.document import TOO_MANY_VALUES, Document, Lines, Location

_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\[\]{}\n]|[^\s\[\]{},:"]+')
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")


def read_json(path: str, text: str) -> Document:
    reader = _Reader(path)
    data = reader.read(text, (), 1) if text.strip() else None
    return Document(path, data, reader.lines)


def read_jsonl(path: str, text: str) -> Document:
    """A list of the lines' values."""
    reader = _Reader(path, "Write one whole JSON object on each line.")
    rows = ((number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip())
    data = [reader.read(line, (index,), number) for index, (number, line) in enumerate(rows)]
    return Document(path, data, reader.lines)


class _Reader:
    """`json` checks the syntax. It keeps no lines, so the values come from a second pass."""

    def __init__(self, path: str, fix: str = "Check the commas, quotes and brackets.") -> None:
        self.lines, self._values = Lines(), 0
        self._path, self._fix, self._line = path, fix, 1

    def read(self, text: str, location: Location, first_line: int) -> Any:
        self._line = first_line
        try:
            json.loads(text, parse_int=len, parse_float=len, object_pairs_hook=len)
        except json.JSONDecodeError as error:
            self._line += error.lineno - 1
            cause = f"Not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}."
            found = text[error.pos : error.pos + 1]
            if found not in " \n" and not found.isprintable():
                raise self._problem(f"{cause} It is {character_name(found)}.", "Remove it.") from None
            raise self._problem(cause, self._fix) from None
        except RecursionError:
            raise self._too_deep() from None
        tokens = self._tokens(text)
        return self._value(next(tokens), tokens, location)

    def _tokens(self, text: str) -> Iterator[str]:
        for match in _TOKEN.finditer(text):
            if match[0] == "\n":
                self._line += 1
            else:
                yield match[0]

    def _value(self, token: str, tokens: Iterator[str], location: Location) -> Any:
        self.lines.note(location, self._line)
        self._values += limits.MAPPING_VALUES if token == "{" else 1
        if len(location) > limits.NESTING:
            raise self._too_deep()
        if self._values > limits.YAML_VALUES:
            raise self._problem(f"The file holds {TOO_MANY_VALUES}.", "Split it.")
        if token == "[":
            items = enumerate(iter(tokens.__next__, "]"))
            return [self._value(item, tokens, (*location, index)) for index, item in items]
        if token == "{":
            return self._object(tokens, location)
        if token in ("NaN", "Infinity", "-Infinity"):
            raise self._problem(f"`{token}` is not JSON.", "Write `null`, or a value.")
        if token[0] == '"':
            return self._text(token)
        return None if token == "null" else Unquoted(token)

    def _object(self, tokens: Iterator[str], location: Location) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key in map(self._text, iter(tokens.__next__, "}")):
            if key in found:
                raise self._problem(self.lines.given_twice((*location, key)), "Keep one.")
            self.lines.note((*location, key), self._line)
            found[key] = self._value(next(tokens), tokens, (*location, key))
        return found

    def _text(self, token: str) -> str:
        text: str = json.loads(token) if "\\" in token else token[1:-1]
        if _HALF_CHARACTER.search(text):
            raise self._problem("A `\\u` escape gives half of a character.", "Complete it, or remove it.")
        return text

    def _too_deep(self) -> FatalError:
        return self._problem(f"Nested more than {limits.NESTING} levels deep.", "Flatten it.")

    def _problem(self, cause: str, fix: str) -> FatalError:
        return FatalError(cause, fix=fix, path=self._path, line=self._line)
