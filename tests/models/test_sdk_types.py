"""Our requests, and the fake server's replies, against the types in the vendors' SDKs."""

import importlib
from collections.abc import Iterator

import pytest
from pydantic import TypeAdapter, ValidationError

from agent_eval.core.transcript import Message
from agent_eval.models.conversation import Tool
from tests.models.test_servers import asks_twice, use_a_tool

pytestmark = pytest.mark.openapi

REQUESTS = {
    "openai": "openai.types.chat.completion_create_params:CompletionCreateParamsNonStreaming",
    "openai-responses": "openai.types.responses.response_create_params:ResponseCreateParamsNonStreaming",
    "anthropic": "anthropic.types.message_create_params:MessageCreateParamsNonStreaming",
}
REPLIES = {
    "openai": "openai.types.chat:ChatCompletion",
    "openai-responses": "openai.types.responses:Response",
    "anthropic": "anthropic.types:Message",
}
ADAPTERS = {}


def adapter(name):
    module, _, kind = name.partition(":")
    if name not in ADAPTERS:
        ADAPTERS[name] = TypeAdapter(getattr(importlib.import_module(module), kind))
    return ADAPTERS[name]


def whole(value):
    """Pydantic checks an `Iterable` only as it is read."""
    if isinstance(value, dict):
        return {key: whole(item) for key, item in value.items()}
    return [whole(item) for item in value] if isinstance(value, list | Iterator) else value


def fits(api, body):
    """Unknown keys are dropped on the way, so the result is then no longer equal."""
    try:
        return whole(adapter(REQUESTS[api]).validate_python(body)) == body
    except ValidationError:
        return False


def test_our_requests_fit(api, server, connect):
    server.reply = asks_twice
    model = connect(api, params={"max_tokens": 100})
    use_a_tool(model)
    history = [Message(role=role, content="Hello.") for role in ("user", "assistant", "user")]
    model.complete("", history, timeout_s=20)
    model.ask("", "Hello.", timeout_s=20, schema={"type": "object"})
    assert len(server.seen) == 5
    for seen in server.seen:
        assert whole(adapter(REQUESTS[api]).validate_python(seen.body)) == seen.body


def test_a_wrong_request_does_not_fit(api, server, connect):
    tool = Tool("now", "", {"type": "object"})
    connect(api).complete("", [Message(role="user", content="Hello.")], tools=[tool], timeout_s=20)
    body = server.seen[0].body
    assert fits(api, body)
    assert not fits(api, body | {"max_words": 5})
    assert not fits(api, body | {"tools": [body["tools"][0] | {"title": "Now"}]})


def test_the_fake_servers_replies_fit(api, server, connect, monkeypatch):
    replies, respond = [], server.respond
    monkeypatch.setattr(server, "respond", lambda request: replies.append(respond(request)) or replies[-1])
    server.reply = asks_twice
    use_a_tool(connect(api))
    assert [adapter(REPLIES[api]).validate_python(reply.body).id for reply in replies] == ["reply"] * 3
