"""The record of what a trial sent to its model. Each request repeats most of the one before, so a part is
kept only where it first comes."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from agent_eval.core.transcript import MessageEvent, ModelCall, SentKind, SentPart, Transcript
from agent_eval.models.comparable import Varying
from agent_eval.models.conversation import Request, Text, ToolRequest, ToolResult
from agent_eval.models.reading import read_request


def with_sent_parts(transcript: Transcript, scratch: Path, root: Path | None) -> Transcript:
    """Moves the requests out of the model calls. `root` is the trial's workspace, which must still exist."""
    sent = [
        (each.sent, each.model) for each in transcript.events if isinstance(each, ModelCall) and each.sent
    ]
    if not sent:
        return transcript
    varying, first = Varying(scratch, root), dict[tuple[SentKind, str, str], int]()
    messages = (each for each in transcript.events if isinstance(each, MessageEvent))
    written = "\n".join(each.text for each in messages if each.role == "assistant")
    for number, (content, model) in enumerate(sent, 1):
        if isinstance(body := varying.request(content), dict):
            for part in _parts(
                read_request(body, "" if body.get("model") else model), varying.steady(written)
            ):
                first.setdefault(part, number)
    parts = tuple(SentPart(number, *part) for part, number in first.items())
    return replace(transcript.without_requests(), sent=parts)


def _parts(request: Request, written: str) -> Iterator[tuple[SentKind, str, str]]:
    """Without what the model has `written` itself. Other words of the assistant are examples."""
    yield "model", "", request.model
    yield "instructions", "", request.instructions
    for name, value in sorted(request.settings.items()):
        yield "setting", name, _as_json(value)
    for tool in request.tools:
        yield "tool", tool.name, f"{tool.description}\n{_as_json(tool.parameters)}".lstrip()
    called: dict[str, str] = {}
    for item in request.messages:
        if isinstance(item, ToolRequest):
            called[item.id] = f"{item.name} {_as_json(item.args)}"
        elif isinstance(item, ToolResult):
            yield "result", called.get(item.id, item.name), item.text
        elif isinstance(item, Text) and (item.role != "assistant" or item.text.strip() not in written):
            yield "message", item.role, item.text


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True, default=str)
