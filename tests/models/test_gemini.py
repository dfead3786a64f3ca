"""Gemini's own API, for `chat` and the judge."""

import pytest

from agent_eval.core.errors import FatalError
from agent_eval.core.transcript import Message
from agent_eval.models.conversation import Tool, ToolResult
from agent_eval.models.settings import ModelSettings
from tests.support.fake_model import Call
from tests.support.gemini_model import GeminiModel
from tests.support.loopback import Response

KEY = "dummy-key-0123456789"


@pytest.fixture
def server():
    with GeminiModel(KEY) as model:
        yield model


@pytest.fixture
def model(server, session, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", KEY)
    settings = ModelSettings(api="gemini", model="gemini-3.5-flash-lite", base_url=f"{server.url}/v1beta")
    return settings.connect(session)


def test_a_tool_is_called_and_answered(server, model):
    server.reply = lambda seen: (
        f"{seen.system} {seen.tool_results}" if seen.tool_results else Call("find", {"a": 1})
    )
    turns, tools = [Message(role="user", content="hi")], [Tool("find", "", {"type": "object"})]
    first = model.complete("Be brief.", turns, tools=tools, timeout_s=20)
    [call] = first.tool_calls
    assert (call.name, call.args, first.call.tools) == ("find", {"a": 1}, ("find",))
    second = model.complete(
        "Be brief.",
        [*turns, first, [ToolResult(call.id, "found", name=call.name)]],
        tools=tools,
        timeout_s=20,
    )
    assert second.text == "Be brief. ['found']"
    [part] = server.seen[1].body["contents"][-1]["parts"]
    assert part["functionResponse"]["name"] == "find"
    assert second.usage.cost_usd == pytest.approx(0.000055)


def test_the_judge_gets_its_schema(server, model):
    model.ask("", "hi", timeout_s=20, schema={"type": "object"})
    assert server.seen[0].body["generationConfig"]["responseJsonSchema"] == {"type": "object"}


@pytest.mark.parametrize("body", [
    {"promptFeedback": {"blockReason": "SAFETY"}},
    *({"candidates": [{"finishReason": why}]}
      for why in ("SAFETY", "OTHER", "MAX_TOKENS", "MALFORMED_FUNCTION_CALL")),
    {"candidates": [{"finishReason": "MAX_TOKENS", "content": {"parts": [{"text": "Hm", "thought": True}]}}]},
])  # fmt: skip
def test_a_reply_with_nothing_to_grade_gives_up(body, server, model):
    server.reply = lambda seen: Response(body)
    assert model.ask("", "hi", timeout_s=20).gave_up


def test_a_wrong_key_stops_the_run(server, model):
    server.key = "another"
    with pytest.raises(FatalError, match="GEMINI_API_KEY"):
        model.ask("", "hi", timeout_s=20)
