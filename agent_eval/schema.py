"""The base of everything that users write in the config and the cases."""

import json
import re
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

T = TypeVar("T")

_JSON_LITERAL = re.compile(r"true|false|null|-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][+-]?[0-9]{1,2})?")


class Strict(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )


class Unquoted(str):
    """A YAML scalar without quotes. It stays text unless the field that it fills wants more."""


def with_json_literals(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): with_json_literals(item) for key, item in value.items()}
    if isinstance(value, list):
        return [with_json_literals(item) for item in value]
    if isinstance(value, Unquoted):
        return json.loads(value) if _JSON_LITERAL.fullmatch(value) else str(value)
    return value


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Text = Annotated[str, Field(min_length=1)]
JsonObject = Annotated[dict[str, Any], BeforeValidator(with_json_literals)]
OneOrMore = Annotated[list[T], BeforeValidator(_as_list)]
