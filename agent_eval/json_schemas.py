"""JSON Schemas from users: never fetched, and with a time limit on their patterns."""

import difflib
from collections.abc import Callable, Iterator
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry
from referencing.exceptions import Unresolvable

from agent_eval.errors import TrialError
from agent_eval.graders import regexes

_NOTES = ("title", "description", "default", "examples", "definitions", "then", "else")

Mistake = Callable[[Any], str | None]
"""Says how a value breaks the schema, or gives None."""


def compiled(schema: dict[str, Any]) -> Mistake:
    """Raises ValueError if the schema is not usable."""
    draft = validators.validator_for({"$schema": str(schema.get("$schema"))}, Draft202012Validator)
    try:
        draft.check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"{error.message}.") from None
    known = [*draft.VALIDATORS, *_NOTES, "minContains", "maxContains"]
    for key in schema.keys() - known:
        # An unknown keyword is legal, and checks nothing.
        if key[:1] != "$" and (close := difflib.get_close_matches(key[:100], known, n=1, cutoff=0.8)):
            raise ValueError(f"`{key}` is no keyword. Did you mean `{close[0]}`?")
    kind = validators.extend(draft, {"pattern": _pattern})  # type: ignore[no-untyped-call]
    validator = kind({key: schema[key] for key in schema if key != "$schema"}, registry=Registry())

    def mistake(value: Any) -> str | None:
        try:
            found = best_match(validator.iter_errors(value))
        except (Unresolvable, RecursionError):
            raise TrialError("A `$ref` of a JSON Schema leads outside it, or in a circle.") from None
        return f"at {found.json_path}: {found.message}" if found else None

    return mistake


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[ValidationError]:
    if isinstance(value, str) and not regexes.search(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")
