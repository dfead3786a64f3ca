"""Gemini's own API."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from urllib.parse import quote

from agent_eval.core.transcript import Message
from agent_eval.models import openai
from agent_eval.models.conversation import (
    Json,
    Malformed,
    NoOutput,
    Reply,
    Text,
    Tokens,
    Tool,
    ToolRequest,
    ToolResult,
    Turn,
    first_object,
    messages_for,
    objects,
    token_count,
    with_default,
)
from agent_eval.models.reading import own_calls, read_output
from agent_eval.models.streams import StreamedReply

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
    body: Json = {"contents": messages_for(turns, returned, _written)}
    if system:
        body["systemInstruction"] = {"parts": [{"text": system}]}
    if tools:
        declarations = [
            {"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters}
            for tool in tools
        ]
        body["tools"] = [{"functionDeclarations": declarations}]
    return body


def _written(message: Message) -> Json:
    return {"role": "model" if message.role == "assistant" else "user", "parts": [{"text": message.content}]}


def with_schema(params: Json, schema: Json) -> Json:
    if "responseSchema" in first_object(params.get("generationConfig")):
        return params
    wanted = {"responseMimeType": "application/json", "responseJsonSchema": schema}
    return with_default(params, "generationConfig", wanted)


def output(body: Json) -> list[Any]:
    if not (candidates := objects(body.get("candidates"))) and not _block_reason(body):
        raise Malformed("it has no candidate")
    return [part for each in candidates for part in (*_lookups(each), *_parts(each))]


def _parts(candidate: Json) -> list[Json]:
    return objects(first_object(candidate.get("content")).get("parts"))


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
        case dict() if blocked := _block_reason(body):
            return Reply("", "refused", reason=blocked)
        case {"usageMetadata": dict()} if not body.get("candidates"):
            raise NoOutput
        case _:
            raise Malformed("it has no finished candidate")
    found = read_output(_parts(candidate))
    text = "".join(item.text for item in found if isinstance(item, Text))
    return Reply(text, stop, own_calls(found), said(body), reason)


def _block_reason(body: Json) -> str | None:
    match body:
        case {"promptFeedback": {"blockReason": str(reason)}}:
            return reason
    return None


def tokens(body: Json) -> Tokens | None:
    usage = body.get("usageMetadata")
    if not (prompt := token_count(usage, "promptTokenCount")):
        return None
    grounded = (first_object(each.get("groundingMetadata")) for each in objects(body.get("candidates")))
    queries = (each.get("webSearchQueries") for each in grounded)
    return Tokens(
        prompt + token_count(usage, "toolUsePromptTokenCount"),
        token_count(usage, "candidatesTokenCount") + token_count(usage, "thoughtsTokenCount"),
        min(prompt, token_count(usage, "cachedContentTokenCount")),
        web_searches=sum(len(each) for each in queries if isinstance(each, list)),
    )


class Stream(StreamedReply[Json]):
    @property
    def is_whole(self) -> bool:
        """The API has no last event."""
        reasons = (candidate.get("finishReason") for candidate in self._parts.values())
        return self.ended or any(reasons) or bool(_block_reason(self._body))

    def _add(self, event: Json) -> None:
        self._body |= event
        for piece in objects(event.get("candidates")):
            candidate = self._parts.setdefault(str(piece.get("index") or 0), {"content": {"parts": []}})
            candidate |= {key: value for key, value in piece.items() if key != "content" and value}
            candidate["content"]["parts"] += _parts(piece)

    def body(self) -> Json:
        return self._body | {"candidates": list(self._parts.values())}


def said(body: Json) -> list[Json]:
    return [{"role": "model", "parts": _parts(body["candidates"][0])}]


def returned(reply: list[Json], results: Sequence[ToolResult]) -> list[Json]:
    """A result has an id only if the model gave its call one."""
    ids = [first_object(part.get("functionCall")).get("id") for each in reply for part in each["parts"]]
    parts = [
        ({"id": each.id} if each.id in ids else {})
        | {"name": each.name, "response": {"error" if each.is_error else "output": each.text}}
        for each in results
    ]
    return [{"role": "user", "parts": [{"functionResponse": part} for part in parts]}]


def keeping(body: Json, is_kept: Callable[[Json], bool]) -> Json:
    candidate = body["candidates"][0]
    content = {"role": "model", "parts": list(filter(is_kept, _parts(candidate)))}
    return body | {"candidates": [candidate | {"content": content}]}


def reply_body(asked: Json, name: str, text: str, calls: Sequence[ToolRequest]) -> Json:
    parts: list[Json] = [{"text": text}] if text or not calls else []
    parts += [
        {
            "functionCall": {"id": each.id, "name": each.name, "args": each.args},
            "thoughtSignature": openai.NO_SIGNATURE,
        }
        for each in calls
    ]
    return {
        "candidates": [{"index": 0, "content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
        "usageMetadata": dict.fromkeys(("promptTokenCount", "candidatesTokenCount", "totalTokenCount"), 0),
        "modelVersion": asked["model"],
        "responseId": name,
    }


def events(body: Json) -> Iterator[Json]:
    yield body
