"""Checks and inputs that several formats need."""

import glob
import re
from collections.abc import Sequence
from typing import Any

from agent_eval.authoring.importing.conversion import CheckData, Unsupported
from agent_eval.authoring.importing.templates import render
from agent_eval.models.reading import tools_in

TRIMMED = "Answers are trimmed here before any check, so white space around an answer never fails one."

_ROLES = {"human": "user", "ai": "assistant", "developer": "system"}


def escaped(text: str) -> str:
    """Unlike `re.escape`, this leaves spaces and hyphens readable."""
    return re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", text)


def one_or_list(items: Sequence[Any]) -> Any:
    return items[0] if len(items) == 1 else list(items)


def any_of(texts: Sequence[str]) -> CheckData:
    return {"contains": texts[0]} if len(texts) == 1 else {"regex": "|".join(map(escaped, texts))}


def json_equal_to(values: Sequence[Any]) -> CheckData:
    """`exact_match` would let other keys through."""
    schema = {"const": values[0]} if len(values) == 1 else {"enum": list(values)}
    return {"json_schema": schema, "fenced": False}


def literally(value: Any) -> Any:
    """Text in a check's `args` is a glob."""
    if isinstance(value, dict):
        return {key: literally(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(literally, value))
    return glob.escape(value) if isinstance(value, str) else value


def request_from(inputs: dict[str, Any], prompt: str | None) -> Any:
    if prompt:
        return render(prompt, inputs)
    if len(inputs) == 1:
        return conversation(*inputs.values())
    example = " ".join(f"{{{{{name}}}}}" for name in inputs)
    raise Unsupported(
        f"`inputs` has {len(inputs)} keys, and a case has one input.",
        f"Say how they form it, as in `--prompt '{example}'`." if inputs else None,
    )


def conversation(value: Any) -> str | list[dict[str, str]]:
    if isinstance(value, str):
        return value
    if not isinstance(value, list):
        raise Unsupported("The input is neither text nor a list of messages.")
    messages = list(map(message, value))
    is_one_request = len(messages) == 1 and messages[0]["role"] == "user"
    return messages[0]["content"] if is_one_request else messages


def message(given: Any) -> dict[str, str]:
    if not isinstance(given, dict):
        raise Unsupported("A message of the input is not a `{role, content}`.")
    if "type" in given and isinstance(given.get("data"), dict):
        given = given["data"] | {"type": given["type"]}
    role, content = str(given.get("role") or given.get("type")).strip().lower(), given.get("content")
    if role == "system" and given.get("name") in ("example_user", "example_assistant"):
        role = given["name"].removeprefix("example_")
    if isinstance(content, list) and all(isinstance(p, dict) and p.get("type") == "text" for p in content):
        content = "\n".join(str(part.get("text", "")) for part in content)
    if not isinstance(content, str) or given.get("tool_calls"):
        raise Unsupported("A message of the input holds more than text.")
    return {"role": _ROLES.get(role, role), "content": str(content)}


def declared_tools(request: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The `description` and `parameters` of each function that a request offers, in any API's shape."""
    return {
        tool.name: {key: value for key, value in tool._asdict().items() if value and key != "name"}
        for tool in tools_in([request.get("tools"), request.get("functions")], built_in=False)
    }
