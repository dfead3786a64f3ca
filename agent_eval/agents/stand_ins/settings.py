"""A case's `steps`."""

from typing import Self

from pydantic import model_validator

from agent_eval.core.schema import JsonObject, Strict, Text, invalid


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
