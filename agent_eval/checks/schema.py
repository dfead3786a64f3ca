"""The check of an answer against a JSON Schema."""

import json
import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from pydantic import field_validator

from agent_eval.checks import json_answer
from agent_eval.checks.check import Check, CheckContext, CheckResult
from agent_eval.core.errors import TrialError
from agent_eval.core.schema import JsonObject

_OBJECT_START = re.compile(r'\{\s*["}]')
_MOST_OBJECTS = 1_000


@cache
def _compiled(schema: str) -> Callable[[Any], str | None]:
    from agent_eval.runtime import json_schemas

    return json_schemas.compiled(json.loads(schema))


def _objects(text: str) -> Iterator[Any]:
    """The outermost ones."""
    decoder, position = json.JSONDecoder(parse_constant=int), 0  # `int` refuses NaN and Infinity.
    for _ in range(_MOST_OBJECTS):
        if not (start := _OBJECT_START.search(text, position)):
            return
        try:
            found, position = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            position = start.start() + 1
        else:
            yield found
    raise TrialError(f"The answer opens {_MOST_OBJECTS:,} JSON objects or more, too many to search.")


class JsonSchema(Check):
    json_schema: JsonObject
    """A JSON Schema that the answer's JSON meets. `format` is not checked, and no `$ref` is fetched."""
    fenced: bool = True
    """Whether the JSON may be in a fenced block."""
    embedded: bool = False
    """Whether it is enough that some JSON object in the answer's text meets the schema."""

    @field_validator("json_schema")
    @classmethod
    def _is_usable(cls, schema: dict[str, Any]) -> dict[str, Any]:
        _compiled(json.dumps(schema))
        return schema

    def grade(self, context: CheckContext) -> CheckResult:
        mistake_in = _compiled(json.dumps(self.json_schema))
        if self.embedded:
            met = not all(map(mistake_in, _objects(context.answer)))
            return CheckResult(met, f"{'A' if met else 'No'} JSON object in the answer meets the schema.")
        try:
            found = json_answer.parse(context.answer, fenced=self.fenced)
        except ValueError as error:
            return CheckResult(False, str(error))
        mistake = mistake_in(found)
        return CheckResult(
            not mistake, f"The answer breaks the schema {mistake}." if mistake else "It is valid."
        )
