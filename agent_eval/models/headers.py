"""Request headers from the config, in which `${NAME}` stands for an environment variable."""

import re
from collections.abc import Mapping
from typing import Annotated

from pydantic import AfterValidator, TypeAdapter, ValidationError

from agent_eval.core.errors import KeyNeeded
from agent_eval.core.schema import invalid
from agent_eval.runtime.environment import VariableName
from agent_eval.runtime.session import Session

KEY_HEADERS = frozenset({"authorization", "api-key", "x-api-key", "x-goog-api-key"})

_VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
_MISWRITTEN_VARIABLE = re.compile(r"\$[{(]|(^| )\$[A-Za-z_]")
_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_SET_BY_THE_CLIENT = ("content-length", "transfer-encoding", "accept-encoding")


def _checked(headers: dict[str, str]) -> dict[str, str]:
    # No message repeats a value: it may be a key that was pasted here.
    checked: dict[str, str] = {}
    for name, written in headers.items():
        value = written.strip()
        if not _NAME.fullmatch(name):
            raise invalid("A header's name has no spaces or colons.", "Write `name: value`.", key=name)
        if name.lower() in (*checked, *_SET_BY_THE_CLIENT):
            raise invalid(f"The header `{name}` is already set.", "Remove it.", key=name)
        if not value.isascii() or not value.isprintable():
            raise invalid(f"The header `{name}` is not one line of ASCII.", "Correct it.", key=name)
        if _MISWRITTEN_VARIABLE.search(_VARIABLE.sub("x", value)):
            fix = "Write `${NAME}`. In a workflow, pass the secret as NAME in the step's `env`."
            raise invalid(f"The header `{name}` names a variable in another form.", fix, key=name)
        for variable in _VARIABLE.findall(value):
            try:
                TypeAdapter(VariableName).validate_python(variable)
            except ValidationError:
                cause = f"`{variable}` is the runner's, and is never passed on."
                raise invalid(cause, "Use a secret of its own.", key=name) from None
        checked[name.lower()] = value
    return checked


Headers = Annotated[dict[str, str], AfterValidator(_checked)]
"""Names are in lower case."""


def variables_in(headers: Mapping[str, str]) -> list[str]:
    return list(dict.fromkeys(name for value in headers.values() for name in _VARIABLE.findall(value)))


def filled_in(headers: Mapping[str, str], session: Session) -> dict[str, str]:
    """The headers to send. The variables' values, and a key that is written out, are masked from now on."""

    def value_of(found: re.Match[str]) -> str:
        if value := session.key(found[1]):
            return value
        fix = "Set it. In a workflow, pass the secret in the step's `env`."
        raise KeyNeeded(f"{found[1]} is not set, and `headers` needs it.", fix=fix)

    for name in KEY_HEADERS & headers.keys():
        if "${" not in headers[name]:
            session.secrets.add(headers[name].rpartition(" ")[2])
    return {name: _VARIABLE.sub(value_of, value) for name, value in headers.items()}
