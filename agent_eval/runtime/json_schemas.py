"""JSON Schemas from users: never fetched, and with a time limit on their patterns."""

from collections.abc import Callable, Iterator
from fractions import Fraction
from math import inf
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from agent_eval.core.errors import TrialError
from agent_eval.core.schema import closest
from agent_eval.runtime import regexes

_NOTES = (
    "title",
    "description",
    "default",
    "examples",
    "definitions",
    "then",
    "else",
    "minContains",
    "maxContains",
)

Mistake = Callable[[Any], str | None]
"""Says how a value breaks the schema, or gives None."""


def compiled(schema: dict[str, Any]) -> Mistake:
    """Raises ValueError if the schema is not usable."""
    draft = validators.validator_for({"$schema": str(schema.get("$schema"))}, Draft202012Validator)
    try:
        draft.check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"{error.message}.") from None
    _refuse_misspellings(
        specification_with(draft.META_SCHEMA["$schema"]).create_resource(schema), [*draft.VALIDATORS, *_NOTES]
    )
    kind = validators.extend(draft, {"pattern": _pattern, "multipleOf": _multiple_of})  # type: ignore[no-untyped-call]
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


def _multiple_of(validator: Any, step: float, value: Any, schema: Any) -> Iterator[ValidationError]:
    """In decimals, where 19.99 is a multiple of 0.01."""
    if validator.is_type(value, "number") and (
        abs(value) == inf or Fraction(str(value)) % Fraction(str(step))
    ):
        yield ValidationError(f"{value!r} is not a multiple of {step!r}")


def _refuse_misspellings(schema: Resource[Any], known: list[str]) -> None:
    """An unknown keyword is legal, and checks nothing."""
    if not isinstance(schema.contents, dict):
        return
    for key in schema.contents.keys() - known:
        close = closest(key, known, cutoff=0.75)
        if close and not key.startswith(("$", "x-")) and not close.startswith("$") and close not in _NOTES:
            raise ValueError(f"`{key}` is no keyword. Did you mean `{close}`?")
    for inner in schema.subresources():
        _refuse_misspellings(inner, known)
