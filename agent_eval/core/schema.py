"""The base of everything that users write in the config and the cases."""

import difflib
import json
import posixpath
import re
from collections.abc import Collection, Iterable
from functools import cache
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    model_validator,
)
from pydantic_core import PydanticCustomError

from agent_eval.core.nested import map_texts
from agent_eval.core.text import blank_in

T = TypeVar("T")

_MOST_CHOICES = 30
_JSON_LITERAL = re.compile(r"true|false|null|-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][+-]?[0-9]{1,2})?")


class Strict(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _has_known_keys(cls, data: Any) -> Any:
        if isinstance(data, dict):
            cls._refuse_unknown(data, cls.written_keys())
        return data

    @staticmethod
    def _refuse_unknown(keys: Iterable[str], known: Collection[str]) -> None:
        for key in keys:
            if key not in known:
                raise invalid(f"Unknown key `{key}`.", did_you_mean(key, known), key=key)

    @classmethod
    @cache
    def written_keys(cls) -> tuple[str, ...]:
        return tuple(field.alias or name for name, field in cls.model_fields.items())


def invalid(cause: str, fix: str, *, key: str | None = None) -> PydanticCustomError:
    """For a validator to raise. `key` points the message at that key's line."""
    return PydanticCustomError("explained", "{cause}", {"cause": cause, "fix": fix, "key": key})


def closest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """What `word` may be a misspelling of. Only its start is compared, as difflib is slow."""
    return next(iter(difflib.get_close_matches(word[:100], known, n=1, cutoff=cutoff)), None)


def did_you_mean(word: str, known: Iterable[str]) -> str:
    if blank := blank_in(word):
        return f"It holds {blank}. Type it again without that."
    choices = list(known)
    close = closest(word.lower(), choices)
    listed = ", ".join(choices[:_MOST_CHOICES]) + (", …" if len(choices) > _MOST_CHOICES else ".")
    return f"Did you mean `{close}`?" if close else f"Use one of: {listed}"


class Unquoted(str):
    """A YAML scalar without quotes. It stays text unless the field that it fills wants more."""

    __slots__ = ()


class BlockScalar(str):
    """A YAML scalar after `|` or `>`, which YAML ends with a line break."""

    __slots__ = ()


def without_block_ends(value: Any) -> Any:
    return map_texts(lambda text: text.rstrip("\n") if isinstance(text, BlockScalar) else text, value)


def with_json_literals(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): with_json_literals(item) for key, item in value.items()}
    if isinstance(value, list):
        return [with_json_literals(item) for item in value]
    if isinstance(value, Unquoted):
        return json.loads(value) if _JSON_LITERAL.fullmatch(value) else str(value)
    return value


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


Text = Annotated[str, Field(min_length=1)]
Phrase = Annotated[Text, BeforeValidator(without_block_ends)]
"""Text to look for."""
ShellCommand = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
JsonObject = Annotated[dict[str, Any], BeforeValidator(with_json_literals)]
OneOrMore = Annotated[list[T], Field(fail_fast=True), BeforeValidator(as_list)]


def _inside_repository(path: str) -> str:
    clean = posixpath.normpath(path)
    if clean.startswith("/") or "\0" in clean or not {".", "..", ".git"}.isdisjoint(clean.lower().split("/")):
        raise invalid(
            f"`{path}` is not a path inside the repository.", "Write it from the repository's root."
        )
    return clean


FilePath = Annotated[Text, AfterValidator(_inside_repository)]
