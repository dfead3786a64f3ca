"""Turns one turn of a case into what a headless program takes."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from agent_eval.agents.agent import Task
from agent_eval.agents.fakes.settings import served_as
from agent_eval.core.transcript import Message
from agent_eval.models.conversation import Json

SERVER_START_S = 120
"""The time that a program is to give the server of the fake tools."""
_SHELLS = ("Bash", "exec_command", "run_shell_command", "bash")


class Rule(NamedTuple):
    """One of a case's `allow`, which are written as for Claude Code."""

    tool: str
    pattern: str = "*"
    """A glob. It is `*` for the whole tool."""

    @classmethod
    def of(cls, written: str) -> "Rule":
        tool, _, rest = written.partition("(")
        return cls("Bash" if tool in _SHELLS else tool, re.sub(r":\*$", " *", rest[:-1]) or "*")

    @property
    def mcp(self) -> tuple[str, str] | None:
        """The server and its tool, which is `*` for all."""
        if not self.tool.startswith("mcp__"):
            return None
        server, _, name = self.tool.removeprefix("mcp__").partition("__")
        return server, name or "*"


class Prompt(NamedTuple):
    user: str
    system: str
    history: Sequence[Message] = ()
    """The earlier turns of the case's input, for the program to load as a session."""
    has_user: bool = False
    """Whether someone may answer, so that the session has to be kept."""
    resumes: bool = False
    """Whether the program continues the session of its last turn."""
    allow: Sequence[Rule] = ()
    """The case's rules, and one for each of `servers`. A project's deny rules have to outrank them."""
    servers: Mapping[str, Json] = {}
    """The MCP servers of the case's fake tools, by name."""
    has_fake_commands: bool = False
    logged_before: Sequence[Json] = ()
    """What its logs held when it started, which is not this turn's work."""

    @classmethod
    def of(cls, task: Task, *, loads_history: bool = False) -> "Prompt":
        system = [message.content for message in task.messages if message.role == "system"]
        turns = [message for message in task.messages if message.role != "system"]
        latest = turns.pop().content if turns and turns[-1].role == "user" else "Continue."
        instructions = "\n\n".join(filter(None, [*system, task.json_request]))
        servers = _fake_servers(task)
        prompt = cls(
            latest,
            instructions,
            has_user=bool(task.ask_user),
            resumes=task.turn > 1,
            allow=[*map(Rule.of, task.allow), *(Rule(f"mcp__{name}") for name in servers)],
            servers=servers,
            has_fake_commands=bool(task.fakes.commands),
        )
        if prompt.resumes or not turns:
            return prompt
        if loads_history and _are_whole_exchanges(turns):
            return prompt._replace(history=turns)
        said = "\n".join(f"<{turn.role}>\n{turn.content}\n</{turn.role}>" for turn in turns)
        earlier = f"Earlier in this conversation, in which you are the assistant:\n{said}"
        # A slash command counts only at the very start.
        parts = [latest, earlier] if latest.startswith("/") else [earlier, "The user now says:", latest]
        return prompt._replace(user="\n\n".join(parts))

    @property
    def whole(self) -> str:
        """For a program that cannot add to its system prompt without replacing the project's part."""
        return self.user if self.resumes else "\n\n".join(filter(None, [self.user, self.system]))

    def new_records(self, records: Sequence[Json], id_key: str) -> list[Json]:
        before = {record[id_key] for record in self.logged_before if id_key in record}
        return [record for record in records if record.get(id_key) not in before]


def _fake_servers(task: Task) -> dict[str, Json]:
    if not task.workspace:
        return {}
    names = (served_as(tool.name)[0] for tool in task.fakes.tools)
    return {name: {"command": str(task.workspace.fake_tools), "args": ["mcp", name]} for name in names}


def _are_whole_exchanges(turns: Sequence[Message]) -> bool:
    """The programs repair or drop any other history, such as a slash command that has no answer."""
    roles = [turn.role for turn in turns if turn.content.strip() and not turn.content.startswith(("/", "?"))]
    return roles == ["user", "assistant"] * max(1, (len(turns) + 1) // 2)
