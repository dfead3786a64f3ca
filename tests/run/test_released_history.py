"""The history that the first release wrote still counts.

That release wrote the files in `released/`, for the repository and the agents here. If a change to a model
makes a test fail, users would lose their history: mend `version_of` or `name_of`, and not the files."""

import json
import shutil
from pathlib import Path

import pytest

from agent_eval.core.masking import Secrets
from agent_eval.core.options import Options
from agent_eval.pipeline import plan_and_bind
from agent_eval.repo.local import open_sides
from agent_eval.run.stored.identity import name_of, version_of
from agent_eval.runtime.session import open_session
from tests.support.project import SKILL, cases, config, skill

RELEASED = Path(__file__).with_name("released")
PROMPT = "prompts/system.md"
SERVER = {"api": "openai", "base_url": "http://127.0.0.1:9/v1"}
AGENTS = {
    "chat": {"type": "chat", "instructions": PROMPT, "model": "m", "params": {"temperature": 0.0}, **SERVER},
    "command": {"type": "command", "run": "sh agent.sh", "env": "MODE"},
    "command with an API": {"type": "command", "run": "sh agent.sh", "api": "anthropic"},
    "command with a server": {"type": "command", "run": "sh agent.sh", **SERVER},
    "http": {
        "type": "http",
        "run": "sh agent.sh",
        "request": {"path": "/chat", "body": {"q": "{{input}}"}},
        "api": "openai",
    },
    "claude-code": {"type": "claude-code", "model": "claude-haiku-4-5", "version": "2.1.0"},
    "codex": {"type": "codex", "model": "gpt-5"},
    "gemini": {"type": "gemini", "model": "gemini-2.5-flash"},
}
CASES = [
    {"id": "plain", "input": "Hello", "expected": "ok"},
    {"id": "japanese", "input": "こんにちは", "expected": "ok", "vars": {"tone": "dry", "level": 1.0}},
    {"id": "files", "input": "Read", "expected": "ok", "files": {"a.txt": "A"}, "setup": "true"},
    {
        "id": "faked",
        "input": "Ship",
        "expected": "ok",
        "fakes": {
            "commands": {"gh": [{"args": "pr *", "stdout": "Done"}]},
            "tools": [{"name": "get", "result": {"a": 1}}],
        },
    },
    {
        "id": "talk",
        "input": [{"role": role, "content": "Hi"} for role in ("user", "assistant", "user")],
        "replies": [{"say": "Go on", "when": "ok|no", "checks": [{"not_contains": "never"}]}],
        "expected": "ok",
    },
]


def start(project, agent):
    """The dates are fixed, so that the commits are those that the history names."""
    project.env |= dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2026-01-01T00:00:00Z")
    files = {PROMPT: "ok", "agent.sh": f"cat {PROMPT}", SKILL: skill(), "AGENTS.md": "Be brief."}
    # An `http` agent has no workspace for the others.
    listed = CASES[:2] if agent["type"] == "http" else CASES
    return project.commit(files | cases(*listed) | config(agent=agent))


def suite_and_tree(project, session):
    sides = open_sides(session, folder=project.path, base="main", head="main")
    return plan_and_bind(sides, Options(), session).suites[0], sides.base


def test_a_decline_since_the_released_history_is_found_and_the_history_moves_into_the_store(project):
    best = start(project, AGENTS["command"]).git("rev-parse", "main")
    [file] = RELEASED.glob("*.history.json")
    (cache := project.root / "cache").mkdir()
    shutil.copy(file, cache)
    project.commit({PROMPT: "no"}).write({PROMPT: "no\n"})
    run = project.run("--cache", cache).ends("fail", "regression", "score")
    assert run.finding("regression")["kind"] == "slow-decline" and "no history" not in run.log
    assert [case["last_passed"] for case in run.report["cases"]] == [best] * len(CASES)
    (cache / file.name).unlink()
    [chart] = project.run("--cache", cache).report["history"]
    assert [(point["score"], point["cases"]) for point in chart["points"]] == [
        (1, len(CASES)),
        (0.1, len(CASES)),
    ]


@pytest.mark.parametrize("agent", AGENTS)
def test_versions_and_cases_have_the_keys_that_the_release_gave_them(project, agent):
    released = json.loads((RELEASED / "keys.json").read_text())
    with open_session(Secrets()) as session:
        suite, tree = suite_and_tree(start(project, AGENTS[agent]), session)
        assert version_of(suite, tree, 0) == released["versions"][agent]
        for entry in suite.cases:
            assert name_of(entry.case) == released["cases"][entry.case.id]
