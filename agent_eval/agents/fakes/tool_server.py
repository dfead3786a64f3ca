"""The program behind `$AGENT_EVAL_TOOLS`. It lists the fake tools, calls one, or serves them over MCP."""

import json
import sys
from pathlib import Path
from typing import Any

from agent_eval.agents.chat_tools import DeclaredTool
from agent_eval.agents.fakes.settings import served_as
from agent_eval.agents.fakes.stub import record
from agent_eval.agents.toolbox import ToolFailed, declared_tool
from agent_eval.core.errors import TrialError

_USAGE = "Usage: $AGENT_EVAL_TOOLS list | call NAME [JSON] | mcp"


class _Tools:
    def __init__(self, settings_file: str) -> None:
        settings = json.loads(Path(settings_file).read_bytes())
        self._pipe = settings["pipe"]
        record(self._pipe, started=True)
        self.by_name = {tool["name"]: declared_tool(DeclaredTool(**tool)) for tool in settings["tools"]}

    def call(self, name: str, args: dict[str, Any]) -> tuple[str, bool]:
        """The result, and whether it is an error."""
        try:
            if name not in self.by_name:
                raise ToolFailed(f"There is no tool called {name}.")
            result, failed = str(self.by_name[name].run(args)), False
        except (ToolFailed, TrialError) as error:
            result, failed = f"Error: {error}", True
        record(self._pipe, name=name, args=args, result=result, failed=failed, fits=name in self.by_name)
        return result, failed


def _serve(tools: _Tools, names: dict[str, str]) -> None:
    """`names` gives each tool's name in the case, by its name on this server."""
    import anyio
    from mcp import types
    from mcp.server.lowlevel import Server
    from mcp.server.stdio import stdio_server

    async def list_tools(context: object, params: object) -> types.ListToolsResult:
        offered = ((served, tools.by_name[name].tool) for served, name in names.items())
        return types.ListToolsResult(
            tools=[
                types.Tool(name=name, description=description, input_schema=schema)
                for name, (_, description, schema) in offered
            ]
        )

    async def call_tool(context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        result, failed = tools.call(names.get(params.name, params.name), params.arguments or {})
        return types.CallToolResult(content=[types.TextContent(text=result)], is_error=failed)

    async def run() -> None:
        server = Server("fakes", on_list_tools=list_tools, on_call_tool=call_tool)
        async with stdio_server() as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())

    anyio.run(run)


def _object(text: str) -> dict[str, Any]:
    try:
        return dict(json.loads(text).items())
    except (ValueError, AttributeError):
        sys.exit(f"The arguments are not a JSON object. {_USAGE}")


def main(settings_file: str, *arguments: str) -> int:
    tools = _Tools(settings_file)
    match arguments:
        case ["list"]:
            keys = ("name", "description", "parameters")
            print(json.dumps([dict(zip(keys, each.tool, strict=True)) for each in tools.by_name.values()]))
        case ["call", name] | ["call", name, _]:
            result, failed = tools.call(name, _object(arguments[2]) if arguments[2:] else {})
            sys.stdout.buffer.write(f"{result}\n".encode(errors="replace"))
            return int(failed)
        case ["mcp"]:
            _serve(tools, {name: name for name in tools.by_name})
        case ["mcp", server]:
            _serve(
                tools, {served_as(name)[1]: name for name in tools.by_name if served_as(name)[0] == server}
            )
        case _:
            sys.exit(_USAGE)
    return 0
