"""A case's `fakes` and `steps`."""

import re
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from agent_eval.agents.chat_tools import DeclaredTool, ResultText
from agent_eval.core.schema import JsonObject, OneOrMore, Strict, Text, invalid, without_block_ends

_OWN_SERVER = "fakes"
_ON_A_SERVER = re.compile(r"mcp__(.+?)__(.+)")


def _as_entry(value: Any) -> Any:
    return {"stdout": value} if isinstance(value, str) else value


class CommandAnswer(Strict):
    args: Annotated[str, BeforeValidator(without_block_ends)] = "*"
    """A glob for the arguments, joined by spaces."""
    stdout: ResultText = ""
    """Text, or a mapping or list that is printed as JSON."""
    stderr: ResultText = ""
    exit: Annotated[int, Field(ge=0, le=255)] = 0


_Answer = Annotated[CommandAnswer, BeforeValidator(_as_entry, json_schema_input_type=CommandAnswer | str)]


class Fakes(Strict):
    commands: dict[str, OneOrMore[_Answer]] = {}
    """Programs that come first on PATH, by name. The first entry that fits answers. With none, it fails."""
    tools: list[DeclaredTool] = []
    """Tools that run nothing and answer with canned results."""

    @field_validator("commands")
    @classmethod
    def _are_program_names(cls, commands: dict[str, Any]) -> dict[str, Any]:
        for name in commands:
            if not re.fullmatch(r"\w[\w.+-]{0,99}", name):
                fix = "Write the name alone, such as `gh`, and put the rest in `args`."
                raise invalid(f"`{name}` is not the name of a program.", fix, key=name)
        return commands

    @field_validator("tools")
    @classmethod
    def _have_usable_schemas(cls, tools: list[DeclaredTool]) -> list[DeclaredTool]:
        for tool in (tool for tool in tools if tool.parameters):
            from agent_eval.runtime import json_schemas

            try:
                json_schemas.compiled(tool.parameters)
                if tool.parameters.get("type", "object") != "object":
                    raise ValueError("its `type` is not `object`.")
            except ValueError as error:
                cause = f"The `parameters` of `{tool.name}` are not a usable JSON Schema: {error}"
                raise invalid(cause, "Write `{type: object, properties: {...}}`.") from None
        return tools

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        seen = set(self.commands)
        for tool in self.tools:
            if tool.name in seen:
                raise invalid(f"Two fakes are called `{tool.name}`.", "Rename one.", key="tools")
            seen.add(tool.name)
        return self

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.commands, *(tool.name for tool in self.tools))

    def over(self, defaults: "Fakes") -> "Fakes":
        """A command's own entries are tried before the default ones. A tool replaces one of its name."""
        commands = {
            name: [*self.commands.get(name, ()), *defaults.commands.get(name, ())]
            for name in defaults.commands | self.commands
        }
        tools = [*(tool for tool in defaults.tools if tool.name not in self.names), *self.tools]
        return self.model_copy(update={"commands": commands, "tools": tools})

    def without(self, defaults: "Fakes") -> "Fakes":
        """What was there before `over`."""
        commands = {}
        for name, entries in self.commands.items():
            inherited = defaults.commands.get(name, [])
            own = len(entries) - len(inherited)
            if own or entries != inherited:
                commands[name] = entries[:own] if entries[own:] == inherited else entries
        tools = [tool for tool in self.tools if tool not in defaults.tools]
        return self.model_copy(update={"commands": commands, "tools": tools})


class Step(Strict):
    tool: Text | None = None
    """The tool that the model calls. The agent really runs it."""
    args: JsonObject = {}
    say: Text | None = None
    """What the model says. Without `tool` this ends the agent's turn, and one of the `replies` follows."""

    @model_validator(mode="after")
    def _is_a_reply(self) -> Self:
        if not self.tool and (self.args or not self.say):
            raise invalid("The step names no tool.", "Write `{tool: NAME, args: {...}}`, or `{say: TEXT}`.")
        return self


def served_as(name: str) -> tuple[str, str]:
    """A tool's MCP server, and its name there. `mcp__jira__get` takes the place of the server `jira`."""
    found = _ON_A_SERVER.fullmatch(name)
    return (found[1], found[2]) if found else (_OWN_SERVER, name)


def names_in_programs(fakes: Fakes) -> dict[str, str]:
    """Each program names an MCP tool after its server, in its own way."""
    return {
        name: tool.name
        for tool in fakes.tools
        for spelling in (
            form.format(*served_as(tool.name)) for form in ("mcp__{}__{}", "mcp_{}_{}", "{}-{}", "{}_{}")
        )
        for name in (spelling, spelling.replace("-", "_"))
    }
