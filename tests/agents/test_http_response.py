"""What is graded of an `http` agent's response."""

import json

import pytest

from agent_eval.agents.agent import Task
from agent_eval.agents.http import HttpSettings
from agent_eval.agents.http_response import Body
from agent_eval.core.errors import TrialError
from agent_eval.core.masking import Secrets
from agent_eval.core.transcript import Message
from agent_eval.repo.readers.yaml_reader import read_yaml

JSON, EVENTS, LINES = "application/json", "text/event-stream", "application/x-ndjson"
ASKED = {"role": "user", "content": "Refund?"}


def whole(text, kind, keys=()):
    return Body(text, kind, Secrets()).whole(Task([Message(**ASKED)], keys, 1, None))


@pytest.mark.parametrize(
    ("data", "answer"),
    [
        ({"reply": 'パス\n"x"'}, 'パス\n"x"'),
        ("パス", "パス"),
        ({"question": "Refund?", "reply": "No.", "days": 14, "error": None}, "No.\n14"),
        ({"messages": [ASKED | {"content": "Q: Refund?"}, {"content": "No."}]}, "No."),
    ],
)
def test_without_a_path_the_values_are_the_answer(data, answer):
    assert whole(json.dumps(data), JSON) == (answer, None)


def test_text_stays_whole_and_so_does_json_whose_fields_are_checked():
    assert whole("<think>a</think>b", "text/html") == ("<think>a</think>b", None)
    body = {"asked": "Refund?", "risk": "低"}
    assert whole(json.dumps(body), JSON, ["risk"]) == (json.dumps(body, ensure_ascii=False), "低")


def test_a_body_that_reports_an_error_is_no_answer():
    with pytest.raises(TrialError, match="is an error"):
        whole('{"error": "KeyError"}', JSON)


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ('{"delta": "a\u2028"}\r\n\r\n{"delta": "b"}\r\n', LINES),
        ('{"delta": "a\u2028"}\n{"delta": "b"}', "text/plain"),
        ('{"delta": "a\u2028b"}', LINES),
        ('data: {"delta": "a\u2028"}\n\nevent: error\ndata: a tool\n\ndata: {"delta": "b"}\n\n', EVENTS),
    ],
)
def test_a_stream_is_joined(text, kind):
    assert Body(text, kind, Secrets()).at("delta") == "a\u2028b"


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ('data: {"delta": "a"}\n\nevent: error\ndata: KeyError\n\ndata: [DONE]\n\n', EVENTS),
        ('data: {"delta": "a"}\n\ndata: {"type": "RUN_ERROR"}\n\ndata: {"delta": ""}\n\n', EVENTS),
        ('data: {"delta": "a"}\n\ndata: {"type": "error", "delta": "Oops"}\n\n', EVENTS),
        ('{"delta": "a"}\n{"error": {"code": 500}}\n', LINES),
        ('{"delta": "a"}\n{"del', LINES),
        ('{"delta": "a"}\n{"event": "TeamRunError"}', LINES),
        ('data: {"delta": "a"}\n\nevent: exception\ndata: KeyError\n\n', EVENTS),
    ],
)
def test_a_stream_that_ends_in_an_error_is_no_answer(text, kind):
    with pytest.raises(TrialError, match="ended in an error"):
        Body(text, kind, Secrets()).at("delta")


def test_an_error_beside_the_answer_is_no_answer():
    with pytest.raises(TrialError, match="is an error"):
        Body('{"reply": "Sorry.", "error": "KeyError"}', JSON, Secrets()).at("reply")


@pytest.mark.parametrize(
    ("text", "path", "answer"),
    [
        ('{"reply": "No.", "error": null}', "reply", "No."),
        ('{"reply": "No.", "status": "failed"}', "reply", "No."),
        ('{"error": {"message": "No."}}', "error.message", "No."),
        ('{"error": "No."}', "$", '{"error": "No."}'),
    ],
)
def test_an_error_that_is_empty_or_is_asked_for_ends_nothing(text, path, answer):
    assert Body(text, JSON, Secrets()).at(path) == answer


@pytest.mark.parametrize(("written", "path"), [("null", None), ("~", None), ("'null'", "null")])
def test_null_is_no_path(written, path):
    text = f"type: http\nrun: serve\nrequest: {{body: {{m: '{{{{input}}}}'}}}}\nanswer: {written}\n"
    assert HttpSettings.model_validate(read_yaml("agent.yml", text).data).answer == path
