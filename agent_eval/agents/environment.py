"""The variables that a config may hand to an agent."""

import re
from typing import Annotated

from pydantic import AfterValidator

from agent_eval.schema import invalid

_RUNNERS_OWN = re.compile(
    r"(GITHUB|GH)_TOKEN|GITHUB_(OUTPUT|ENV|PATH|STATE|STEP_SUMMARY)|ACTIONS_.*|INPUT_GITHUB.*"
)


def _checked(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name):
        # The text is not repeated: it may be a key that was pasted here by mistake.
        raise invalid("`env` lists names of variables, not values.", "Write it as `env: [NAME]`.")
    if _RUNNERS_OWN.fullmatch(name):
        raise invalid(f"`{name}` is never given to an agent.", "Give the agent a secret of its own.")
    return name


VariableName = Annotated[str, AfterValidator(_checked)]
