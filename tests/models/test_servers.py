"""The ways in which companies reach a model, and the replies that particular servers give."""

import json

import pytest
from pydantic import ValidationError

from agent_eval.core.errors import FatalError, TrialError
from agent_eval.core.transcript import Message
from agent_eval.models import responses
from agent_eval.models.conversation import Tool, ToolResult
from agent_eval.models.settings import ModelSettings
from tests.models.test_model import KEY, ask, completion
from tests.support.fake_model import Call, Say, error
from tests.support.loopback import Response

NOW = Tool("now", "Tells the time.", {"type": "object", "properties": {}})


def use_a_tool(model, rounds=2):
    turns = [Message(role="user", content="What time is it?")]
    for _ in range(rounds):
        reply = model.complete("Be brief.", turns, tools=[NOW], timeout_s=20)
        turns += [reply, [ToolResult(call.id, "noon") for call in reply.tool_calls]]
    return model.complete("Be brief.", turns, tools=[NOW], timeout_s=20)


def asks_twice(seen):
    return " ".join(seen.tool_results) if len(seen.tool_results) == 2 else Say("Looking.", [Call("now")])


def test_reasoning_is_carried_through_a_tool_loop(api, server, connect):
    server.reply = asks_twice
    assert use_a_tool(connect(api)).text == "noon noon"


def test_a_model_that_takes_tools_only_over_responses_is_asked_there(server, connect):
    server.reply = asks_twice
    params = {"max_completion_tokens": 500, "reasoning_effort": "low"}
    assert use_a_tool(connect("openai", model="gpt-6.3-astra", params=params)).text == "noon noon"
    assert [request.path for request in server.requests] == ["/v1/chat/completions", *["/v1/responses"] * 3]
    body = server.seen[-1].body
    assert (body["max_output_tokens"], body["reasoning"]) == (500, {"effort": "low"})


def test_parameters_of_both_apis_are_merged():
    schema = {"name": "risk", "schema": {"type": "object"}}
    params = {"response_format": {"type": "json_schema", "json_schema": schema}, "text": {"verbosity": "low"}}
    assert responses.renamed(params) == {
        "text": {"verbosity": "low", "format": {"type": "json_schema", **schema}}
    }


def said(kind, text, **keys):
    return {"type": "message", "content": [{"type": kind, "text": text, "refusal": text}], **keys}


def test_commentary_is_not_the_answer_and_a_refusal_is_none():
    output = [said("output_text", "Perhaps medium.", phase="commentary"), said("output_text", "low")]
    assert responses.reply({"status": "completed", "output": output}).text == "low"
    assert responses.reply({"status": "completed", "output": [said("refusal", "No.")]}).gave_up


@pytest.mark.parametrize("api", ["openai", "openai-responses"])
def test_azure_gets_its_own_key_and_not_openais(api, server, connect, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy-key-for-openai")
    monkeypatch.setenv("AZURE_KEY", KEY)
    server.key = KEY
    keys = {"base_url": f"{server.url}/openai/v1", "headers": {"Api-Key": "${AZURE_KEY}"}}
    assert ask(connect(api, **keys)).text == "ok"
    assert server.requests[0].headers["authorization"] is None
    server.key = "another"
    with pytest.raises(FatalError, match="Check the key in AZURE_KEY") as raised:
        ask(connect(api, **keys))
    assert KEY not in str(raised.value)


def test_headers_go_with_the_key_and_replace_our_own(server, connect, session, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    monkeypatch.setenv("TOKEN", "dummy-gateway-token\n")
    server.key = KEY
    ask(connect("anthropic", headers={"x-gateway": "Bearer ${TOKEN}", "Anthropic-Version": "2030-01-01"}))
    sent = server.requests[0].headers
    assert sent["x-gateway"] == "Bearer dummy-gateway-token"
    assert sent.get_all("anthropic-version") == ["2030-01-01"]
    assert session.secrets.mask(sent["x-gateway"]) == "Bearer ***"


def test_a_key_that_is_written_out_is_masked_too(connect, session):
    connect(headers={"authorization": f"Bearer {KEY}"})
    assert session.secrets.mask(KEY) == "***"


def test_a_subscription_token_is_not_sent_as_a_header(connect, monkeypatch):
    monkeypatch.setenv("TOKEN", "sk-ant-oat01-dummy")
    with pytest.raises(FatalError, match="only Claude Code may use"):
        connect("anthropic", headers={"authorization": "Bearer ${TOKEN}"})


def test_a_variable_that_is_not_set_is_named_before_any_call(connect):
    with pytest.raises(FatalError, match="NO_SUCH_TOKEN is not set"):
        connect(headers={"x-token": "${NO_SUCH_TOKEN}"})


@pytest.mark.parametrize(
    "headers",
    [
        {"x-token": "${GITHUB_TOKEN}"},
        {"x-token": "${{ secrets.TOKEN }}"},
        {"x-token": "Bearer $TOKEN"},
        {"x-token": "a\r\nb: c"},
        {"x-team": "営業"},
        {"x token": "a"},
        {"x-token": "a", "X-Token": "b"},
        {"Content-Length": "1"},
    ],
)
def test_headers_that_cannot_work_are_refused(headers):
    with pytest.raises(ValidationError, match="headers"):
        ModelSettings(api="openai", model="m", headers=headers)


@pytest.mark.parametrize(
    ("keys", "names"),
    [
        ({"headers": {"openai-project": "${PROJECT}"}}, ["OPENAI_API_KEY", "PROJECT"]),
        ({"headers": {"authorization": "Bearer ${TOKEN}"}}, ["TOKEN"]),
        ({"headers": {"x-api-key": "${TOKEN}"}, "api_key_env": "KEY"}, ["KEY", "TOKEN"]),
        ({"base_url": "http://localhost:8000/v1"}, []),
    ],
)
def test_the_variables_that_a_workflow_has_to_pass(keys, names):
    assert ModelSettings(api="openai-responses", model="m", **keys).required_variables() == names


def quota(quota_id):
    details = [
        {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"quotaId": quota_id}]},
        {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "37.5s"},
    ]
    return Response([{"error": {"code": 429, "message": "Quota exceeded.", "details": details}}], 429)


def test_geminis_delay_is_read_from_the_body(server, connect, session):
    limited = quota("GenerateRequestsPerMinutePerProjectPerModel")
    server.reply = lambda seen: limited if len(server.seen) == 1 else "ok"
    assert ask(connect()).text == "ok"
    assert 37 < session.rate_limiters.clock.skipped_s <= 37.5


def test_geminis_daily_quota_is_not_waited_for(server, connect):
    server.reply = lambda seen: quota("GenerateRequestsPerDayPerProjectPerModel-FreeTier")
    with pytest.raises(FatalError, match="raise its limit"):
        ask(connect())


def choice(**keys):
    return Response({"choices": [keys]})


@pytest.mark.parametrize(
    ("response", "reason"),
    [
        (completion("content_filter: PROHIBITED_CONTENT", content="ok"), "PROHIBITED_CONTENT"),
        (choice(finish_reason="content_filter: OTHER"), "OTHER"),
        (completion("function_call_filter: MALFORMED_FUNCTION_CALL"), "MALFORMED_FUNCTION_CALL"),
        (completion("RECITATION", content="ok"), "RECITATION"),
        (choice(message={"content": "ok"}, finish_reason="stop", native_finish_reason="SAFETY"), "SAFETY"),
        (error(403, "Not allowed.", metadata={"reasons": ["violence"]}), "Not allowed"),
        (error(403, "This model requires moderation. Your input was flagged."), "flagged"),
        (error(400, "Invalid prompt: your prompt was flagged.", code="invalid_prompt"), "flagged"),
    ],
)
def test_a_filtered_reply_gives_up_with_the_servers_reason(response, reason, server, connect):
    server.reply = lambda seen: response
    assert reason in ask(connect()).gave_up


def test_a_reply_that_failed_its_schema_is_discarded(server, connect):
    content = [{"type": "text", "text": "ok"}, {"type": "tool_use", "id": "1", "name": "now", "input": {}}]
    server.reply = lambda seen: Response({"content": content, "stop_reason": "schema_enforcement_failed"})
    reply = ask(connect("anthropic"))
    assert (reply.text, reply.tool_calls) == ("", ()) and "schema_enforcement_failed" in reply.gave_up


def test_a_403_after_the_key_has_worked_is_one_trials_error(server, connect):
    server.reply = lambda seen: Response(b"<html>Blocked</html>", 403) if seen.user == "bad" else "ok"
    model = connect()
    ask(model)
    with pytest.raises(TrialError, match="Blocked"):
        ask(model, "bad")


@pytest.mark.parametrize(
    "raw", ["The image is too big", json.dumps({"error": {"message": "The image is too big"}})]
)
def test_a_gateways_real_reason_is_shown(raw, server, connect):
    server.reply = lambda seen: error(400, "Provider returned error", metadata={"raw": raw})
    with pytest.raises(TrialError, match=r"Provider returned error: The image is too big\.$"):
        ask(connect())


def test_null_content_without_output_tokens_is_tried_again(server, connect):
    empty = Response(completion(content=None).body | {"usage": {"prompt_tokens": 0, "completion_tokens": 0}})
    server.reply = lambda seen: empty if len(server.seen) == 1 else "ok"
    assert ask(connect()).text == "ok"


@pytest.mark.parametrize("api", ["openai", "openai-responses"])
@pytest.mark.parametrize(
    "call", [Call("now", "null"), Call("now", " "), Call("now<|channel|>commentary"), Call("functions.now")]
)
def test_an_open_models_tool_call_is_read_as_it_was_meant(api, call, server, connect):
    server.reply = lambda seen: call
    (read,) = ask(connect(api)).tool_calls
    assert (read.name, read.args) == ("now", {})


def test_a_model_that_does_not_reason_is_not_asked_for_its_reasoning_again(server, connect):
    server.reply = asks_twice
    assert use_a_tool(connect("openai-responses", model="gpt-4.1")).text == "noon noon"
    assert len(server.requests) == len(server.seen) + 1


def test_an_empty_reply_is_an_answer_only_if_the_model_wrote_it(api, server, connect):
    server.reply = lambda seen: Say("", output_tokens=0) if len(server.seen) == 1 else Say("")
    assert ask(connect(api)).text == "" and len(server.seen) == 2


@pytest.mark.parametrize(
    "response",
    [
        Response({"choices": []}),
        completion(content=""),
        completion("error", content="Half an ans"),
        choice(
            message={"content": "Half an ans"}, finish_reason="stop", native_finish_reason="network_error"
        ),
    ],
)
def test_a_failed_provider_behind_a_gateway_is_asked_again(response, server, connect):
    server.reply = lambda seen: response if len(server.seen) == 1 else "ok"
    assert ask(connect()).text == "ok"


def test_a_wrong_setting_of_a_filter_is_no_refusal(server, connect):
    server.reply = lambda seen: error(400, "The guardrail identifier is invalid.")
    with pytest.raises(TrialError, match="identifier"):
        ask(connect())
    server.reply = lambda seen: error(400, "Violated guardrail policy")
    assert ask(connect()).gave_up
