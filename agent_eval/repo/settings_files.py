"""Parses the JSON, TOML and YAML files in which agents keep their settings."""

import re
import tomllib
from typing import Any

from pydantic_core import from_json

from agent_eval.core import limits
from agent_eval.core.errors import FatalError
from agent_eval.core.schema import as_list, with_json_literals
from agent_eval.repo.readers.yaml_reader import read_yaml

SUFFIXES = (".json", ".jsonc", ".toml", ".yml", ".yaml")

_STRING = r'("(?:[^"\\\n]|\\.)*+"?)'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*+[\]}}])")


class Unparseable(Exception):
    pass


def parse_settings(path: str, text: str, *, comments: bool = True) -> dict[str, Any]:
    """`comments` allows comments and trailing commas in JSON, as some agents do."""
    if len(text) > limits.RULES_FILE_BYTES:
        raise Unparseable(f"it is over the limit of {limits.RULES_FILE_BYTES // limits.MIB} MiB")
    try:
        if path.endswith(".toml"):
            data = tomllib.loads(text)
        elif path.endswith((".yml", ".yaml")):
            data = with_json_literals(read_yaml(path, text).data or {})
        else:
            data = from_json(_plain_json(text) if comments else text)
    except FatalError as problem:
        raise Unparseable(problem.cause) from None
    except (ValueError, RecursionError) as error:
        raise Unparseable(str(error)) from None
    if not isinstance(data, dict):
        raise Unparseable("it is not a mapping")
    return data


def strings_in(value: Any) -> list[str]:
    """Of a setting that takes one text or a list of them."""
    return [item for item in as_list(value) if isinstance(item, str)]


def _plain_json(text: str) -> str:
    for extra in (_COMMENT, _TRAILING_COMMA):
        text = extra.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)
    return text
