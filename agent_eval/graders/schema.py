"""The check of an answer against a JSON Schema."""

import json
from collections.abc import Callable
from functools import cache
from typing import Any

from pydantic import field_validator

from agent_eval.graders import json_answer
from agent_eval.graders.check import Check, Evidence, Outcome
from agent_eval.schema import JsonObject


@cache
def _compiled(schema: str) -> Callable[[Any], str | None]:
    from agent_eval import json_schemas

    return json_schemas.compiled(json.loads(schema))


class JsonSchema(Check):
    json_schema: JsonObject
    """A JSON Schema that the answer's JSON meets. With `{}`, any JSON does."""

    @field_validator("json_schema")
    @classmethod
    def _is_usable(cls, schema: dict[str, Any]) -> dict[str, Any]:
        _compiled(json.dumps(schema))
        return schema

    def grade(self, evidence: Evidence) -> Outcome:
        try:
            found = json_answer.parse(evidence.answer)
        except ValueError:
            return Outcome(False, json_answer.NOT_JSON)
        mistake = _compiled(json.dumps(self.json_schema))(found)
        return Outcome(not mistake, f"The answer breaks the schema {mistake}." if mistake else "It is valid.")
