"""A case's fakes as tools of the `chat` agent. It has no shell, so each command is a tool too."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from agent_eval.agents.chat_tools import DeclaredTool, ToolFailed, WorkingTool, declared_tool
from agent_eval.agents.fakes import stub
from agent_eval.agents.fakes.settings import Fakes
from agent_eval.core.transcript import ToolCall
from agent_eval.models.conversation import Json, Tool

_COMMAND_LINE: Json = {
    "type": "object",
    "properties": {
        "command": {"type": "string", "description": "The arguments, without the program's name."}
    },
    "required": ["command"],
}


class InProcessFakes:
    def __init__(self, fakes: Fakes, declared: Sequence[DeclaredTool]) -> None:
        """A tool that the agent declares keeps its description, which is under test, and gets new results."""
        self._fakes = fakes
        self._calls: list[ToolCall] = []
        own = {tool.name: tool for tool in declared}
        self.tools: dict[str, WorkingTool] = {}
        for fake in fakes.tools:
            working = declared_tool(own.get(fake.name, fake).model_copy(update=fake.results))
            self.tools[fake.name] = working._replace(run=partial(self._call_tool, working))
        for name in fakes.commands:
            tool = Tool(name, f"Runs the program `{name}`.", _COMMAND_LINE)
            self.tools[name] = WorkingTool(tool, partial(self._call_command, name))

    def calls(self) -> list[ToolCall]:
        return list(self._calls)

    def clear(self) -> None:
        self._calls.clear()

    def _call_tool(self, working: WorkingTool, args: Json) -> str:
        result = working.run(args)
        self._calls.append(ToolCall(working.tool.name, args, result=result, fake="answered"))
        return result

    def _call_command(self, name: str, args: Json) -> str:
        if not isinstance(line := args.get("command"), str):
            raise ToolFailed("`command` must be a string.")
        line = line.removeprefix(f"{name} ")
        out, err, code, fits = stub.answer(
            name, [each.model_dump() for each in self._fakes.commands[name]], line
        )
        result = (out + err).removesuffix("\n")
        call = ToolCall(name, {"command": line}, result=result, is_error=bool(code))
        self._calls.append(replace(call, fake="answered" if fits else "unmatched"))
        if code:
            raise ToolFailed(f"Exit code {code}.\n{result}")
        return result
