"""Requests, replies and streams of every API, read into one form."""

import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_eval.core.transcript import Message, RequestSizes
from agent_eval.models import openai
from agent_eval.models.conversation import Malformed, NoOutput, Reply, Text, Tool, ToolRequest, ToolResult
from agent_eval.models.reading import own_calls, read_output, read_request
from agent_eval.models.routes import APIS
from agent_eval.models.streams import split_events

TOOL = Tool("find", "Finds.", {"type": "object"})
CALLS = {
    "openai": {
        "role": "assistant",
        "tool_calls": [{"id": "c", "function": {"name": "find", "arguments": "{}"}}],
    },
    "openai-responses": {"type": "function_call", "call_id": "c", "name": "find", "arguments": "{}"},
    "anthropic": {
        "role": "assistant",
        "content": [{"type": "tool_use", "id": "c", "name": "find", "input": {}}],
    },
    "gemini": {"role": "model", "parts": [{"functionCall": {"id": "c", "name": "find"}}]},
}


@pytest.mark.parametrize("name", APIS)
def test_a_request_reads_the_same_in_every_api(name):
    from_user, call = Text("user", "hi"), ToolRequest("c", "find", {})
    turns = [Message(role="user", content="hi"), Reply("", tool_calls=(call,), messages=[CALLS[name]])]
    body = APIS[name].request("m", "Be brief.", [*turns, [ToolResult("c", "found")]], [TOOL])
    request = read_request(body | {"seed": 1}, "m")
    assert (request.model, request.instructions, request.tools) == ("m", "Be brief.", (TOOL,))
    assert request.messages[:2] == (from_user, call)
    assert [result[:3] for result in request.results] == [("c", "found", False)]
    assert request.settings["seed"] == 1
    assert request.sizes == RequestSizes(9, 28, 8, 5)


@pytest.mark.parametrize("role", ["user", "tool", "function"])
def test_gemini_takes_a_result_from_any_role(role):
    part = {"function_response": {"name": "find", "response": {"error": "No."}}}
    request = read_request({"contents": [{"role": role, "parts": [part]}]})
    assert request.results == [ToolResult("", "No.", is_error=True, name="find")]


def test_every_kind_of_tool_on_offer_has_a_name():
    tools = [
        {"type": "web_search"},
        {"type": "web_fetch_20250910", "name": "web_fetch"},
        {"type": "namespace", "name": "shop", "tools": [{"type": "function", "name": "pay"}]},
        {"type": "custom", "custom": {"name": "sql"}},
        {"googleSearch": {}, "function_declarations": [{"name": "find"}]},
    ]
    added = {"type": "additional_tools", "role": "developer", "tools": [{"type": "function", "name": "late"}]}
    names = [tool.name for tool in read_request({"tools": tools, "input": [added]}).tools]
    assert names == ["web_search", "web_fetch", "pay", "sql", "googleSearch", "find", "late"]


@pytest.mark.parametrize(("written", "args", "unreadable"), [
    (json.dumps('{"a": 1}'), {"a": 1}, None), ({"a": 1}, {"a": 1}, None), (" ", {}, None), ("null", {}, None),
    ('{"a": ', None, '{"a": '), ("[1]", None, "[1]"), ('"text"', None, '"text"'), ([1], None, "[1]"),
])  # fmt: skip
def test_arguments_are_read_or_kept_as_written(written, args, unreadable):
    [call] = read_output([{"type": "function_call", "name": "pay", "arguments": written}])
    assert (call.args, call.unreadable) == (args, unreadable)


def streamed_calls(parts):
    body = openai.Stream.body_of({"choices": [{"delta": {"tool_calls": [part]}}]} for part in parts)
    return [(call.name, call.args) for call in own_calls(read_output(openai.output(body)))]


@given(
    st.lists(
        st.tuples(st.sampled_from(["pay", "find"]), st.dictionaries(st.just("a"), st.text("{}a"))), min_size=1
    ),
    st.sampled_from([None, "same", "own"]),
    st.sampled_from([None, "same", "own"]),
    st.booleans(),
    st.integers(1, 20),
)
def test_streamed_calls_stay_apart_whatever_they_share(calls, index, ids, repeats_name, size):
    parts = []
    for number, (name, args) in enumerate(calls):
        text, marks = json.dumps(args), {None: None, "same": 0, "own": number}
        for start in range(0, len(text), size):
            named = {"name": name} if repeats_name or not start else {}
            call_id = f"call_{marks[ids]}" if ids and named else None
            function = named | {"arguments": text[start : start + size]}
            parts.append({"index": marks[index], "id": call_id, "function": function})
    assert streamed_calls(parts) == calls


def test_a_second_call_of_one_tool_may_start_with_no_arguments():
    opening = {"index": 0, "function": {"name": "pay", "arguments": ""}}
    parts = [
        part for n in (1, 2) for part in (opening, {"index": 0, "function": {"arguments": f'{{"n": {n}}}'}})
    ]
    assert streamed_calls(parts) == [("pay", {"n": 1}), ("pay", {"n": 2})]


@given(st.lists(st.sampled_from([b"data: a\n\n", b"event: b\r\ndata: c\r\n\r\n"])), st.integers(1, 30))
def test_events_are_the_same_however_the_stream_is_cut(events, size):
    whole = b"".join(events)
    assert list(split_events(whole[start : start + size] for start in range(0, len(whole), size))) == events


WORDS = st.sampled_from(
    "type role content messages input output choices message delta tool_calls function name index usage item "  # noqa: SIM905
    "user tool tool_use function_call message_start message_delta content_block_start content_block tools "
    "candidates parts functionCall functionResponse response finishReason usageMetadata arguments id".split()
)
ODD_JSON = st.recursive(
    st.none() | st.just(0) | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=4),
)


@settings(max_examples=40)
@given(st.lists(st.dictionaries(WORDS, ODD_JSON), max_size=3))
def test_odd_json_is_read_or_called_malformed(bodies):
    for body in (*bodies, *(api.Stream.body_of(bodies) for api in APIS.values())):
        assert read_request(body).sizes.system >= 0
        for api in APIS.values():
            assert (tokens := api.tokens(body)) is None or tokens.input > 0
            with suppress(Malformed):
                assert all(call.id for call in own_calls(read_output(api.output(body))))
            with suppress(Malformed, NoOutput):
                assert isinstance(api.reply(body).text, str)


def test_a_streamed_compaction_can_be_sent_back():
    summary = {"content": "So far.", "encrypted_content": "opaque"}
    block = {"type": "compaction", "content": None, "encrypted_content": None}
    events = [
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "compaction_delta", **summary}},
    ]
    api = APIS["anthropic"]
    assert api.said(api.Stream.body_of(events))[0]["content"] == [{"type": "compaction", **summary}]


def calls_of(api, events):
    output = APIS[api].output(APIS[api].Stream.body_of(events))
    return [(call.name, call.args) for call in own_calls(read_output(output))]


@pytest.mark.parametrize("index", [{"index": 0}, {}])
def test_anthropics_streamed_calls_stay_apart_too(index):
    block = {"type": "tool_use", "id": "same", "input": {}}
    events = [{"type": "message_start", "message": {"content": [block | {"name": "look"}]}}]
    for number, name in enumerate(("pay", "find")):
        events += [
            {"type": "content_block_start", **index, "content_block": block | {"name": name}},
            {"type": "content_block_delta", **index, "delta": {"partial_json": json.dumps({"n": number})}},
        ]
    assert calls_of("anthropic", events) == [("look", {}), ("pay", {"n": 0}), ("find", {"n": 1})]


@pytest.mark.parametrize("repeated", [0, 1, 2])
def test_a_streamed_item_counts_even_if_the_last_event_lacks_it(repeated):
    items = [{"type": "function_call", "name": name, "arguments": "{}"} for name in ("pay", "find")]
    events = [{"type": "response.output_item.done", "output_index": 0, "item": item} for item in items]
    events.append({"type": "response.completed", "response": {"output": items[:repeated]}})
    assert calls_of("openai-responses", events) == [("pay", {}), ("find", {})]


@pytest.mark.parametrize("given", [(None, None), ("other", "other"), ("b", None)])
def test_results_that_name_no_call_answer_the_last_reply_in_order(given):
    def reply(*ids):
        calls = [{"id": each, "function": {"name": "pay", "arguments": "{}"}} for each in ids]
        return {"role": "assistant", "tool_calls": calls}

    results = [{"role": "tool", "tool_call_id": each, "content": "done"} for each in given]
    messages = [reply("a"), {"role": "user", "content": "Go on."}, reply("b", "c"), *results]
    assert [result.id for result in read_request({"messages": messages}).results] == ["b", "c"]
