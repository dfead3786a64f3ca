"""`init` in a repository that has evals already, or that ships its own agent."""

import json

import pytest

from agent_eval.authoring.doctor.run import diagnose
from agent_eval.authoring.init.own_agent import find_own_agent
from tests.authoring.test_init import WORKFLOW, evals, init, skills, written  # noqa: F401
from tests.support.trees import tree_of

# ruff: noqa: F811
MAIN = "from agents import Agent, Runner\n\nif __name__ == '__main__':\n    pass\n"
PACKAGE = '[project]\nname = "shop"\nversion = "1"\n[build-system]\nrequires = ["setuptools"]\n'
NODE = 'import Anthropic from "@anthropic-ai/sdk";\n'


def triggers(query):
    return json.dumps([{"query": query, "should_trigger": True}])


def test_evals_are_used_or_named_wherever_they_lie(project, init):
    used = {
        "evals/a/evals.json": evals("a"),
        "tests/triggers/b.json": triggers("Rate it."),
        "skills/c/evals/trigger_queries.json": triggers("Rate that."),
    }
    foreign = {"promptfooconfig.yaml": "tests: []", "tests/skill-triggering/prompts/a.txt": "Rate it."}
    project.commit(skills("skills", *"abc") | used | foreign)
    said = init()
    assert sorted(written(project)["cases"][1:]) == sorted(used)
    assert "Not used: `promptfooconfig.yaml` and `tests/skill-triggering/`." in said
    assert diagnose(project.path).findings == []


@pytest.mark.parametrize("home", [".claude/skills", ".agents/skills", "skills"])
@pytest.mark.parametrize(
    "place", ["{}/a/evals/files", "{}/a/tests/fixtures", "tests/fixtures/.claude/skills"]
)
def test_doctor_is_clean_where_skills_are_fixtures(project, init, home, place):
    place = place.format(home)
    fixtures = skills(place, "x", "y") | {
        f"{place}/z/SKILL.md": "Broken.",
        f"{place}/x/evals/evals.json": "{",
    }
    project.commit(skills(home, "a", "b") | {f"{home}/a/evals/evals.json": evals("a")} | fixtures)
    assert "Left out" not in init()
    result = diagnose(project.path)
    assert (result.findings, result.lint) == ([], [])


@pytest.mark.parametrize(
    ("files", "setup", "run", "sources"),
    [
        (
            {"pyproject.toml": PACKAGE, "src/shop/main.py": MAIN, "tests/test_a.py": MAIN},
            "pip install -e .",
            "python -m shop.main",
            ["src/"],
        ),
        (
            {
                "pyproject.toml": PACKAGE + '[project.scripts]\nbot = "shop.main:go"',
                "shop/main.py": MAIN,
                "uv.lock": "",
            },
            "pip install uv && uv sync --locked",
            "uv run --no-sync bot",
            ["shop/"],
        ),
        (
            {
                "api/requirements.txt": "",
                "api/main.py": f"import db\n{MAIN}",
                "api/db.py": "",
                "api/old.py": "",
            },
            "cd api && pip install -r requirements.txt",
            "cd api && python main.py",
            ["api/main.py", "api/db.py"],
        ),
        (
            {"package.json": '{"scripts": {"build": "tsc", "start": "node dist"}}', "package-lock.json": "{}"}
            | {"src/index.ts": NODE, "prompts/a.md": ""},
            "npm ci && npm run build",
            "npm start --silent",
            ["src/", "prompts/"],
        ),
        ({"package.json": "{}", "bot.mjs": NODE}, "npm install", "node bot.mjs", ["bot.mjs"]),
    ],
)
def test_how_an_own_agent_is_installed_and_started(files, setup, run, sources):
    own = find_own_agent(tree_of(files))
    assert (own.setup, own.run, own.sources) == (setup, run, sources)


def test_a_helper_script_is_not_an_agent():
    files = {
        "requirements.txt": "",
        "scripts/grade.py": MAIN,
        "skills/a/tool.py": MAIN,
        "app.py": "import os",
    }
    assert find_own_agent(tree_of(files | skills("skills", "a"))) is None


@pytest.mark.parametrize("more", [{}, {"CLAUDE.md": "Run the tests.\n"}])
def test_an_own_agent_is_gated_and_no_instructions_are_invented(project, init, more):
    project.commit({"pyproject.toml": PACKAGE, "shop/main.py": MAIN} | more)
    said = init()
    config = written(project)
    assert config["agent"] == {
        "type": "command",
        "setup": "pip install -e .",
        "run": "python -m shop.main",
        "api": "openai",
    }
    assert (config["paths"], config["cases"]) == (["shop/**"], ["agent-evals/*.yml"])
    assert "doctor --try" in said
    assert "OPENAI_API_KEY" in (project.path / WORKFLOW).read_text()
    assert not (project.path / "AGENTS.md").exists()
    assert diagnose(project.path).findings == []


ROUTES = '@app.post("/login")\n@app.post("/chatkit")\n@app.get("/health")\n'
FASTAPI = f"import openai\napp = FastAPI()\n{ROUTES}"
FLASK = 'import openai\nweb = Flask(__name__)\n@web.route("/")\n@web.route("/ask", methods=["POST"])\n'


@pytest.mark.parametrize(
    ("files", "run", "path"),
    [
        (
            {"requirements.txt": "", "main.py": FASTAPI},
            "uvicorn main:app --port $PORT",
            "/chatkit",
        ),
        (
            {"requirements.txt": "", "src/main.py": FASTAPI},
            "uvicorn main:app --app-dir src --port $PORT",
            "/chatkit",
        ),
        (
            {"pyproject.toml": PACKAGE, "shop/app.py": FLASK},
            "flask --app shop.app:web run --port $PORT",
            "/ask",
        ),
        ({"package.json": "{}", "bot.mjs": f"{NODE}express().post('/ask')"}, "node bot.mjs", "/ask"),
    ],
)
def test_a_server_is_started_as_one(project, init, files, run, path):
    project.commit(files)
    assert "is a guess" in init()
    agent = written(project)["agent"]
    assert (agent["type"], agent["run"]) == ("http", run)
    assert agent["request"]["path"] == path
    assert diagnose(project.path).findings == []


def test_a_node_agent_runs_where_node_is(project, init):
    project.commit({"package.json": "{}", "bot.mjs": NODE})
    init()
    assert written(project)["agent"]["api"] == "anthropic"
    assert "/runner@" in (project.path / WORKFLOW).read_text()
    assert diagnose(project.path).findings == []


@pytest.mark.parametrize(
    "files",
    [
        {"requirements.txt": "", "main.py": "from google import genai\n"},
        {"requirements.txt": "", "main.py": "from google.genai import types\n"},
        {"package.json": "{}", "index.js": 'import { GoogleGenAI } from "@google/genai";\n'},
    ],
)
def test_an_agent_on_googles_sdk_gets_geminis_api(project, init, files):
    project.write(files)
    init()
    config = written(project)
    assert (config["agent"]["api"], config["judge"]["api"]) == ("gemini", "gemini")
