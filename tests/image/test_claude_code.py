"""Claude Code from the action, with only a config and a key."""

import os

import pytest

from tests.support.project import CRITICAL, EXCEPTION, RULE, cases
from tests.support.runner import prepare
from tests.support.scripted import Messages

pytestmark = pytest.mark.image

KEY = "sk-invented-for-the-tests"


@pytest.fixture
def model():
    with Messages(KEY) as server:
        server.reply = lambda seen: "low" if EXCEPTION in seen.text else "medium"
        yield server


@pytest.fixture
def cache(tmp_path):
    (tmp_path / "cache").mkdir()
    return tmp_path / "cache"


@pytest.fixture
def pull_request(image, project, github, model, cache):
    def run(files):
        agent = {"type": "claude-code", "base_url": model.base_url, "api_key_env": "ANTHROPIC_API_KEY"}
        project.start({"CLAUDE.md": RULE} | cases(CRITICAL), agent=agent, paths=["CLAUDE.md"]).commit(files)
        env, mounts = {"ANTHROPIC_API_KEY": KEY}, {cache: "/var/cache/agent-eval"}
        if certificates := os.environ.get("NODE_EXTRA_CA_CERTS"):
            env["NODE_EXTRA_CA_CERTS"] = "/run/extra.crt"
            mounts[certificates] = "/run/extra.crt:ro"
        return image.start(prepare(project, github, env=env), mounts)

    return run


def test_it_is_installed_and_an_edited_instruction_fails_the_gate(pull_request, github, model, cache):
    outcome = pull_request({"CLAUDE.md": EXCEPTION}).ends("fail", "critical", "regression", "score")

    case = outcome.case(CRITICAL["id"])
    assert (case["base"]["passed"], case["head"]["passed"]) == (case["base"]["trials"], 0)
    assert all(RULE in seen.text for seen in model.seen)
    assert github.conclusions == [("Agent Eval", "failure")]
    assert list(cache.glob("*/*claude-code@*"))
    assert [path.name for path in (outcome.job.folder / "home").iterdir()] == [".gitconfig"]


def test_an_unrelated_pull_request_installs_nothing(pull_request, image, model, cache):
    outcome = pull_request({"README.md": "Hello"}).ends("pass")

    assert outcome.outputs["evaluated"] == "false"
    assert not model.seen and not list(cache.iterdir())
    assert image.shell("command -v node npm || true").strip() == ""
