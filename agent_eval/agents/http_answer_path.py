"""Finds where a server's response has the model's words, as a JSONPath for `answer`."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from agent_eval.agents.http_response import Body
from agent_eval.core.errors import TrialError


def path_to(words: str, body: Body, configured: str | None = None) -> str | None:
    """One that finds them exactly once."""
    data = body.first("$")
    paths = sorted(_paths(words, data, "$", False), key=len)
    if body.is_stream:
        # A late event has the whole text. One that lists messages is a log, and not the answer.
        latest_first = list(_paths(words, data, "$", True))[::-1]
        paths[:0] = sorted(latest_first, key=lambda path: "[-1]" in path)
    for path in filter(None, [configured, *paths]):
        with suppress(TrialError):
            if body.at(path).strip() == words:
                return path.removeprefix("$.")
    return None


def _paths(words: str, data: Any, path: str, has_pieces: bool) -> Iterator[str]:
    """They name no position but the last: a real model's reply has more messages and more pieces."""
    if isinstance(data, str) and data.strip() == words:
        yield path
    elif isinstance(data, dict):
        for key, value in data.items():
            step = f".{key}" if key.isidentifier() else f"[{json.dumps(key)}]"
            yield from _paths(words, value, path + step, key in ("content", "parts"))
    elif isinstance(data, list):
        for item in data:
            kinds = " && ".join(_kinds(item, "@", words))
            is_last_message = item is data[-1] and not has_pieces
            step = "[-1]" if is_last_message else f"[?{kinds}]" if kinds else "[*]"
            yield from _paths(words, item, path + step, False)


def _kinds(item: Any, path: str, words: str) -> Iterator[str]:
    """The tests that tell this event from events of other kinds."""
    for key, value in item.items() if isinstance(item, dict) else ():
        if key in ("type", "event", "role") and re.fullmatch(
            r"[\w.:/-]+", value if isinstance(value, str) else ""
        ):
            yield f"{path}.{key} == '{value}'"
        elif key.isidentifier() and isinstance(value, dict) and words in json.dumps(value):
            yield from _kinds(value, f"{path}.{key}", words)
