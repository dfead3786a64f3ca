"""A scripted reply reads back as it was written, in every API. tests/sdks gives them to the real SDKs."""

import json

import pytest

from agent_eval.core.transcript import Message
from agent_eval.models.calls import Call
from agent_eval.models.conversation import Text, ToolRequest
from agent_eval.models.reading import read_output
from agent_eval.models.routes import APIS, find_route
from agent_eval.models.scripted import as_answer, scripted, without_a_model

CALLS = [ToolRequest("a1", "look", {"q": "日本\n\n"}), ToolRequest("a2", "list", {})]


def a_call(name, streams=False, **more):
    api = APIS[name]
    body, path = api.request("m", "", [Message(role="user", content="Hi")], []) | more, api.route("m")
    if streams and name == "gemini":
        path = path.replace(":generate", ":streamGenerate")
    elif streams:
        body["stream"] = True
    content = json.dumps(body).encode()
    return Call(find_route("POST", path), path, content, 1, query="alt=sse")


def read(answer):
    return read_output(answer.route.api.output(answer.fields))


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize("name", APIS)
@pytest.mark.parametrize(("text", "calls"), [("Hello.", []), ("", CALLS), ("First:", CALLS[:1])])
def test_it_reads_back(name, streams, text, calls):
    answer = scripted(a_call(name, streams), text, calls)
    assert read(answer) == [Text("assistant", text)] * bool(text) + calls
    assert ("event-stream" in answer.headers["content-type"]) == streams
    assert answer.usage.cost_usd == 0 and not answer.fault
    # It shows why the model stopped, as an agent's log needs to.
    assert (answer.reply.text, answer.reply.tool_calls) == (text, tuple(calls))


def test_a_call_names_a_tool_as_it_was_offered():
    tools = [{"type": "namespace", "name": "code", "tools": [{"type": "custom", "name": "exec"}]}]
    answer = scripted(
        a_call("openai-responses", tools=tools), calls=[ToolRequest("a", "exec", {"input": "1"})]
    )
    wanted = {"type": "custom_tool_call", "namespace": "code", "input": "1"}
    assert wanted.items() <= answer.fields["output"][0].items()


def test_without_a_model_nothing_is_sent():
    passes_on = without_a_model(lambda call, send: send(call), "Done.")
    assert read(passes_on(a_call("anthropic"), pytest.fail)) == [Text("assistant", "Done.")]


@pytest.mark.parametrize("reason", ["refusal", "max_tokens"])
def test_a_stream_of_anthropic_keeps_why_the_model_gave_up(reason):
    call = a_call("anthropic", streams=True)
    body = scripted(a_call("anthropic"), calls=CALLS).fields | {"stop_reason": reason}
    assert as_answer(call, body).reply.gave_up
