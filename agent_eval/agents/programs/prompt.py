"""Turns one turn of a case into what a headless program takes."""

from collections.abc import Sequence
from typing import NamedTuple

from agent_eval.agents.agent import Task
from agent_eval.core.transcript import Message
from agent_eval.models.conversation import Json


class Prompt(NamedTuple):
    user: str
    system: str
    history: Sequence[Message] = ()
    """The earlier turns of the case's input, for the program to load as a session."""
    has_user: bool = False
    """Whether someone may answer, so that the session has to be kept."""
    resumes: bool = False
    """Whether the program continues the session of its last turn."""
    logged_before: Sequence[Json] = ()
    """What its logs held when it started, which is not this turn's work."""

    @classmethod
    def of(cls, task: Task, *, loads_history: bool = False) -> "Prompt":
        system = [message.content for message in task.messages if message.role == "system"]
        turns = [message for message in task.messages if message.role != "system"]
        latest = turns.pop().content if turns and turns[-1].role == "user" else "Continue."
        instructions = "\n\n".join(filter(None, [*system, task.json_request]))
        prompt = cls(latest, instructions, has_user=bool(task.ask_user), resumes=task.turn > 1)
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


def _are_whole_exchanges(turns: Sequence[Message]) -> bool:
    """The programs repair or drop any other history, such as a slash command that has no answer."""
    roles = [turn.role for turn in turns if turn.content.strip() and not turn.content.startswith(("/", "?"))]
    return roles == ["user", "assistant"] * max(1, (len(turns) + 1) // 2)
