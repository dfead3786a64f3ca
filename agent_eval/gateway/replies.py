"""Reads a model's reply to an agent: its text, and its calls of every kind of tool.

The `chat` agent's readers know only the function tools that it offers itself.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from agent_eval.core.transcript import ToolCall
from agent_eval.gateway.requests import objects, result_text, text_of
from agent_eval.models import anthropic, openai, responses
from agent_eval.models.conversation import Json, Malformed, Tokens, token_count

Output = str | ToolCall


class ReplyReader(NamedTuple):
    tokens: Callable[[Json], Tokens | None]
    output: Callable[[Json], Iterator[Output]] | None = None
    """None for a call that costs money but is no conversation."""


def _chat_output(body: Json) -> Iterator[Output]:
    if not (choices := objects(body.get("choices"))):
        raise Malformed("it has no message")
    for message in objects([choice.get("message") for choice in choices]):
        yield text_of(message.get("content") or message.get("refusal"))
        for call in objects(message.get("tool_calls")):
            yield _call(call.get("id"), call.get("function") or call.get("custom"))
        # The older form has no id. Its result names the function.
        for function in objects([message.get("function_call")]):
            yield _call(function.get("name"), function)


def _responses_output(body: Json) -> Iterator[Output]:
    if not isinstance(body.get("output"), list):
        raise Malformed("it has no output")
    for item in objects(body["output"]):
        kind, call_id = str(item.get("type")), item.get("call_id") or item.get("id")
        if kind == "message":
            yield text_of(item.get("content"))
        elif kind.endswith("_call") or kind == "mcp_approval_request":
            details = {key: item[key] for key in ("queries", "code", "operation") if key in item}
            named = {"name": kind.removesuffix("_call"), "arguments": item.get("action") or details}
            call = _call(call_id, item if "name" in item else named)
            # The provider runs a tool whose call has no `call_id`, by which a result could be returned.
            if "call_id" not in item and kind.endswith("_call"):
                result = item.get("error") or item.get("output") or item.get("outputs") or item.get("results")
                failed = bool(item.get("error")) or item.get("status") == "failed"
                call = replace(call, outcome="run", result=result_text(result), is_error=failed)
            yield call


def _messages_output(body: Json) -> Iterator[Output]:
    if not isinstance(body.get("content"), list):
        raise Malformed("it has no message")
    blocks = objects(body["content"])
    results = {str(block["tool_use_id"]): block for block in blocks if "tool_use_id" in block}
    for block in blocks:
        if str(block.get("type")).endswith("tool_use"):
            call = _call(block.get("id"), {"name": block.get("name"), "arguments": block.get("input")})
            if result := results.get(call.id):
                text, failed = result_text(result.get("content")), result.get("is_error") is True
                call = replace(call, outcome="run", result=text, is_error=failed)
            yield call
        elif block.get("type") == "text":
            yield text_of(block)


def _call(call_id: object, function: Any) -> ToolCall:
    """Until its result is seen, it is only known that the model asked for it."""
    request = openai.tool_request(call_id, function)
    args = {"input": function["input"]} if "input" in function else request.args
    if args is None:
        args = {"arguments": function.get("arguments")}
    return ToolCall(request.name, args, "unknown", id=request.id)


def _embedding_tokens(body: Json) -> Tokens | None:
    count = token_count(body.get("usage"), "prompt_tokens")
    return Tokens(count, 0) if count else None


READERS = {
    "chat/completions": ReplyReader(openai.tokens, _chat_output),
    "responses": ReplyReader(responses.tokens, _responses_output),
    "messages": ReplyReader(anthropic.tokens, _messages_output),
    "responses/compact": ReplyReader(responses.tokens),
    "embeddings": ReplyReader(_embedding_tokens),
}
"""The paid calls, by their path after `/v1/`."""
