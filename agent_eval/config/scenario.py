"""Who the agent talks to in a case, and what it finds there. A suite can give these keys as `defaults`."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, StringConstraints

from agent_eval.agents.fakes.settings import Step
from agent_eval.checks.registry import AnyCheck
from agent_eval.config.world import World
from agent_eval.core import limits
from agent_eval.core.schema import OneOrMore, Phrase, Strict, closest, invalid
from agent_eval.runtime.regexes import RegexText


class Reply(Strict):
    say: Phrase
    """What the user says."""
    when: RegexText | None = None
    """A regex that must find a match in the agent's turn. Without it the reply fits any turn."""
    checks: OneOrMore[AnyCheck] = []
    """Checks on the conversation up to the turn that this answers. They fail if it is never said."""


def _as_reply(value: Any) -> Any:
    if isinstance(value, dict) and not any(closest(str(key), Reply.model_fields) for key in value):
        raise invalid("A reply is text, or a mapping with `say`.", "If it is text, put it in quotes.")
    return value if isinstance(value, dict | Reply) else {"say": value}


class Scenario(World):
    steps: OneOrMore[Step] = []
    """The model's first replies, which cost nothing. Checks see only what follows them."""
    replies: Annotated[
        OneOrMore[Annotated[Reply, BeforeValidator(_as_reply, json_schema_input_type=str | Reply)]],
        Field(max_length=limits.REPLIES),
    ] = []
    """A scripted user. After each of the agent's turns, the first unused reply that fits is said."""
    user: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)] | None = None
    """Who a simulated user is and what they want. The judge's model plays them where no reply fits."""
    max_replies: Annotated[int, Field(ge=1, le=limits.REPLIES)] = 5
    """The most times that the simulated user speaks."""
