"""`init` and `doctor --try` in a repository that ships an application."""

import json
import sys

import pytest
import yaml

from agent_eval.agents.http_response import Body, path_to
from agent_eval.authoring.doctor.run import diagnose
from agent_eval.authoring.init.own_agent import NO_RUN, find_own_agent
from agent_eval.core.masking import Secrets
from tests.authoring.test_init import WORKFLOW, init, model, written  # noqa: F401
from tests.support.trees import tree_of

# ruff: noqa: F811
ASK = """\
import json, os, sys, urllib.request
def ask(text, **more):
    tools = [{"name": "look_up", "input_schema": {}}]
    system = open("rules.txt").read()
    body = {"model": "m", "max_tokens": 9, "system": system, "tools": tools} | more
    body["messages"] = [{"role": "user", "content": text}]
    url, key = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", os.environ["ANTHROPIC_API_KEY"]
    request = urllib.request.Request(url, json.dumps(body).encode(), {"x-api-key": key})
    return json.load(urllib.request.urlopen(request))["content"][0]
"""
SERVER = f"""{ASK}
from http.server import BaseHTTPRequestHandler, HTTPServer
class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["content-length"])))["message"]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({{"id": 7, "log": [{{"text": asked}}, ask(asked)]}}).encode())
HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
ANSWERS = ASK + 'print(ask(sys.stdin.read())["text"])'
HTTP = {"type": "http", "request": {"body": {"message": "{{input}}"}}}


def tried(project, code, **keys):
    agent = {"type": "command", "run": f"{sys.executable} bot.py", "api": "anthropic"} | keys
    project.start({"bot.py": code, "rules.txt": "Be brief."}, agent=agent, paths=["rules.txt", ".agents/**"])
    result = diagnose(project.path, tries=True)
    return [each for each in result.findings if each.kind != "no-gate"], " ".join(result.notes)


def test_doctor_says_what_it_saw(project):
    findings, notes = tried(project, ANSWERS)
    assert findings == []
    assert all(words in notes for words in ("started", "anthropic API", "`look_up`", "all of its answer"))


@pytest.mark.parametrize(
    ("code", "keys", "kind", "words"),
    [
        (ANSWERS, {"api": "openai"}, "wrong-api", "`api: [anthropic]`"),
        (ASK, {}, "no-model-call", "said nothing"),
        (ASK + "ask('a'); print('Done.')", {}, "answer-not-found", "`Done.`"),
        (ASK + "while True: ask(input())", {}, "agent-failed", "EOFError"),
        (ASK + "while True: ask('a')", {}, "agent-failed", "50 scripted replies"),
        (SERVER, HTTP | {"answer": "reply"}, "answer-not-found", '`answer: "log[-1].text"`'),
    ],
    ids=range(6),
)
def test_doctor_names_what_is_wrong(project, code, keys, kind, words):
    [finding], _ = tried(project, code, **keys)
    assert finding.kind == kind
    assert words in f"{finding.cause} {finding.fix}"


def test_a_reply_has_the_form_that_is_demanded(project):
    schema = {"properties": {"n": {"$ref": "#/$defs/n"}, "why": {"type": "string"}}}
    tool = {
        "name": "final_result",
        "input_schema": schema | {"$defs": {"n": {"type": "integer", "minimum": 3}}},
    }
    code = ASK + f"print(ask('a', tools=[{tool}], tool_choice={{'type': 'any'}})['input'])"
    findings, notes = tried(project, code)
    assert findings == []
    assert "'n': 3" in notes


def test_no_call_reaches_a_model_even_with_a_key(project, model, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-theRealKey0123456789")
    monkeypatch.setattr("agent_eval.models.anthropic.BASE_URL", model.url)
    [finding], _ = tried(project, ANSWERS, setup=f"{sys.executable} bot.py </dev/null", base_url=model.url)
    assert (finding.kind, model.seen) == ("agent-failed", [])


@pytest.mark.parametrize(
    ("code", "answer"),
    [(ANSWERS, None), (SERVER + "# server.listen(\n", "log[-1].text")],
    ids=["command", "http"],
)
def test_init_writes_down_what_it_saw(project, init, code, answer):
    source = f"if False:\n    import openai\n{code}"
    project.commit({"main.py": source, "rules.txt": "Be brief."})
    said = init("--try")
    config = written(project)
    assert (config["agent"]["api"], config["judge"]["api"]) == ("anthropic", "anthropic")
    assert (config["agent"].get("answer"), config["paths"]) == (answer, ["/main.py", "/rules.txt"])
    assert "doctor --try" not in said
    assert "ANTHROPIC_API_KEY" in (project.path / WORKFLOW).read_text()


@pytest.mark.parametrize(
    ("data", "is_stream", "path"),
    [
        ({"steps": [{"text": "W"}], "text": "W"}, False, "text"),
        ({"my-key": {"a": "W"}}, False, '$["my-key"].a'),
        ([{"content": {"parts": [{"text": "W"}]}}], False, "$[-1].content.parts[*].text"),
        ([{"delta": "W"}, {"usage": 1}], True, "$[*].delta"),
        ([{"type": "piece", "text": "W"}, {"type": "end", "text": "W"}], True, "$[?@.type == 'end'].text"),
        ([{"so_far": "W"}, {"so_far": "W"}], True, "$[-1].so_far"),
        ({"text": "Other words."}, False, None),
    ],
)
def test_the_path_to_the_answer(data, is_stream, path):
    text = "".join(f"data: {json.dumps(each)}\n\n" for each in data) if is_stream else json.dumps(data)
    assert path_to("W", Body(text, "text/event-stream" * is_stream, Secrets())) == path


def test_a_models_name_says_more_than_an_import():
    source = 'import langchain_openai\nMODEL = "anthropic/claude-haiku-5-5"\n'
    assert find_own_agent(tree_of({"requirements.txt": "", "a.py": source})).apis == ["anthropic"]


@pytest.mark.parametrize(
    "files",
    [
        {"cmd/main.go": 'import (\n\t"github.com/anthropics/anthropic-sdk-go"\n)\n'},
        {"bot.rb": 'post("https://api.openai.com/v1/responses")\n'},
        {"scripts/bot.py": "import openai\n"},
    ],
)
def test_code_that_cannot_be_started_gets_no_invented_instructions(project, init, files):
    project.commit(files)
    assert "write a `run`" in init()
    assert written(project)["agent"]["run"] == NO_RUN
    assert not (project.path / "AGENTS.md").exists()


def python(requires):
    return {"pyproject.toml": f'[project]\nrequires-python = "{requires}"\n', "a.py": "import openai"}


def node(**manifest):
    return {"package.json": json.dumps(manifest), "a.js": 'require("openai")'}


@pytest.mark.parametrize(
    ("files", "given", "setup"),
    [
        (python(">=3.10"), None, "pip install uv"),
        (python("nonsense"), None, "pip install uv"),
        (python(">=3.11,<3.13"), {"python-version": "3.12"}, "pip install uv"),
        (python("==3.11.4"), {"python-version": "3.11.4"}, "pip install uv"),
        (python(">=3.14") | {"uv.lock": ""}, {"python-version": "3.14"}, "pip install uv && uv sync"),
        (python(">=3.9") | {".python-version": "3.10\r\n"}, {"python-version": "3.10"}, "pip install uv"),
        (
            node(engines={"node": ">=22"}, packageManager="pnpm@10.1.0+sha512.ab"),
            {"node-version-file": "package.json"},
            "npm install -g pnpm@10.1.0 && pnpm install",
        ),
        (node() | {".nvmrc": "24", "package-lock.json": "{}"}, {"node-version-file": ".nvmrc"}, "npm ci"),
    ],
)
def test_the_project_gets_the_tools_that_it_requires(project, init, files, given, setup):
    project.commit(files)
    init()
    text = (project.path / WORKFLOW).read_text()
    steps = yaml.safe_load(text)["jobs"]["gate"]["steps"]
    assert next((step["with"] for step in steps if "/setup-" in step.get("uses", "")), None) == given
    assert ("/runner@" in text) == bool(given)
    assert written(project)["agent"]["setup"].startswith(setup)
    assert diagnose(project.path).findings == []


def test_nothing_is_written_into_a_submodule(project, init):
    project.commit({"CLAUDE.md": "Be brief.\n"})
    (project.path / "evals").mkdir()
    project.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},evals")
    init()
    assert written(project)["cases"] == ["agent-evals/*.yml"]
    assert not any((project.path / "evals").iterdir())


@pytest.mark.parametrize(("keys", "kind"), [("allowed-tools: Bash\n", "claude-code"), ("", "chat")])
def test_a_collection_of_skills_at_the_root_is_not_one_skill(project, init, keys, kind):
    skills = {
        f"{folder}SKILL.md": f"---\nname: {folder[:1] or 'all'}\ndescription: Does it.\n{keys}---\nGo.\n"
        for folder in ("", "a/", "b/", "c/", "d/", "e/")
    }
    project.commit(skills | {"CLAUDE.md": "Run the tests.\n", "lib/util.ts": ""})
    init()
    config = written(project)
    assert config["agent"]["type"] == kind
    assert "b/**" in config["paths"]
    assert not {"**", "lib/**"} & {*config["paths"], *config["untested"]}
    assert diagnose(project.path).findings == []
