"""Reads an agent's request to a model: the size of each part, and the tool results that it returns."""

import json
from collections.abc import Iterator
from typing import Any

from agent_eval.core.transcript import RequestSizes
from agent_eval.models.conversation import Json, ToolResult

_SYSTEM_ROLES = ("system", "developer")


def read_request(body: Json) -> tuple[RequestSizes, list[ToolResult]]:
    """For all three APIs, whose keys do not clash. A part of an unknown shape counts as nothing."""
    system, messages = len(text_of(body.get("system") or body.get("instructions"))), 0
    results: list[ToolResult] = []
    for part in _parts(body.get("messages") or body.get("input")):
        if result := _result(part):
            results.append(result)
        elif part.get("role") in _SYSTEM_ROLES:
            system += len(text_of(part.get("content")))
        else:
            messages += len(text_of(part.get("content") or part.get("text")))
            messages += _size(part.get("tool_calls") or part.get("arguments") or part.get("input"))
    tools = _size(body.get("tools") or body.get("functions"))
    return RequestSizes(system, tools, messages, sum(len(result.text) for result in results)), results


def text_of(content: Any) -> str:
    match content:
        case str(text) | {"text": str(text)} | {"refusal": str(text)}:
            return text
        case list(parts):
            return "".join(map(text_of, parts))
    return ""


def result_text(content: Any) -> str:
    """A result that has no text, such as a shell's exit code and output, is given as JSON."""
    return text_of(content) or (json.dumps(content, ensure_ascii=False) if content else "")


def objects(items: Any) -> list[Json]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _parts(messages: Any) -> Iterator[Json]:
    if isinstance(messages, str):
        yield {"content": messages}
    for message in objects(messages):
        blocks = objects(message.get("content")) if message.get("role") in ("user", "assistant") else []
        yield from blocks or [message]


def _result(part: Json) -> ToolResult | None:
    match part:
        case {"role": "tool", "tool_call_id": call_id} | {"role": "function", "name": call_id}:
            return ToolResult(str(call_id), result_text(part.get("content")))
        case {"type": "tool_result", "tool_use_id": call_id}:
            return ToolResult(str(call_id), result_text(part.get("content")), part.get("is_error") is True)
        case {"type": str(kind), "call_id": call_id} if kind.endswith("_call_output"):
            return ToolResult(str(call_id), result_text(part.get("output")))
    return None


def _size(data: Any) -> int:
    return len(
        result_text(data) if isinstance(data, str) or not data else json.dumps(data, ensure_ascii=False)
    )
