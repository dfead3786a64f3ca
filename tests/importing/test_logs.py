import json

import pytest

from agent_eval.agents.toolbox import declared_tool
from tests.importing.conftest import jsonl
from tests.support.fake_model import Call, FakeModel

SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}}}
TOOL = {"name": "get_order", "description": "Finds an order."}
ASKED, QUESTION, TOLD, ANSWER = "Where are my orders?", "Which ones?", "007 and 8", "One is lost."
RESULTS = {"007": '{"state": "lost"}', "8": "no"}
TALK = [
    {"role": "user", "content": ASKED},
    {"role": "assistant", "content": QUESTION},
    {"role": "user", "content": TOLD},
]


def call(key):
    return {"name": "get_order", "arguments": json.dumps({"id": key})}


MESSAGES = [
    {"role": "system", "content": "Be brief."},
    *TALK,
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"id": key, "type": "function", "function": call(key)} for key in RESULTS],
    },
    *({"role": "tool", "tool_call_id": key, "content": RESULTS[key]} for key in reversed(RESULTS)),
]
CHAT = {"messages": MESSAGES, "tools": [{"type": "function", "function": TOOL | {"parameters": SCHEMA}}]}
LAST = {"role": "assistant", "content": ANSWER}
RESPONSES = {
    "instructions": "Be brief.",
    "tools": [{"type": "function", **TOOL, "parameters": SCHEMA}],
    "input": [
        *({"type": "message", **message} for message in TALK),
        {"type": "reasoning", "summary": []},
        *({"type": "function_call", "id": "fc", "call_id": key, **call(key)} for key in RESULTS),
        *({"type": "function_call_output", "call_id": key, "output": text} for key, text in RESULTS.items()),
    ],
    "output": [
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": ANSWER}]}
    ],
}
USES = [{"type": "tool_use", "id": key, "name": "get_order", "input": {"id": key}} for key in RESULTS]
GIVEN = [
    {"type": "tool_result", "tool_use_id": key, "content": [{"type": "text", "text": text}]}
    for key, text in RESULTS.items()
]
ANTHROPIC = {
    "system": "Be brief.",
    "tools": [TOOL | {"input_schema": SCHEMA}],
    "messages": [
        *TALK,
        {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm."}, *USES]},
        {"role": "user", "content": GIVEN},
    ],
}
LOGS = {
    "chat": {"request": CHAT, "response": {"choices": [{"message": LAST}]}},
    "fine-tuning": CHAT | {"messages": [*MESSAGES, LAST]},
    "each request": jsonl(*(CHAT | {"messages": [*MESSAGES, LAST][:end]} for end in (2, 4, 8, 7))),
    "responses": RESPONSES,
    "anthropic": {"request": ANTHROPIC, "response": LAST | {"content": [{"type": "text", "text": ANSWER}]}},
}


@pytest.mark.parametrize("name", LOGS)
def test_each_apis_log_gives_the_same_case(imported, name):
    run = imported({"log.json": LOGS[name]}, "--grader", "judge")
    [case], [data] = run.cases, run.data
    assert (data["input"], data["replies"]) == (ASKED, [TOLD])
    assert data["checks"] == [{"rubric": f"The answer gives the substance of this reference: {ANSWER}"}]
    [fake] = case.fakes.tools
    assert (fake.name, fake.description, fake.parameters) == (*TOOL.values(), SCHEMA)
    assert {key: declared_tool(fake).run({"id": key}) for key in RESULTS} == RESULTS
    assert "system prompt was not copied" in run.log and "Be brief" not in run.text
    assert "needs `api`" in run.log


@pytest.mark.parametrize("log", [MESSAGES, jsonl(*MESSAGES)], ids=["list", "lines"])
def test_the_messages_alone_are_a_log(imported, log):
    [case] = imported({"log.json": log}, "--grader", "tools").data
    assert (
        case["checks"] == [{"tool_order": ["get_order"] * 2}] and len(case["fakes"]["tools"][0]["when"]) == 2
    )


def test_what_happened_is_not_taken_for_what_is_right(imported):
    run = imported({"log.json": LOGS["chat"]})
    assert ANSWER not in run.text and "does not say what was right" in run.log
    assert imported({"log.json": CHAT}, "--rubric", "Apologises.").data[0]["checks"] == [
        {"rubric": "Apologises."}
    ]


def test_a_greeting_stays_in_the_input_and_an_unused_tool_is_faked(imported):
    [case] = imported({"log.json": CHAT | {"messages": TALK[1:]}}).data
    assert case["input"] == TALK[1:] and "no result" in case["fakes"]["tools"][0]["result"]


@pytest.mark.parametrize(
    ("log", "message"),
    [
        ([{"role": "user", "content": ["See", {"type": "image_url"}]}], "`image_url` is not text"),
        (RESPONSES | {"output": [{"type": "web_search_call"}]}, "`web_search` is not text"),
        (RESPONSES | {"previous_response_id": "r"}, "earlier turns"),
        ([*TALK, MESSAGES[-1]], "has no call before it"),
        ([*MESSAGES, MESSAGES[4], MESSAGES[-1] | {"content": "found"}], "two results"),
        ([LAST], "no message of the user"),
        ({"messages": [7, TALK[0]]}, "This part of the log"),
    ],
)
def test_what_a_case_cannot_hold_is_named(imported, log, message):
    assert imported({"log.json": log}).is_refused("log.json:", message)


def test_an_agent_is_taken_through_the_logged_conversation(project, imported):
    text = imported({"log.json": LOGS["chat"]}, "--grader", "tools").text
    steps = [*(Call("get_order", {"id": key}) for key in RESULTS), ANSWER]
    with FakeModel() as model:
        model.reply = lambda seen: steps[len(seen.tool_results)] if TOLD in str(seen) else QUESTION
        agent = {"type": "chat", "instructions": "prompt.md", **model.settings("openai")}
        project.start({"evals/cases.yml": text, "prompt.md": "Help."}, agent=agent, trials=1)
        project.run("--case", "where-*").ends("pass")
    assert [*RESULTS.values()] in [list(seen.tool_results) for seen in model.seen]


def test_a_gemini_log_gives_its_tool_results_as_fakes(imported):
    contents = [
        {"role": "user", "parts": [{"text": ASKED}]},
        {"role": "model", "parts": [{"functionCall": {"name": "get_order", "args": {"id": "8"}}}]},
        {
            "role": "user",
            "parts": [{"functionResponse": {"name": "get_order", "response": {"result": "no"}}}],
        },
    ]
    request = {"contents": contents, "tools": [{"functionDeclarations": [TOOL]}]}
    response = {"candidates": [{"content": {"role": "model", "parts": [{"text": ANSWER}]}}]}
    [case] = imported({"log.json": {"request": request, "response": response}}).cases
    assert [(tool.name, tool.description, tool.result) for tool in case.fakes.tools] == [
        (*TOOL.values(), "no")
    ]
