"""Turns a case's input into the one prompt that a headless program takes."""

from typing import NamedTuple

from agent_eval.agents.agent import Task


class Prompt(NamedTuple):
    user: str
    system: str

    @classmethod
    def of(cls, task: Task) -> "Prompt":
        system = [message.content for message in task.messages if message.role == "system"]
        turns = [message for message in task.messages if message.role != "system"]
        latest = turns.pop().content if turns and turns[-1].role == "user" else "Continue."
        parts = [latest]
        if turns:
            said = "\n".join(f"<{turn.role}>\n{turn.content}\n</{turn.role}>" for turn in turns)
            earlier = f"Earlier in this conversation, in which you are the assistant:\n{said}"
            # A slash command counts only at the very start.
            parts = [latest, earlier] if latest.startswith("/") else [earlier, "The user now says:", latest]
        return cls("\n\n".join(parts), "\n\n".join(filter(None, [*system, task.json_request])))

    @property
    def whole(self) -> str:
        """For a program that cannot add to its system prompt without replacing the project's part."""
        return "\n\n".join(filter(None, self))
