"""A tool with canned results, as a `chat` agent or a case's `fakes` declares it."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from agent_eval.core.schema import JsonObject, Strict, with_json_literals

_MORE_PROPERTIES = ("additionalProperties", "patternProperties", "$ref", "allOf", "anyOf", "oneOf", "if")


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _as_result(value: Any) -> str:
    return value if isinstance(value, str) else as_text(with_json_literals(value))


ResultText = Annotated[str, BeforeValidator(_as_result, json_schema_input_type=Any)]


class CannedResult(Strict):
    args: JsonObject
    """The arguments that must be equal. Others are free."""
    result: ResultText
    """Text, or a mapping or list that is sent as JSON."""


class DeclaredTool(Strict):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
    """What the model and the tool checks call it."""
    description: str = ""
    """Tells the model when to use it."""
    parameters: JsonObject = {}
    """A JSON Schema of its arguments. A call that breaks it is answered with an error."""
    result: ResultText = "ok"
    """What it answers: text, or a mapping or list that is sent as JSON."""
    when: list[CannedResult] = []
    """Other results for certain arguments. The first that matches is used."""

    @property
    def results(self) -> dict[str, Any]:
        """The keys that say what it answers."""
        return {"result": self.result, "when": self.when}


def predecessors(base: Sequence[DeclaredTool], head: Sequence[DeclaredTool]) -> dict[str, DeclaredTool]:
    """Base's version of each of head's tools, by head's name. A new name counts as a rename while a tool
    of base is missing, or renaming would be a way to change a result."""
    old, new = ({tool.name: tool for tool in tools} for tools in (base, head))
    found = {name: old[name] for name in new if name in old}
    gone = [tool for tool in base if tool.name not in new]
    likenesses: list[Callable[[DeclaredTool], object]] = [
        lambda tool: tool.results,
        lambda tool: (tool.description, tool.parameters),
        lambda tool: tool.parameters,
        lambda tool: None,
    ]
    for likeness in likenesses:
        for tool in head:
            alike = (each for each in gone if likeness(each) == likeness(tool))
            if tool.name not in found and (match := next(alike, None)):
                found[tool.name] = match
                gone.remove(match)
    return found


def argument_names(schema: Any) -> Iterator[str]:
    """Nothing if the schema invites keys that it does not list. `key.*` says that of an inner object."""
    properties = schema.get("properties") if isinstance(schema, dict) else None
    if isinstance(properties, dict) and all(schema.get(key, False) is False for key in _MORE_PROPERTIES):
        for key, inner in properties.items():
            yield key
            yield from (f"{key}.{name}" for name in list(argument_names(inner)) or ["*"])
