"""Checks, inputs and ids that several formats need."""

import glob
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from agent_eval.authoring.importing.conversion import CheckData, Unsupported
from agent_eval.authoring.importing.sources import Placed
from agent_eval.config.cases import id_from
from agent_eval.core.nested import map_texts
from agent_eval.models.reading import tools_in

TRIMMED = "Answers are trimmed here before any check, so white space around an answer never fails one."
PERSONAL_DATA = "A log may hold personal data or secrets. Read the cases before you commit them."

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


def by_judge(texts: list[str]) -> CheckData:
    if len(texts) == 1:
        return {"rubric": f"The answer gives the substance of this reference: {texts[0]}"}
    choices = "".join(f"\n- {text}" for text in texts)
    return {"rubric": f"The answer gives the substance of one of these references:{choices}"}


def same_calls(names: list[str]) -> CheckData:
    return {"tool_order": names} if names else {"max_tool_calls": 0}


def literally(args: Any) -> Any:
    """Text in a check's `args` is a glob."""
    return map_texts(glob.escape, args)


def record_id(record: Placed, request: Any) -> str:
    """A bare number gets the file's name, as each file counts from 1."""
    own = record.get("id")
    if isinstance(own, str | int) and str(own).strip():
        return f"{Path(record.place.path).stem}-{own}" if str(own).isdecimal() else str(own)
    if isinstance(request, str):
        return id_from(request)
    return id_from(json.dumps(request), request[-1]["content"] if request else None)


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
