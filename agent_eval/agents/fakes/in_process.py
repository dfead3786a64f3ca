"""A case's fakes as tools of the `chat` agent. It has no shell, so each command is a tool too."""

from collections.abc import Sequence
from functools import partial

from agent_eval.agents.chat_tools import DeclaredTool, FakeAnswer, ToolFailed, WorkingTool, declared_tool
from agent_eval.agents.fakes import stub
from agent_eval.agents.fakes.settings import Fakes
from agent_eval.models.conversation import Json, Tool

_COMMAND_LINE: Json = {
    "type": "object",
    "properties": {
        "command": {"type": "string", "description": "The arguments, without the program's name."}
    },
    "required": ["command"],
}


def fake_tools(fakes: Fakes, declared: Sequence[DeclaredTool]) -> dict[str, WorkingTool]:
    """A tool that the agent declares keeps its description, which is under test, and gets new results."""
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
