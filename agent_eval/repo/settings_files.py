"""Parses the JSON, TOML and YAML files in which agents keep their settings."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import rapidjson
from pydantic_core import from_json

from agent_eval.core import limits
from agent_eval.core.errors import FatalError
from agent_eval.core.schema import as_list, with_json_literals
from agent_eval.repo.readers.yaml_reader import read_yaml
from agent_eval.repo.tree import Tree

SUFFIXES = (".json", ".jsonc", ".toml", ".yml", ".yaml")

_OFFSET = re.compile(r"offset (\d+)")


class Unparseable(Exception):
    pass


def parse_settings(path: str, text: str, *, comments: bool = True) -> dict[str, Any]:
    """`comments` allows comments and trailing commas in JSON, as some agents do. Empty text has no keys."""
    if not isinstance(data := parse_data(path, text, comments=comments), dict):
        raise Unparseable("it is not a mapping")
    return data


def parse_data(path: str, text: str, *, comments: bool) -> Any:
    if len(text) > limits.RULES_FILE_BYTES:
        raise Unparseable(f"it is over the limit of {limits.RULES_FILE_BYTES // limits.MIB} MiB")
    try:
        if path.endswith(".toml"):
            return tomllib.loads(text)
        if path.endswith((".yml", ".yaml")):
            return with_json_literals(read_yaml(path, text).data or {})
        return (_json_with_comments if comments else from_json)(text or "{}")
    except FatalError as problem:
        raise Unparseable(problem.cause) from None
    except (ValueError, RecursionError) as error:
        raise Unparseable(str(error)) from None


def settings_at(tree: Tree, path: str) -> dict[str, Any]:
    """Empty if the file is missing or does not parse."""
    try:
        return parse_settings(path, tree.text(path) or "")
    except Unparseable:
        return {}


def mappings_in(settings: Any) -> Iterator[dict[str, Any]]:
    """At any depth."""
    waiting = [settings]
    while waiting:
        value = waiting.pop()
        if isinstance(value, list):
            waiting += value
        elif isinstance(value, dict):
            waiting += value.values()
            yield value


def strings_in(value: Any) -> list[str]:
    """Of a setting that takes one text or a list of them."""
    return [item for item in as_list(value) if isinstance(item, str)]


def _json_with_comments(text: str) -> Any:
    with suppress(ValueError):
        return from_json(text)
    try:
        data = rapidjson.loads(text, parse_mode=rapidjson.PM_COMMENTS | rapidjson.PM_TRAILING_COMMAS)
    except rapidjson.JSONDecodeError as error:
        raise ValueError(_OFFSET.sub(lambda found: _line_at(text, int(found[1])), str(error))) from None
    # So that a file with comments has the same limit on nesting as one without.
    return from_json(rapidjson.dumps(data))


def _line_at(text: str, byte_offset: int) -> str:
    number = text.encode().count(b"\n", 0, byte_offset) + 1
    return f"line {number}"
