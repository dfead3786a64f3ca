"""Another tool's files, read into typed values that remember where they stand."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from agent_eval.core import limits
from agent_eval.core.errors import FatalError
from agent_eval.core.schema import Unquoted, as_list
from agent_eval.repo.readers.document import Document, Location
from agent_eval.repo.readers.file_text import decoded, within_limit
from agent_eval.repo.readers.json_reader import read_json, read_jsonl
from agent_eval.repo.readers.yaml_reader import read_yaml

_WORDS = {"true": True, "false": False, "null": None, "~": None}
_INTEGER = re.compile(r"[-+]?[0-9]{1,300}|0x[0-9a-fA-F]{1,99}|0o[0-7]{1,99}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]{1,99}(\.[0-9]*)?)([eE][-+]?[0-9]{1,2})?")


class Place(NamedTuple):
    path: str
    line: int

    def problem(self, cause: str, fix: str | None = None) -> FatalError:
        return FatalError(cause, fix=fix, path=self.path, line=self.line)


class Placed(dict[str, Any]):
    def __init__(self, place: Place, values: Any = (), places: dict[str, Place] | None = None) -> None:
        super().__init__(values)
        self.place, self.places = place, places or {}

    def at(self, key: str) -> Place:
        return self.places.get(key, self.place)

    def over(self, defaults: "Placed") -> "Placed":
        return Placed(self.place, {**defaults, **self}, defaults.places | self.places)

    def mapping(self, key: str) -> "Placed":
        value = self.get(key) or {}
        if not isinstance(value, dict):
            raise self.at(key).problem(f"`{key}` must be a mapping.", "Write it as `key: value` lines.")
        return value if isinstance(value, Placed) else Placed(self.at(key), value)


def read_bytes(path: Path) -> bytes:
    if not path.is_file():
        raise FatalError(
            "This is a folder." if path.is_dir() else "There is no such file.",
            fix="Check the path.",
            path=str(path),
        )
    with path.open("rb") as file:
        return within_limit(str(path), file.read(limits.RULES_FILE_BYTES + 1))


def read_text(path: Path) -> str:
    return decoded(str(path), read_bytes(path))


def read_document(path: Path) -> Document:
    name, text, suffix = str(path), read_text(path), path.suffix.lower()
    if suffix in (".yml", ".yaml") or not text.lstrip().startswith(("{", "[")):
        return {".json": read_json, ".jsonl": read_jsonl}.get(suffix, read_yaml)(name, text)
    named, other = (read_jsonl, read_json) if suffix in (".jsonl", ".ndjson") else (read_json, read_jsonl)
    try:
        return named(name, text)
    except FatalError as problem:
        if problem.cause.startswith("Not valid JSON"):
            # Exports often carry the other one's extension.
            with suppress(FatalError):
                return other(name, text)
        raise


def read_records(path: Path) -> list[Placed]:
    document = read_document(path)
    found = listed(typed(document))
    for index, record in enumerate(found):
        if not isinstance(record, Placed):
            raise Place(str(path), document.line((index,))).problem("Each record must be a JSON object.")
    return found


def typed(document: Document) -> Any:
    """By YAML 1.2's rules, which are also JSON's: `no` is text, and `1.10` a number."""

    def convert(value: Any, location: Location) -> Any:
        if isinstance(value, dict):
            values = {key: convert(item, (*location, key)) for key, item in value.items()}
            places = {key: Place(document.path, document.line((*location, key))) for key in value}
            return Placed(Place(document.path, document.line(location)), values, places)
        if isinstance(value, list):
            return [convert(item, (*location, index)) for index, item in enumerate(value)]
        return _scalar(value) if isinstance(value, Unquoted) else value

    return convert(document.data, ())


def _scalar(text: str) -> Any:
    if text.lower() in _WORDS and text in (text.lower(), text.upper(), text.title()):
        return _WORDS[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text, 0 if text[1:2] in ("x", "o") else 10)
    return float(text) if _FLOAT.fullmatch(text) else str(text)


def listed(value: Any) -> list[Any]:
    return [] if value is None else as_list(value)
