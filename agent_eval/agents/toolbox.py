"""Answers calls of declared and fake tools in this process: for `chat`, at the gateway and over MCP."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from agent_eval.agents.chat_tools import DeclaredTool
from agent_eval.agents.fakes import stub
from agent_eval.agents.fakes.settings import Fakes
from agent_eval.core.errors import TrialError
from agent_eval.core.transcript import CallOutcome, SeenCall
from agent_eval.models.conversation import Json, Tool, ToolRequest, ToolResult

_COMMAND_LINE: Json = {
    "type": "object",
    "properties": {
        "command": {"type": "string", "description": "The arguments, without the program's name."}
    },
    "required": ["command"],
}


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

    def event(self, call: ToolRequest) -> SeenCall:
        """Without a result. As with the real programs, a tool that is not on offer is denied."""
        outcome: CallOutcome = "run" if call.name in self._tools else "denied"
        return SeenCall(call.name, call.args or {}, outcome, id=call.id, unreadable=call.unreadable)

    def answer(self, call: ToolRequest) -> tuple[ToolResult, SeenCall]:
        """What the model is told, and the event for the transcript."""
        seen = self.event(call)
        try:
            if call.name not in self._tools:
                raise ToolFailed(f"There is no tool called {call.name}.")
            if call.args is None:
                raise ToolFailed("The arguments are not a JSON object.")
            done = self._tools[call.name].run(call.args)
        except ToolFailed as error:
            done, seen.is_error = f"Error: {error}", True
        if isinstance(done, str):
            told = seen.result = done
        else:
            seen.args, seen.result, seen.is_error = done.args, done.result, bool(done.exit_code)
            seen.fake = "answered" if done.fits else "unmatched"
            told = f"Error: Exit code {done.exit_code}.\n{done.result}" if done.exit_code else done.result
        return ToolResult(call.id, told, seen.is_error, call.name), seen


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


def fake_tools(fakes: Fakes, declared: Sequence[DeclaredTool]) -> dict[str, WorkingTool]:
    """A tool that the agent declares keeps its description, which is under test, and gets new results.

    `chat` has no shell, so each fake command is a tool too."""
    own, tools = {tool.name: tool for tool in declared}, {}
    for fake in fakes.tools:
        working = declared_tool(own.get(fake.name, fake).model_copy(update=fake.results))
        tools[fake.name] = working._replace(run=partial(_call_tool, working))
    for name in fakes.commands:
        tool = Tool(name, f"Runs the program `{name}`.", _COMMAND_LINE)
        tools[name] = WorkingTool(tool, partial(_call_command, fakes, name))
    return tools


def _call_tool(working: WorkingTool, args: Json) -> FakeAnswer:
    return FakeAnswer(args, str(working.run(args)))


def _call_command(fakes: Fakes, name: str, args: Json) -> FakeAnswer:
    if not isinstance(line := args.get("command"), str):
        raise ToolFailed("`command` must be a string.")
    line = line.removeprefix(f"{name} ")
    out, err, code, fits = stub.answer(name, [each.model_dump() for each in fakes.commands[name]], line)
    return FakeAnswer(args | {"command": line}, (out + err).removesuffix("\n"), code, fits)
