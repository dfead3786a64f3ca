"""The manual's recipes for applications, each on a small project of its framework."""

import json
import os
import re
from pathlib import Path

import pytest
import yaml

from agent_eval.workspaces.workspace import INHERITED
from tests.authoring.test_init import init, written  # noqa: F401
from tests.support.gemini_model import GeminiModel
from tests.support.project import cases

# ruff: noqa: F811
PAGE = Path(__file__).parents[2].joinpath("docs/how-to/frameworks.md").read_text()
RECIPES = {
    title: yaml.safe_load(block)["agent"]
    for title, block in re.findall(r"(?ms)^## ([^\n]+)\n.*?```yaml\n(.*?)```", PAGE)
}
RULES = 'open("rules.txt").read()'
DATABASE = 'import os, sqlite3\ndb = sqlite3.connect(os.environ["FAQ_DB"])\n'
PYDANTIC = 'from pydantic_ai import Agent\nagent = Agent("openai-chat:gpt-4.1", instructions={})\n'
PROJECTS = {
    "LangGraph": {
        "requirements.txt": "langchain\nlangchain-anthropic\n",
        "langgraph.json": '{"dependencies": ["."], "graphs": {"desk": "./desk.py:graph"}}',
        "desk.py": "from langchain.agents import create_agent\n"
        f'graph = create_agent("anthropic:claude-haiku-5-5", system_prompt={RULES})\n',
    },
    "Mastra": {
        "package.json": json.dumps({"scripts": {"build": "mastra build", "start": "mastra start"}}),
        "src/mastra/index.ts": 'import { Mastra } from "@mastra/core";\nnew Mastra({ agents: { desk } });\n',
    },
    "Google ADK": {
        "requirements.txt": "google-adk\n",
        "desk/__init__.py": "",
        "desk/agent.py": "from google.adk import Agent\n"
        f'root_agent = Agent(name="desk", model="gemini-2.5-flash", instruction={RULES})\n',
    },
    "OpenAI Agents SDK": {
        "requirements.txt": "openai-agents\n",
        "desk.py": f'from agents import Agent\nagent = Agent("a", model="gpt-4.1", instructions={RULES})\n',
    },
    "Pydantic AI": {"requirements.txt": "pydantic-ai-slim[openai]\n", "desk.py": PYDANTIC.format(RULES)},
    "Pydantic AI with a database": {
        "requirements.txt": "pydantic-ai-slim[openai]\n",
        "load.py": f'{DATABASE}db.execute("create table faq as select ? as text", [{RULES}])\ndb.commit()\n',
        "desk.py": DATABASE + PYDANTIC.format('db.execute("select text from faq").fetchone()[0]'),
    },
}


@pytest.mark.parametrize("title", [title for title in PROJECTS if "database" not in title])
def test_init_writes_the_recipe(project, init, title):
    project.commit(PROJECTS[title])
    init()
    assert written(project)["agent"] == RECIPES[title]


@pytest.mark.frameworks
@pytest.mark.parametrize("title", [title for title in PROJECTS if title != "Mastra"])
def test_the_recipe_leads_to_a_red_run(project, title, tmp_path):
    recipe = RECIPES[title]
    project.env |= {name: os.environ[name] for name in INHERITED if name in os.environ}
    project.env["DB_DIR"] = str(tmp_path)
    case = {"id": "hours", "input": "When do you open?", "checks": [{"contains": "nine"}]}
    with GeminiModel() as model:
        model.reply = lambda seen: "At nine." if "open at 9" in json.dumps(seen.body) else "Never."
        agent = recipe | {"base_url": model.url + "/v1" * (recipe["api"] != "anthropic")}
        files = PROJECTS[title] | cases(case) | {"rules.txt": "We open at 9.", "agent.py": None}
        project.start(files, agent=agent, paths=["rules.txt", *PROJECTS[title]], blame=False)
        run = project.write({"rules.txt": "We are closed."}).run()
    run.ends("fail", "regression", "score")
