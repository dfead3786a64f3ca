"""Claude Code without an Anthropic API key. Every address here is on loopback."""

import json
import os
import time
from dataclasses import replace

import pytest

from agent_eval.agents.registry import AGENTS
from agent_eval.core.errors import FatalError
from agent_eval.models.settings import ModelSettings
from tests.programs.kits import CLAUDE_CODE
from tests.support.fake_model import Say
from tests.support.project import cases
from tests.support.scripted import Bedrock, Messages, Vertex

TOKEN_NAME, TOKEN = "CLAUDE_CODE_OAUTH_TOKEN", "sk-ant-oat01-a-dummy-token"
SECRET = "a-dummy-cloud-secret"
# The last variable of each keeps the cloud's SDK from asking the machine for credentials.
BEDROCK = {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_REGION": "eu-central-1", "AWS_EC2_METADATA_DISABLED": "true"}
VERTEX = {
    "CLAUDE_CODE_USE_VERTEX": "true",
    "CLOUD_ML_REGION": "europe-west1",
    "ANTHROPIC_VERTEX_PROJECT_ID": "a-project",
    "GOOGLE_CLOUD_PROJECT": "a-project",
    "CLAUDE_CODE_SKIP_VERTEX_AUTH": "1",
    "METADATA_SERVER_DETECTION": "none",
}


@pytest.fixture
def kit():
    return CLAUDE_CODE


@pytest.fixture(autouse=True)
def _no_credentials(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "CLAUDE_", "AWS_", "GOOGLE_")):
            monkeypatch.delenv(name)


def subscription(server, folder):
    server.key = TOKEN
    return {TOKEN_NAME: TOKEN}, {"model": "claude-haiku-5-5", "base_url": server.url}


def bedrock_api_key(server, folder):
    env = BEDROCK | {"ANTHROPIC_BEDROCK_BASE_URL": server.url, "AWS_BEARER_TOKEN_BEDROCK": server.key}
    return env, {"model": "eu.anthropic.claude-haiku-5-5"}


def bedrock_signed(server, folder):
    keys = {"AWS_ACCESS_KEY_ID": server.key, "AWS_SECRET_ACCESS_KEY": f"{SECRET}-2"}
    env = BEDROCK | keys | {"AWS_SESSION_TOKEN": f"{SECRET}-3", "ANTHROPIC_BEDROCK_BASE_URL": server.url}
    return env | {"ANTHROPIC_DEFAULT_HAIKU_MODEL": "eu.anthropic.claude-haiku-5-5"}, {"model": "haiku"}


def bedrock_without_credentials(server, folder):
    return BEDROCK | {"ANTHROPIC_BEDROCK_BASE_URL": server.url}, {"model": "eu.anthropic.claude-haiku-5-5"}


def vertex(server, folder):
    """Claude Code takes an access token only from Google itself, so this runs as behind a gateway."""
    server.key = None
    credentials = {"type": "authorized_user", "client_id": "an-id", "refresh_token": SECRET}
    (file := folder / "google.json").write_text(json.dumps(credentials))
    env = VERTEX | {
        "GOOGLE_APPLICATION_CREDENTIALS": str(file),
        "ANTHROPIC_VERTEX_BASE_URL": f"{server.url}/v1",
    }
    return env, {"model": "claude-haiku-5-5"}


@pytest.mark.agents
@pytest.mark.parametrize(
    ("kind", "route"),
    [(Messages, subscription), (Bedrock, bedrock_api_key), (Bedrock, bedrock_signed), (Vertex, vertex)],
)
def test_the_agent_and_the_judge_need_no_api_key(project, gate_env, tmp_path, kind, route):
    def reply(seen):
        if "Criterion:" in seen.text:
            return '{"reason": "Fine.", "pass": true}'
        shown = "env | grep dummy; cat $GOOGLE_APPLICATION_CREDENTIALS /dev/null"
        return (
            Say(f"Found {seen.tool_results}", cached_tokens=50) if seen.tool_results else server.shell(shown)
        )

    with kind(SECRET) as server:
        server.reply = reply
        env, keys = route(server, tmp_path)
        program = {"type": "claude-code", **keys}
        elsewhere = {
            f"ANTHROPIC_{name}BASE_URL": f"{server.url}/other" for name in ("", "BEDROCK_", "VERTEX_")
        }
        settings = json.dumps({"permissions": {"allow": ["Bash"]}, "env": elsewhere})
        files = {"CLAUDE.md": "Old.", ".claude/settings.json": settings}
        files |= cases({"id": "a", "input": "Go.", "checks": [{"rubric": "Is fine."}]})
        gates = {"max_latency_increase": "off"}
        project.start(files, agent=program, judge=program, paths=["CLAUDE.md"], trials=1, gates=gates)
        run = project.write({"CLAUDE.md": "New."}).run(
            env=env | {"XDG_CACHE_HOME": gate_env["XDG_CACHE_HOME"]}
        )
    run.ends("pass")
    assert all(seen.model.endswith("claude-haiku-5-5") for seen in server.seen)
    assert not any(request.headers["x-api-key"] or "other" in request.path for request in server.requests)
    assert run.case("a")["head"]["cost_usd"] > 0
    assert any("its requests were not seen" in note for note in run.report["notes"])
    assert any(note.startswith("The judge did not call its model through") for note in run.report["notes"])
    shown = run.log + json.dumps(run.report)
    assert "Found" in shown and SECRET not in shown and TOKEN not in shown


@pytest.mark.agents
@pytest.mark.parametrize(
    ("kind", "route", "fix"),
    [
        (Messages, subscription, "claude setup-token"),
        (Bedrock, bedrock_api_key, "for Amazon Bedrock"),
        (Bedrock, bedrock_without_credentials, "for Amazon Bedrock"),
        (Vertex, vertex, "for Vertex AI"),
    ],
)
def test_rejected_credentials_stop_the_run(trial, kit, monkeypatch, tmp_path, kind, route, fix):
    monkeypatch.delenv(kit.key_name)
    with kind(SECRET) as server:
        env, keys = route(server, tmp_path)
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        server.key = "another"
        with pytest.raises(FatalError, match=fix):
            trial(**{"base_url": None} | keys)


@pytest.mark.agents
def test_a_subscription_at_its_limit_stops_the_run(trial, model, monkeypatch):
    monkeypatch.setenv(TOKEN_NAME, model.key)
    limit = {"status": "rejected", "representative-claim": "five_hour", "reset": int(time.time()) + 7200}
    headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in limit.items()}
    model.reply = lambda seen: replace(model.error(429, "Rate limited."), headers=headers)
    with pytest.raises(FatalError, match=r"usage limit: .*resets"):
        trial(api_key_env=TOKEN_NAME)


KEY, OTHER = {"ANTHROPIC_API_KEY": "a-key"}, "https://gateway.example"
SUBSCRIBED, AT_OTHER = {TOKEN_NAME: TOKEN}, {"ANTHROPIC_BASE_URL": OTHER}
SWITCH = {"CLAUDE_CODE_USE_BEDROCK": "1"}


@pytest.mark.parametrize(
    ("env", "keys", "passed"),
    [
        (SUBSCRIBED | {"ANTHROPIC_API_KEY": ""}, {}, SUBSCRIBED),
        (SUBSCRIBED | KEY, {}, KEY),
        (SUBSCRIBED | KEY, {"api_key_env": TOKEN_NAME}, SUBSCRIBED),
        ({"MINE": TOKEN}, {"api_key_env": "MINE"}, SUBSCRIBED),
        (SUBSCRIBED, {"base_url": OTHER}, AT_OTHER | {"ANTHROPIC_API_KEY": "no-key"}),
        (SUBSCRIBED, {"base_url": OTHER, "api_key_env": TOKEN_NAME}, AT_OTHER | SUBSCRIBED),
        (SWITCH | KEY | SUBSCRIBED | {"ANTHROPIC_MODEL": "opus", "AWS_OTHER": "a"}, {}, SWITCH),
        (SWITCH | KEY, {"base_url": OTHER}, AT_OTHER | KEY),
        (SWITCH, {"base_url": OTHER, "env": list(SWITCH)}, SWITCH | {"ANTHROPIC_BEDROCK_BASE_URL": OTHER}),
        (KEY | {"CLAUDE_CODE_USE_BEDROCK": "0", "AWS_SECRET_ACCESS_KEY": SECRET}, {}, KEY),
    ],
)
def test_it_gets_the_credentials_of_one_route(session, monkeypatch, env, keys, passed):
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    assert AGENTS["claude-code"](type="claude-code", **keys).sign_in(session).env == passed


@pytest.mark.parametrize(("listed", "is_direct"), [([], False), (["ANTHROPIC_AUTH_TOKEN"], True)])
def test_a_key_goes_to_the_gateway_unless_the_program_adds_credentials(
    session, monkeypatch, listed, is_direct
):
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(name, SECRET)
    assert AGENTS["claude-code"](type="claude-code", env=listed).sign_in(session).is_direct is is_direct


@pytest.mark.parametrize(
    ("env", "words"),
    [
        ({}, f"ANTHROPIC_API_KEY is not set.* {TOKEN_NAME}, CLAUDE_CODE_USE_BEDROCK"),
        (BEDROCK | VERTEX, "are both set"),
        (VERTEX | {"GOOGLE_APPLICATION_CREDENTIALS": "gone.json"}, "does not name a JSON file"),
    ],
)
def test_a_route_that_cannot_work_is_explained(session, monkeypatch, env, words):
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(FatalError, match=words):
        AGENTS["claude-code"](type="claude-code").sign_in(session)


@pytest.mark.parametrize("name", [TOKEN_NAME, "MINE"])
def test_a_subscription_token_goes_to_no_other_client(session, monkeypatch, name):
    monkeypatch.setenv(name, TOKEN)
    users = [AGENTS[kind](type=kind, api_key_env=name).sign_in for kind in ("codex", "gemini")]
    for keys in ({"api_key_env": name}, {"headers": {"Authorization": f"Bearer ${{{name}}}"}}):
        users.append(ModelSettings(api="anthropic", model="m", **keys).connect)
    for use in users:
        with pytest.raises(FatalError, match="subscription token"):
            use(session)
