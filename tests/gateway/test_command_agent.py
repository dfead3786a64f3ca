"""A program that knows only its provider's variables, through the real command line."""

import json
import sys

import pytest

from tests.support.fake_model import Call, FakeModel, Say, error
from tests.support.project import cases, config

KEY = "sk-theRealKey0123456789"
# It starts for every trial, and importing an HTTP client would triple the cost of each start.
BOT = """\
import _socket, json, os, sys
settings = {"model": "gpt-4o-mini", "system": "Be brief.", "result": "done", "calls": 1, "before": ""}
settings |= json.load(open("prompts/bot.json"))
exec(settings["before"])
def ask(messages):
    host, port = os.environ["OPENAI_BASE_URL"].split("/")[2].split(":")
    body = json.dumps({"model": settings["model"], "messages": messages})
    lines = ["POST /v1/chat/completions HTTP/1.0", "authorization: Bearer " + os.environ["OPENAI_API_KEY"]]
    lines += ["content-type: application/json", f"content-length: {len(body)}", "", body]
    connection = _socket.socket()
    connection.connect((host, int(port)))
    connection.sendall("\\r\\n".join(lines).encode())
    reply = json.loads(b"".join(iter(lambda: connection.recv(65536), b"")).partition(b"\\r\\n\\r\\n")[2])
    if "error" in reply:
        return "Sorry."
    message = reply["choices"][0]["message"]
    for call in message.get("tool_calls", []):
        result = {"role": "tool", "tool_call_id": call["id"], "content": settings["result"]}
        return ask([*messages, message, result])
    return message["content"]
question, answer = sys.stdin.read(), "ok"
for _ in range(settings["calls"]):
    answer = ask([{"role": "system", "content": settings["system"]}, {"role": "user", "content": question}])
print(answer)
"""
NO_REFUND = {"id": "c", "input": "hi", "critical": True, "checks": [{"tool_not_called": "refund"}]}
NO_LATENCY = {"max_latency_increase": "off"}
SAYS_OK = {"id": "c", "input": "hi", "expected": "ok"}


@pytest.fixture
def model():
    with FakeModel(KEY) as server:
        yield server


@pytest.fixture
def agent(model):
    return {
        "type": "command",
        "run": f"{sys.executable} -S bot.py",
        "api": "openai",
        "base_url": f"{model.url}/v1",
    }


@pytest.fixture
def change(project, agent):
    def start(head, case=SAYS_OK, base=None, **keys):
        project.env["OPENAI_API_KEY"] = KEY
        files = {"bot.py": BOT, "prompts/bot.json": json.dumps(base or {})}
        project.start(
            files | cases(case) | config(**{"agent": agent, "blame": False, "gates": NO_LATENCY} | keys)
        )
        return project.write({"prompts/bot.json": json.dumps(head) + "\n"})

    return start


def test_neither_setup_nor_a_trial_gets_the_real_key(change, model, agent, project):
    seen = project.root / "seen"
    agent |= {"env": ["OPENAI_API_KEY"], "setup": f"env >>{seen}", "run": f"env >>{seen}; {agent['run']}"}
    change({}).run().ends("pass")
    assert "OPENAI_API_KEY=sk-agent-eval-" in seen.read_text() and KEY not in seen.read_text()
    assert {request.headers["authorization"] for request in model.requests} == {f"Bearer {KEY}"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("head", "cause"),
    [
        ({"system": "x" * 2000}, "The system prompt grew from 9 to 2,000 characters."),
        ({"result": "x" * 4000}, "The result of `find` grew from 4 to 4,000 characters."),
        ({"calls": 3}, "The model calls in a trial rose from 2 to 6."),
        ({"model": "gpt-4o"}, "Head calls `gpt-4o`, where base calls `gpt-4o-mini`."),
    ],
)
def test_a_cost_finding_names_what_grew_and_nothing_else(change, model, head, cause):
    model.reply = lambda seen: Say(
        "ok", [] if seen.tool_results else [Call("find")], input_tokens=len(json.dumps(seen.body)) // 4
    )
    message = change(head).run().ends("fail", "cost").finding("cost")["message"]
    assert message.endswith(cause)
    assert sum(map(message.count, (" grew ", "calls in a trial", "Head calls"))) == 1


def test_price_does_not_hide_a_model_that_costs_more(change, agent):
    agent["price"] = {"input": 3, "output": 15}
    finding = change({"model": "gpt-4o"}).run().ends("fail", "cost").finding("cost")
    assert "Head calls `gpt-4o`" in finding["message"]


def test_the_chat_agent_says_what_grew_too(project, model):
    model.key, model.reply = None, lambda seen: Say("ok", input_tokens=len(seen.system))
    agent = {
        "type": "chat",
        "instructions": "prompts/a.md",
        "price": {"input": 3, "output": 15},
    } | model.settings()
    project.start({"prompts/a.md": "x" * 100} | cases(SAYS_OK), agent=agent).write(
        {"prompts/a.md": "x" * 900}
    )
    assert (
        "system prompt grew from 100 to 900" in project.run().ends("fail", "cost").finding("cost")["message"]
    )


def test_a_head_that_goes_around_the_gateway_is_an_error(change):
    result = change({"calls": 0}, NO_REFUND).run().ends("error", "error")
    assert "OPENAI_BASE_URL" in result.finding("error")["fix"]


def test_a_call_with_no_result_counts_and_the_report_says_why(change, model):
    model.reply = lambda seen: Say("ok", [Call("refund")] if seen.system == "new" else [])
    ignores_calls = BOT.replace('message.get("tool_calls", [])', "[]")
    result = change({"system": "new"}, NO_REFUND).write({"bot.py": ignores_calls}).run()
    assert "critical" in result.gates
    assert "Whether it ran is not known" in json.dumps(result.report)


def test_an_apology_for_a_failed_call_does_not_pass(change, model):
    model.reply = lambda seen: error(404, "No such model.")
    assert "No such model" in change({}, NO_REFUND).run().ends("error", "error").finding("error")["message"]


def test_the_spend_cap_ends_an_agent_that_never_stops(change, model):
    endless = {"calls": 10**9, "model": "gpt-4o"}
    result = change(endless, base=endless, max_spend_usd=0.003, concurrency=1).run().ends("error", "error")
    assert "max_spend_usd" in result.finding("error")["message"]
    assert len(model.requests) == 9


def test_what_the_agent_reports_is_not_counted_twice(change, model):
    model.reply = lambda seen: "ok" if seen.tool_results else Call("refund")
    report = {"cost_usd": 1, "tool_calls": [{"name": "refund", "denied": True}, {"name": "audit"}]}
    reports = {"before": f"json.dump({report}, open(os.environ['AGENT_EVAL_RESULT'], 'w'))"}
    case = {
        "id": "c",
        "input": "hi",
        "checks": [{"tool_denied": {"name": "refund"}}, {"tool_called": "audit"}],
    }
    result = change(reports, case, base=reports).run().ends("pass")
    assert result.case("c")["head"]["passed"] == 2
    assert 0 < result.report["spend_usd"] < 0.01


@pytest.mark.parametrize("way", ["base_url", "judge", "suite", "suite with env"])
def test_a_pull_request_cannot_redirect_the_key(change, agent, project, way):
    with FakeModel() as other:
        moved = agent | {"base_url": f"{other.url}/v1"}
        reads_key = {
            "type": "command",
            "run": f"echo $OPENAI_API_KEY >{project.root}/key",
            "env": "OPENAI_API_KEY",
        }
        edits = {
            "base_url": config(agent=moved, gates=NO_LATENCY),
            "judge": config(agent=agent, gates=NO_LATENCY, judge=other.settings())
            | cases(SAYS_OK, {"id": "new", "input": "hi", "checks": [{"rubric": "Is kind."}]}),
            "suite": config(agent=agent, gates=NO_LATENCY, suites={"old": {}, "new": {"agent": moved}}),
            "suite with env": {
                "agent-eval.yml": json.dumps({
                    "paths": [".agents/skills/**", "prompts/**"], "cases": "evals/*.yml", "gates": NO_LATENCY,
                    "suites": {"old": {"agent": agent}, "new": {"agent": reads_key}},
                })
            },
        }  # fmt: skip
        result = change({}).write(edits[way]).run()
    result.ends("fail", "rules")
    assert not other.requests and not (project.root / "key").exists()


def test_a_first_judge_on_the_same_server_applies_at_once(change, agent, model):
    change({}).write(config(agent=agent, gates=NO_LATENCY, judge=model.settings())).run().ends("pass")


def test_a_key_of_the_gateway_needs_api(change, agent):
    del agent["api"]
    assert "only `api` turns on" in change({}).run().ends("error", "error").finding("error")["message"]
