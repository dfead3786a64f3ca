"""The tools that a `chat` agent declares, and how any call is answered."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, Field

from agent_eval.core.errors import TrialError
from agent_eval.core.schema import JsonObject, Strict, with_json_literals
from agent_eval.core.transcript import SeenCall
from agent_eval.models.conversation import Json, Tool, ToolRequest, ToolResult

_MORE_PROPERTIES = ("additionalProperties", "patternProperties", "$ref", "allOf", "anyOf", "oneOf", "if")


def _as_text(value: Any) -> Any:
    return value if isinstance(value, str) else json.dumps(with_json_literals(value), ensure_ascii=False)


ResultText = Annotated[str, BeforeValidator(_as_text, json_schema_input_type=Any)]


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


class ToolFailed(Exception):
    """A mistake of the model's, which it is told about."""


class FakeAnswer(NamedTuple):
    args: Json
    """As the fake read them."""
    result: str
    exit_code: int = 0
    fits: bool = True


class WorkingTool(NamedTuple):
    tool: Tool
    run: Callable[[Json], str | FakeAnswer]


class Toolbox:
    def __init__(self, declared: Mapping[str, WorkingTool], built_in: Iterable[WorkingTool]) -> None:
        self._tools = dict(declared)
        for working in built_in:
            name = working.tool.name
            while name in self._tools:
                name += "_"
            self._tools[name] = working
        self.offered = [working.tool._replace(name=name) for name, working in self._tools.items()]

    def event(self, call: ToolRequest, result: ToolResult | None = None) -> SeenCall:
        """As with the real programs, a tool that is not on offer is denied."""
        return SeenCall(
            call.name,
            call.args or {},
            "run" if call.name in self._tools else "denied",
            result.text if result else None,
            bool(result and result.is_error),
            call.id,
            unreadable=call.unreadable,
        )

    def answer(self, call: ToolRequest) -> tuple[ToolResult, SeenCall]:
        """What the model is told, and the event for the transcript."""
        try:
            if call.name not in self._tools:
                raise ToolFailed(f"There is no tool called {call.name}.")
            if call.args is None:
                raise ToolFailed("The arguments are not a JSON object.")
            done = self._tools[call.name].run(call.args)
        except ToolFailed as error:
            result = ToolResult(call.id, f"Error: {error}", is_error=True)
            return result, self.event(call, result)
        if isinstance(done, str):
            return (result := ToolResult(call.id, done)), self.event(call, result)
        failed = bool(done.exit_code)
        told = f"Error: Exit code {done.exit_code}.\n{done.result}" if failed else done.result
        event = SeenCall(
            call.name,
            done.args,
            "run",
            done.result,
            failed,
            call.id,
            "answered" if done.fits else "unmatched",
        )
        return ToolResult(call.id, told, is_error=failed), event


def declared_tool(declared: DeclaredTool) -> WorkingTool:
    from agent_eval.runtime import json_schemas

    schema = {"type": "object", "properties": {}} | declared.parameters
    unusable = f"The `parameters` of the tool `{declared.name}` are not a usable JSON Schema"
    try:
        mistake_in = json_schemas.compiled(schema)
    except ValueError as error:
        raise TrialError(f"{unusable}: {error}") from None

    def run(args: Json) -> str:
        try:
            mistake = mistake_in(args)
        except TrialError as error:
            raise TrialError(f"{unusable}: {error}") from None
        if mistake:
            raise ToolFailed(f"Invalid arguments {mistake}")
        matching = (canned for canned in declared.when if canned.args.items() <= args.items())
        return next((canned.result for canned in matching), declared.result)

    return WorkingTool(Tool(declared.name, declared.description, schema), run)


def argument_names(schema: Any) -> Iterator[str]:
    """Nothing if the schema invites keys that it does not list. `key.*` says that of an inner object."""
    properties = schema.get("properties") if isinstance(schema, dict) else None
    if isinstance(properties, dict) and all(schema.get(key, False) is False for key in _MORE_PROPERTIES):
        for key, inner in properties.items():
            yield key
            yield from (f"{key}.{name}" for name in list(argument_names(inner)) or ["*"])
