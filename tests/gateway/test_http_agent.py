"""An agent that is a server, through the real command line."""

import os
import sys

import pytest

from tests.support.fake_model import Call, FakeModel
from tests.support.project import cases, config

KEY = "sk-theRealKey0123456789"
SERVER = """\
import json, os, sys, time, urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
with open(os.environ["STARTS"], "a") as starts:
    print(os.getpid(), file=starts)
system, sessions = open("prompts/system.md").read(), {}

def ask(messages):
    headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "content-type": "application/json"}
    body = json.dumps({"model": "m", "messages": messages}).encode()
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
    messages.append(json.load(urllib.request.urlopen(request))["choices"][0]["message"])
    for call in messages[-1].get("tool_calls", []):
        return ask(messages + [{"role": "tool", "tool_call_id": call["id"], "content": "done"}])
    return messages[-1]["content"]

class Handler(BaseHTTPRequestHandler):
    def reply(self, status, text, kind="application/json"):
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("set-cookie", "seen=yes")
        self.end_headers()
        self.wfile.write(text.encode())

    def do_GET(self):
        sessions["probes"] = sessions.get("probes", 0) + 1
        self.reply(200 if sessions["probes"] > 2 else 503, "")

    def do_POST(self):
        sent = json.loads(self.rfile.read(int(self.headers["content-length"])))
        exec(open("prompts/handle.py").read())

ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
ANSWER = "self.reply(200, json.dumps({{'reply': [{{'text': {}}}]}}))".format
ECHO = {"id": "echo", "input": "hi", "expected": "hi"}
WITHOUT_ID = {"body": {"m": "{{input}}"}}
WITH_ID = {"body": {"m": "{{input}}", "id": "{{conversation_id}}"}}


@pytest.fixture
def serve(project):
    def start(handle, *listed, files=None, keys=None, **agent):
        usual = {
            "type": "http",
            "run": f"{sys.executable} -S server.py",
            "env": ["STARTS"],
            "request": {"path": "/chat", "body": {"message": "{{input}}", "id": "{{conversation_id}}"}},
            "answer": "reply[0].text",
        }
        project.env |= {"STARTS": str(project.root / "starts"), "OPENAI_API_KEY": KEY}
        own = {"server.py": SERVER, "prompts/system.md": "old", "prompts/handle.py": handle}
        agent = {key: value for key, value in (usual | agent).items() if value is not None}
        base = own | cases(*listed or [ECHO]) | config(agent=agent, **keys or {}) | (files or {})
        return project.start(base).write({"prompts/system.md": "new"})

    return start


def started(project):
    return [int(pid) for pid in (project.root / "starts").read_text().split()]


def is_running(pid):
    try:
        with open(f"/proc/{pid}/stat") as stat:  # noqa: PTH123
            return stat.read().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def test_each_side_starts_once_is_waited_for_and_is_ended(serve):
    project = serve(ANSWER("sent['message'] if sessions['probes'] > 2 else 'not ready'"), ready="/health")
    result = project.run().ends("pass")
    assert result.case("echo")["head"]["passed"] == 2
    assert len(started(project)) == 2
    assert not any(map(is_running, started(project)))
    assert not os.listdir(project.temp)  # noqa: PTH208


ASK = "ask([{'role': 'user', 'content': sent['message']}])"
ASKS_AFTER_RESPONDING = f"{ANSWER('1')}; self.connection.shutdown(1); time.sleep(0.05); {ASK}"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("handle", "instances", "settle_s"),
    [(ANSWER(ASK), 1, 0), (ANSWER(ASK), 3, 0), (ASKS_AFTER_RESPONDING, 1, 0.6)],
    ids=["one server", "three servers", "a background task"],
)
def test_the_gateway_tells_trials_apart(serve, handle, instances, settle_s):
    names = ["a", "b"] if settle_s else ["a", "b", "c", "d"]
    listed = [
        {"id": name, "input": name, "critical": True}
        | {"checks": [{"tool_called": name}, {"tool_not_called": [each for each in names if each != name]}]}
        for name in names
    ]
    with FakeModel(KEY) as model:
        model.reply = lambda seen: "ok" if seen.tool_results else Call(seen.user)
        gateway = {
            "api": "openai",
            "base_url": f"{model.url}/v1",
            "instances": instances,
            "settle_s": settle_s,
        }
        project = serve(handle, *listed, keys={"concurrency": 8}, **gateway)
        result = project.run().ends("pass")
    for case in result.report["cases"]:
        assert all(case[side]["passed"] == case[side]["trials"] for side in ("base", "head"))
    assert 2 <= len(started(project)) <= 2 * instances


def test_a_regression_is_found_and_not_hidden_by_the_cache(serve):
    project = serve(
        ANSWER("system[:3]"), {"id": "old", "input": "hi", "expected": "old"}, keys={"blame": False}
    )
    project.write({"prompts/system.md": "old too"}).run("--cache", project.root / "cache").ends("pass")
    result = project.write({"prompts/system.md": "new"}).run("--cache", project.root / "cache")
    assert "regression" in result.gates


def test_a_file_that_the_server_never_reads_is_not_covered(serve):
    project = serve(ANSWER("'hi'"), files={"prompts/unused.md": "old"}).write({"prompts/unused.md": "new"})
    assert project.run().ends("fail", "coverage").finding("coverage")["path"] == "prompts/unused.md"


def test_a_conversation_keeps_its_id_its_cookies_and_its_server(serve):
    handle = "turns = sessions.setdefault(sent['id'], [])\n"
    handle += "turns.append(sent['message'] + ':' + self.headers.get('cookie', 'none'))\n" + ANSWER(
        "' '.join(turns)"
    )
    case = {"id": "two", "input": "one", "replies": ["two"], "expected": "one:none two:seen=yes"}
    result = serve(handle, case, instances=2).run().ends("pass")
    assert result.case("two")["head"]["passed"] == 2


def test_vars_keep_their_types_and_a_cases_text_stays_text(serve):
    request = {
        "path": "/{{vars.who}}",
        "body": {"m": "say {{input}}", "n": "{{vars.n}}", "all": "{{messages}}"},
    }
    expected = "['/a%2Fb', 'say {{vars}} \"x\"', 7, 'user']"
    case = {"id": "c", "input": '{{vars}} "x"', "vars": {"who": "a/b", "n": 7}, "expected": expected}
    handle = ANSWER("str([self.path, sent['m'], sent['n'], sent['all'][0]['role']])")
    assert serve(handle, case, request=request).run().ends("pass").case("c")["head"]["passed"] == 2


def test_a_streamed_answer_is_joined(serve):
    events = 'data: {"delta": "h"}\r\n\r\ndata: {"other": 1}\n\ndata: {"delta": "i"}\n\ndata: [DONE]\n\n'
    result = serve(f"self.reply(200, {events!r}, 'text/event-stream')", answer="delta").run().ends("pass")
    assert result.case("echo")["head"]["passed"] == 2


ECHOES = """\
said = [("user_message", sent["message"]), ("assistant_message", "Sorry.")]
events = [{"item": {"type": kind, "content": [{"text": text}]}} for kind, text in said]
self.reply(200, "".join(f"data: {json.dumps(event)}\\n\\n" for event in events), "text/event-stream")
"""


@pytest.mark.parametrize(
    "path", ["$[?@.item.type == 'assistant_message'].item.content[*].text", "$[-1].item.content[0].text"]
)
def test_the_answer_is_chosen_among_events(serve, path):
    result = serve(ECHOES, ECHO | {"expected": "Sorry."}, answer=path).run().ends("pass")
    assert result.case("echo")["head"]["passed"] == 2


def test_a_server_that_names_its_conversation_is_continued(serve):
    handle = "id = sent['thread'] if self.path == '/more' else len(sessions)\n"
    handle += "sessions.setdefault(id, []).append(sent['m'])\n"
    handle += "named = {} if 'thread' in sent else {'id': id}\n"
    handle += "self.reply(200, json.dumps({'text': ' '.join(sessions[id])} | named))"
    agent = {"request": {"body": {"m": "{{input}}"}}, "answer": "text", "conversation_id": "id"}
    later = {"path": "/more", "body": {"m": "{{input}}", "thread": "{{conversation_id}}"}}
    case = {"id": "c", "input": "one", "replies": ["two", "three"], "expected": "one two three"}
    assert (
        serve(handle, case, next_request=later, **agent).run().ends("pass").case("c")["head"]["passed"] == 2
    )


@pytest.mark.parametrize(
    ("agent", "said"),
    [
        ({}, "could not tell which conversation"),
        ({"conversation_id": "id", "next_request": WITH_ID}, "nothing at `id` (`conversation_id`)"),
    ],
)
def test_a_turn_that_would_start_a_new_conversation_is_an_error(serve, agent, said):
    files = {"server.py": SERVER.replace("set-cookie", "other")}
    project = serve(ANSWER("'hi'"), ECHO | {"replies": ["two"]}, files=files, request=WITHOUT_ID, **agent)
    assert said in project.run().ends("error", "error").finding("error")["message"]


def test_a_server_that_crashes_once_is_started_again(serve, project):
    crash = (
        f"if not os.path.exists(flag := {str(project.root / 'crashed')!r}): open(flag, 'w'); os._exit(3)\n"
    )
    serve(crash + ANSWER("'hi'"), keys={"concurrency": 1}).run().ends("pass")
    assert len(started(project)) == 3


@pytest.mark.parametrize(
    ("handle", "agent", "said"),
    [
        ("", {"run": "echo no module >&2; exit 4"}, "exited with 4 before it was ready.\nno module"),
        ("", {"run": "sleep 600"}, "Nothing listens on 127.0.0.1 at the port in `$PORT`"),
        ("self.reply(500, 'it broke')", {}, "answered 500: it broke"),
        ("self.reply(200, '{\"text\": 1}')", {}, "nothing at `reply[0].text`"),
        (ANSWER("'hi'"), {"request": {"body": {"m": "{{input}} {{vars.x}}"}}}, "`vars` do not give"),
        ("", {"request": {"body": {"m": "{{inptu}}"}}}, "Unknown placeholder `inptu`"),
        ("", {"request": {"body": {"m": "hello"}}}, "does not hold the case's input"),
        (ECHOES, {"answer": "item.content[0].text"}, "finds the user's own message"),
        ("", {"answer": "reply[0"}, "This is no JSONPath"),
        ("", {"conversation_id": "id"}, "known only after the first turn"),
        ("", {"request": WITHOUT_ID, "next_request": WITH_ID}, "an id that the server has not seen"),
        ("", {"ready": "http://localhost:8000/health"}, "a path on the agent's own server"),
    ],
)
def test_what_goes_wrong_is_an_error_with_its_cause(serve, handle, agent, said):
    keys = {"timeout_s": 0.2} if "sleep" in agent.get("run", "") else {}
    result = serve(handle, keys=keys, **agent).run().ends("error", "error")
    assert any(said in finding["message"] for finding in result.report["findings"]), result.log


@pytest.mark.parametrize(
    "keys", [{"files": {"a.txt": "a"}}, {"checks": [{"file": "a.txt", "exists": False}]}]
)
def test_a_case_that_needs_its_own_folder_is_refused(serve, keys):
    finding = serve("", ECHO | keys).run().ends("error", "error").finding("error")
    assert "one folder for all trials" in finding["message"]
    assert finding["path"] == "evals/cases.yml"


def test_text_checks_see_the_values_where_another_check_needs_the_json(serve):
    handle = (
        "self.reply(200, json.dumps({'q': sent['message'], 'a': {'old': 'A refund.'}.get(system, 'No.')}))"
    )
    checks = [{"json_schema": {"required": ["q", "a"]}}, {"contains": "refund"}]
    case = serve(handle, {"id": "a", "input": "My refund?", "checks": checks}, answer=None).run().case("a")
    assert (case["base"]["score"], case["head"]["score"]) == (1, 0.5)


def test_a_response_that_reports_an_error_comes_with_the_servers_output(serve):
    handle = "print('KeyError: seat', flush=True); self.reply(200, json.dumps({'error': 'internal'}))"
    findings = serve(handle, answer=None).run().report["findings"]
    assert {finding["cause"] for finding in findings} == {"KeyError: seat"}
