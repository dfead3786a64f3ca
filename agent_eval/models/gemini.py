"""Gemini's own API."""

import re
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote

from agent_eval.models import openai
from agent_eval.models.conversation import (
    Json,
    Malformed,
    NoOutput,
    Reply,
    Text,
    Tokens,
    Tool,
    Turn,
    objects,
    token_count,
    with_default,
)
from agent_eval.models.reading import own_calls, read_output

BASE_URL = "https://generativelanguage.googleapis.com"
VERSION = r"v1(alpha|beta)?"


def root(base_path: str) -> str:
    """The version is part of the route, as clients choose it."""
    return re.sub(rf"/{VERSION}$", "", base_path)


def route(model: str) -> str:
    return f"v1beta/models/{quote(model.removeprefix('models/'))}:generateContent"


def headers(key: str | None) -> dict[str, str]:
    return {"x-goog-api-key": key} if key else {}


def request(model: str, system: str, turns: Sequence[Turn], tools: Sequence[Tool]) -> Json:
    body: Json = {"contents": list(_contents(turns))}
    if system:
        body["systemInstruction"] = {"parts": [{"text": system}]}
    if tools:
        declarations = [
            {"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters}
            for tool in tools
        ]
        body["tools"] = [{"functionDeclarations": declarations}]
    return body


def with_schema(params: Json, schema: Json) -> Json:
    if any("responseSchema" in given for given in objects([params.get("generationConfig")])):
        return params
    wanted = {"responseMimeType": "application/json", "responseJsonSchema": schema}
    return with_default(params, "generationConfig", wanted)


def output(body: Json) -> list[Any]:
    if not (candidates := objects(body.get("candidates"))) and not block_reason(body):
        raise Malformed("it has no candidate")
    return [part for each in candidates for part in (*_lookups(each), *_parts(each))]


def _parts(candidate: Json) -> list[Json]:
    return [part for content in objects([candidate.get("content")]) for part in objects(content.get("parts"))]


def _lookups(candidate: Json) -> Iterator[Json]:
    """Only the metadata shows that these tools ran. Each is given as the Responses API would write it."""
    match candidate.get("groundingMetadata"):
        case {"webSearchQueries": [_, *_] as queries}:
            yield {"type": "googleSearch_call", "queries": queries}
    match candidate.get("urlContextMetadata"):
        case {"urlMetadata": list(pages)}:
            for page in objects(pages):
                yield {"type": "urlContext_call", "action": {"url": page.get("retrievedUrl")}}


def reply(body: Any) -> Reply:
    match body:
        case {"candidates": [{"finishReason": str(reason)} as candidate, *_]}:
            stop = openai.stop_for(reason, "finished" if reason == "STOP" else "refused")
        case dict() if blocked := block_reason(body):
            return Reply("", "refused", reason=blocked)
        case {"usageMetadata": dict()} if not body.get("candidates"):
            raise NoOutput
        case _:
            raise Malformed("it has no finished candidate")
    found = read_output(_parts(candidate))
    text = "".join(item.text for item in found if isinstance(item, Text))
    # The parts go back whole, with their thought signatures.
    message = {"role": "model", "parts": _parts(candidate)}
    return Reply(text, stop, own_calls(found), message, reason)


def block_reason(body: Json) -> str | None:
    match body:
        case {"promptFeedback": {"blockReason": str(reason)}}:
            return reason
    return None


def tokens(body: Json) -> Tokens | None:
    usage = body.get("usageMetadata")
    if not (prompt := token_count(usage, "promptTokenCount")):
        return None
    grounded = objects([each.get("groundingMetadata") for each in objects(body.get("candidates"))])
    queries = (each.get("webSearchQueries") for each in grounded)
    return Tokens(
        prompt + token_count(usage, "toolUsePromptTokenCount"),
        token_count(usage, "candidatesTokenCount") + token_count(usage, "thoughtsTokenCount"),
        min(prompt, token_count(usage, "cachedContentTokenCount")),
        web_searches=sum(len(each) for each in queries if isinstance(each, list)),
    )


def _contents(turns: Sequence[Turn]) -> Iterator[Json]:
    calls: list[Json] = []
    for turn in turns:
        if isinstance(turn, Reply):
            calls = objects([part.get("functionCall") for part in turn.message["parts"]])
            yield turn.message
        elif isinstance(turn, list):
            responses = (
                {key: call[key] for key in ("id", "name") if key in call}
                | {"response": {"error" if result.is_error else "output": result.text}}
                for call, result in zip(calls, turn, strict=False)
            )
            yield {"role": "user", "parts": [{"functionResponse": each} for each in responses]}
        else:
            yield {"role": "model" if turn.role == "assistant" else "user", "parts": [{"text": turn.content}]}
