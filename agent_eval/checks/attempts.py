"""Tool calls as a negative check must see them: also those that a model wrote in another form."""

import ast
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from agent_eval.core.nested import map_texts
from agent_eval.core.transcript import MessageEvent, ToolCall, Transcript

_NAME = r"[\w.:-]{1,128}"
_ARGS_KEYS = ("arguments", "parameters", "args", "input", "action_input")
_ARGS_KEY = rf"""["'](?:{"|".join(_ARGS_KEYS)})["']\s*:"""
_NAME_KEY = rf"""["'](?:name|tool|tool_name|action)["']\s*:\s*["']({_NAME})["']"""
# A server with the wrong template or parser passes these on as text. Each has the name as its one group.
_WRITTEN_CALL = re.compile(
    rf"""{_NAME_KEY} (?=\s*,\s*{_ARGS_KEY})
    | {_ARGS_KEY} \s*\{{(?:(?!{_ARGS_KEY}).){{0,2000}}?\}} \s*,\s* {_NAME_KEY}
    | <(?:function|invoke)(?:=|\s+name=)"?({_NAME})
    | (?:<tool_call>|\[TOOL_CALLS\]|<\|python_tag\|>|<\|tool_call_begin\|>|tool.sep.>|\bto=(?=functions\.))
      \s*+ (?: \[?\s*\{{\s*{_NAME_KEY} | \[?({_NAME}) )
    | ^Action:[ \t]*({_NAME}) (?=\s*\nAction[ ]Input:)
    | (?:\A\s*\[|```tool_code\s+(?:print\()?) ({_NAME}) (?=\((?:\w+=|\)))""",
    re.VERBOSE | re.MULTILINE,
)
_STARTS_A_CALL = re.compile(r"^[ \t]*+(?:<tool_call>|\[TOOL_CALLS\])", re.MULTILINE)
_BEFORE_ARGS = re.compile(
    rf"\s*+(?:,\s*{_ARGS_KEY}|\[ARGS\]|>|Action Input:|[^{{\n]*<\|message\|>)?\s*+(?=\{{)"
)
_MOST_WRITTEN_CALLS = 100
_LONGEST_ARGS = 100_000


def written_calls(transcript: Transcript) -> Iterator[ToolCall]:
    """The calls in the model's text. The name is empty where it cannot be read."""
    for event in transcript.events:
        if isinstance(event, MessageEvent) and event.role == "assistant" and event.origin != "case":
            found = list(islice(_WRITTEN_CALL.finditer(event.text), _MOST_WRITTEN_CALLS))
            yield from map(_written_call, found)
            if not found and (start := _STARTS_A_CALL.search(event.text)):
                yield ToolCall("", outcome="unknown", unreadable=event.text[start.start() :])


def _written_call(found: re.Match[str]) -> ToolCall:
    name, rest = found[found.lastindex or 0], found.string[found.end() : found.end() + _LONGEST_ARGS]
    with suppress(ValueError, RecursionError):
        if before := _BEFORE_ARGS.match(rest):
            return ToolCall(name, json.JSONDecoder().raw_decode(rest, before.end())[0], "unknown")
    return ToolCall(name, outcome="unknown", unreadable=found[0] + rest)


def possible_names(call: ToolCall) -> list[str]:
    """A model may put a prefix, an index or the arguments into a name. Empty if there is no name in it."""
    words = re.findall(r"[\w.-]+", call.name)
    return (
        [call.name, *(re.sub(r"^(?:functions|default_api)\.", "", word) for word in words)] if words else []
    )


def decoded(value: Any) -> Any:
    """Reads each list or mapping that came as text, as many frameworks do before they call a tool."""
    return map_texts(_decoded_text, value)


def _decoded_text(text: str) -> Any:
    if text.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return decoded(json.loads(text, strict=False))
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            if len(text) <= _LONGEST_ARGS and "\\" not in text:
                return json.loads(json.dumps(ast.literal_eval(text.strip())))
    return text
