"""Reads YAML as it was typed: no guessed types, no repeated keys, no runaway aliases."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import yaml

from agent_eval.core import limits
from agent_eval.core.errors import FatalError
from agent_eval.core.schema import BlockScalar, Unquoted, as_list, with_json_literals
from agent_eval.core.text import BLANKS, character_name
from agent_eval.repo.readers.document import TOO_MANY_VALUES, Document, Lines, Location
from agent_eval.repo.readers.file_text import decoded

_MERGE_KEY = "<<"
_QUOTE_IT = "Check the indentation, and put quotes around text that holds `: ` or starts with a symbol."
_SINGLE_QUOTES = "Put text with backslashes in single quotes."
_CUT_TEXT = re.compile(r" (#(?:\S| \d).{0,40})")
# In the indentation, or where a space must follow the `-` or the key's colon.
_ODD_SPACE = re.compile(rf"(?: *+(?:- ++)*+(?:-|[\w.-]++:(?!\t))?)([{BLANKS}])")
_MOST_CUTS = 10_000
_HALF_ESCAPE = re.compile(r"\\u[dD](?=[89a-fA-F])")
_ESCAPE = re.compile(r"(\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})|\\.")


def read_yaml(path: str, content: bytes | str) -> Document:
    text = decoded(path, content) if isinstance(content, bytes) else content
    reader = _Reader(path, _with_whole_characters(text.lstrip("\ufeff")))
    try:
        return Document(path, reader.document(), reader.lines, reader.cut)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        if line:
            _refuse_odd_space(path, text, line)
        opened = f" {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
        fix = _SINGLE_QUOTES if "escape" in str(error.problem) else _QUOTE_IT
        raise FatalError(f"Not valid YAML: {error.problem}{opened}.", fix=fix, path=path, line=line) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        cause = f"Not valid YAML: the line holds {character_name(chr(error.character))}."
        raise FatalError(cause, fix="Remove the invisible character.", path=path, line=line) from None


def _refuse_odd_space(path: str, text: str, line: int) -> None:
    """The parser may only stumble on the line that follows it."""
    lines = enumerate(text.lstrip("\ufeff").split("\n", line)[:line], 1)
    for number, written in [each for each in lines if each[1].strip(" ")[:1] not in ("", "#")][-2:]:
        if odd := _ODD_SPACE.match(written):
            cause = f"Not valid YAML: the line holds {character_name(odd[1])} where only a space may be."
            raise FatalError(cause, fix="Replace it with plain spaces.", path=path, line=number) from None


def _with_whole_characters(text: str) -> str:
    """JSON writes an emoji as two escapes, `\\ud83d\\ude00`. libyaml takes only the single `\\U0001f600`."""

    def joined(escape: re.Match[str]) -> str:
        return "\\U" + format(ord(json.loads(f'"{escape[1]}"')), "08x") if escape[1] else escape[0]

    if not _HALF_ESCAPE.search(text):
        return text
    parts, done, depth = [], 0, 0
    event: Any
    # Escapes count only in double quotes. To find those, parse the text with valid escapes of equal length.
    with suppress(yaml.YAMLError):
        for event in yaml.parse(_HALF_ESCAPE.sub(r"\\ue", text), Loader=yaml.CSafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > limits.NESTING + 1:
                break
            if getattr(event, "style", None) == '"':
                start, end = event.start_mark.index, event.end_mark.index
                parts += [text[done:start], _ESCAPE.sub(joined, text[start:end])]
                done = end
    return "".join([*parts, text[done:]])


class _Reader:
    def __init__(self, path: str, text: str) -> None:
        self.lines = Lines()
        self.cut: dict[Location, str] = {}
        self._path, self._text = path, text
        self._events: Iterator[Any] = yaml.parse(text, Loader=yaml.CSafeLoader)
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
        self.lines.note(location, _line(event))
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, len(location))
        if event.tag not in (None, "!", "tag:yaml.org,2002:str"):
            raise self._problem(event, f"`{event.tag}` reads as a YAML tag.", "Put the value in quotes.")
        if isinstance(event, yaml.ScalarEvent) and not event.anchor:
            self._count(event, 1, len(event.value), len(location))
            return self._scalar(event, location)
        values, characters, deepest = self._values, self._characters, self._deepest
        self._deepest = 0
        weight = limits.MAPPING_VALUES if isinstance(event, yaml.MappingStartEvent) else 1
        self._count(event, weight, len(getattr(event, "value", "")), len(location))
        value: Any
        if isinstance(event, yaml.MappingStartEvent):
            value = self._mapping(location)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, (*location, index)) for index, item in enumerate(self._items())]
        else:
            value = self._scalar(event, location)
        if event.anchor:
            size = (self._values - values, self._characters - characters, self._deepest - len(location))
            self._anchors[event.anchor] = (value, *size)
        self._deepest = max(self._deepest, deepest)
        return value

    def _scalar(self, event: Any, location: Location) -> Any:
        if event.style in ("|", ">"):
            return BlockScalar(event.value)
        if event.style or event.tag:
            return event.value
        if not event.value:
            return None
        value = Unquoted(event.value)
        rest = _CUT_TEXT.match(self._text, event.end_mark.index)
        if rest and len(self.cut) < _MOST_CUTS and isinstance(with_json_literals(value), str):
            self.cut[location] = rest[1]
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
                raise self._problem(event, self.lines.given_twice((*location, key)), "Keep one.")
            self.lines.note((*location, key), _line(event))
            own[key] = self._value(next(self._events), (*location, key))
        merged = own.pop(_MERGE_KEY, [])
        for source in as_list(merged):
            if not isinstance(source, dict):
                line = self.lines.get((*location, _MERGE_KEY))
                raise FatalError("`<<` merges only mappings.", fix="Name one.", path=self._path, line=line)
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
                f"With its aliases expanded, the file holds {TOO_MANY_VALUES} "
                f"or {limits.EXPANDED_CHARACTERS // limits.MIB} MiB of text."
            )
            raise self._problem(event, cause, "Use fewer aliases, or split the file.")

    def _problem(self, event: Any, cause: str, fix: str) -> FatalError:
        return FatalError(cause, fix=fix, path=self._path, line=_line(event))


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
