"""The variables that a config may hand to an agent or a model API."""

import os
import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from agent_eval.core.schema import invalid

GITHUB_TOKEN_NAMES = ("GITHUB_TOKEN", "GH_TOKEN")

_RUNNER_VARIABLES = re.compile(
    r"(GITHUB|GH)_TOKEN|GITHUB_(OUTPUT|ENV|PATH|STATE|STEP_SUMMARY)|ACTIONS_.*|INPUT_GITHUB.*"
)


_withheld: set[str] = set()


def withhold(token: str) -> None:
    """No child process gets this value from now on, under any name."""
    _withheld.add(token)


def without_github_token() -> dict[str, str]:
    """This process's environment without the GitHub token."""
    tokens = {*_withheld, *map(os.environ.get, GITHUB_TOKEN_NAMES)} - {""}
    return {name: value for name, value in os.environ.items() if value not in tokens}


def _checked(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name):
        # The text is not repeated: it may be a key that was pasted here by mistake.
        raise invalid(
            "This takes the name of a variable, not its value.", "Write the name alone, without `$`."
        )
    if _RUNNER_VARIABLES.fullmatch(name):
        raise invalid(f"`{name}` is the runner's, and is never passed on.", "Use a secret of its own.")
    return name


def _no_mapping(value: object) -> object:
    if isinstance(value, dict):
        fix = "List the names, as in `[NAME]`, and set the values in the workflow step's `env`."
        raise invalid("This takes the names of variables, not their values.", fix)
    return value


VariableName = Annotated[str, BeforeValidator(_no_mapping), AfterValidator(_checked)]
