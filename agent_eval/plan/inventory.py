"""The names of the tools, arguments and skills that one side's agent has, as far as its files tell."""

from collections import defaultdict
from functools import cached_property

from agent_eval.agents.agent import AgentSettings, Names
from agent_eval.agents.chat_tools import argument_names
from agent_eval.agents.fakes.settings import Fakes, names_in_programs, served_as
from agent_eval.agents.registry import FACTS
from agent_eval.checks.tools import fits
from agent_eval.repo.tree import Tree


class Inventory:
    def __init__(self, agent: AgentSettings, tree: Tree) -> None:
        self._agent, self._tree, self._fakes = agent, tree, Fakes()

    def with_fakes(self, fakes: Fakes) -> "Inventory":
        """As one case sees it."""
        if not fakes.names:
            return self
        other = Inventory(self._agent, self._tree)
        other._fakes, other._skills = fakes, self._skills
        commands = {name: {"command", "stdin"} for name in fakes.commands}
        tools = {tool.name: set(argument_names(tool.parameters)) for tool in fakes.tools}
        other._arguments = tools | commands | self._arguments
        return other

    @cached_property
    def tools(self) -> Names:
        known = self._arguments.keys()
        if self._agent.declared_tools() is not None:
            return Names(known, complete=True)
        wrong: dict[str, str | None] = {**names_in_programs(self._fakes)}
        if self._agent.knows_its_tools():
            for names in _same_job():
                own = next((name for name in names if name in known), None)
                wrong = {name: own for name in names if name not in known} | wrong
        return Names(known, wrong=wrong)

    def arguments(self, tool: str) -> Names:
        """Of the tools that a name or a glob matches. An inner key is written `outer.inner`."""
        found = [names for name, names in self._arguments.items() if fits(tool, name)]
        is_whole = self.tools.complete or tool in self._arguments
        return Names(set().union(*found), True) if found and all(found) and is_whole else Names(())

    @cached_property
    def servers(self) -> Names:
        """Its MCP servers, as its tools' names spell them."""
        faked = {served_as(name)[0] for name in self._fakes.names if name.startswith("mcp__")}
        return Names(self._agent.mcp_servers(self._tree) | faked)

    def skills(self, name: str) -> Names:
        if ":" in name:
            return self._agent.prefixed_skill_names(name.rpartition(":")[0], self._skills, self._tree)
        return self._skills

    @cached_property
    def _arguments(self) -> dict[str, set[str]]:
        return self._agent.tool_arguments()

    @cached_property
    def _skills(self) -> Names:
        return self._agent.skill_names(self._tree)


def _same_job() -> list[list[str]]:
    """For each job, what the programs call the tool that does it."""
    names: dict[str, list[str]] = defaultdict(list)
    for program in FACTS.values():
        for job, tools in program.jobs.items():
            names[job] += tools
    return list(names.values())
