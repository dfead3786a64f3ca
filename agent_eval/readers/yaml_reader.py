"""Reads YAML as it was typed: no guessed types, no repeated keys, no runaway aliases."""

from collections.abc import Iterator
from typing import Any

import yaml

from agent_eval import limits
from agent_eval.errors import Problem
from agent_eval.readers.document import Document, Location
from agent_eval.schema import Unquoted, as_list

_MERGE_KEY = "<<"
_QUOTE_IT = "Check the indentation, and put quotes around text that holds `: ` or starts with a symbol."


def read_yaml(path: str, content: bytes | str) -> Document:
    reader = _Reader(path, yaml.parse(content, Loader=yaml.CSafeLoader))
    try:
        return Document(path, reader.document(), reader.lines)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        opened = f" {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
        raise Problem(
            f"Not valid YAML: {error.problem}{opened}.", fix=_QUOTE_IT, path=path, line=line
        ) from None
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1 if isinstance(content, bytes) else None
        cause = f"Not readable as text: {error.reason}."
        raise Problem(cause, fix="Save the file as UTF-8.", path=path, line=line) from None


class _Reader:
    def __init__(self, path: str, events: Iterator[Any]) -> None:
        self.lines: dict[Location, int] = {}
        self._path, self._events = path, events
        # With each anchored value go its count of values, its characters and its depth.
        self._anchors: dict[str, tuple[Any, int, int, int]] = {}
        self._values = self._characters = self._deepest = 0

    def document(self) -> Any:
        data = None
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                if data is not None and getattr(event, "value", None) != "":
                    raise self._problem(event, "A second YAML document starts here.", "Remove the `---`.")
                value = self._value(event, ())
                data = data if value is None else value
        return data

    def _value(self, event: Any, location: Location) -> Any:
        self.lines.setdefault(location, _line(event))
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, len(location))
        if event.tag not in (None, "!", "tag:yaml.org,2002:str"):
            raise self._problem(event, f"`{event.tag}` reads as a YAML tag.", "Put the value in quotes.")
        values, characters, deepest = self._values, self._characters, self._deepest
        self._deepest = 0
        self._count(event, 1, len(getattr(event, "value", "")), len(location))
        value: Any
        if isinstance(event, yaml.MappingStartEvent):
            value = self._mapping(location)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, (*location, index)) for index, item in enumerate(self._items())]
        elif event.style or event.tag:
            value = event.value
        else:
            value = Unquoted(event.value) if event.value else None
        if event.anchor:
            size = (self._values - values, self._characters - characters, self._deepest - len(location))
            self._anchors[event.anchor] = (value, *size)
        self._deepest = max(self._deepest, deepest)
        return value

    def _mapping(self, location: Location) -> dict[str, Any]:
        own: dict[str, Any] = {}
        for event in self._items():
            if not isinstance(event, yaml.ScalarEvent):
                raise self._problem(
                    event, "A key must be text.", "Put quotes around text that starts with `{`."
                )
            key = event.value
            if key in own:
                first = self.lines[*location, key]
                raise self._problem(event, f"`{key}` is given twice, first on line {first}.", "Keep one.")
            self.lines[*location, key] = _line(event)
            own[key] = self._value(next(self._events), (*location, key))
        merged = own.pop(_MERGE_KEY, [])
        for source in as_list(merged):
            if not isinstance(source, dict):
                line = self.lines[*location, _MERGE_KEY]
                raise Problem("`<<` merges only mappings.", fix="Name one.", path=self._path, line=line)
            own = source | own
        return own

    def _items(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            cause = f"The alias `*{event.anchor}` names no finished anchor."
            raise self._problem(event, cause, "Put quotes around text that starts with `*`.")
        value, values, characters, height = self._anchors[event.anchor]
        self._count(event, values, characters, depth + height)
        return value

    def _count(self, event: Any, values: int, characters: int, depth: int) -> None:
        self._values += values
        self._characters += characters
        self._deepest = max(self._deepest, depth)
        if depth > limits.NESTING:
            raise self._problem(event, f"Nested more than {limits.NESTING} levels deep.", "Flatten it.")
        if self._values > limits.YAML_VALUES or self._characters > limits.EXPANDED_CHARACTERS:
            cause = (
                f"With its aliases expanded, the file holds more than {limits.YAML_VALUES:,} values "
                f"or {limits.EXPANDED_CHARACTERS // limits.MIB} MiB of text."
            )
            raise self._problem(event, cause, "Use fewer aliases, or split the file.")

    def _problem(self, event: Any, cause: str, fix: str) -> Problem:
        return Problem(cause, fix=fix, path=self._path, line=_line(event))


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
