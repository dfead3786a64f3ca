"""The settings of the three programs, and what is known about them without running one."""

import json

import pytest
from pydantic import ValidationError

from agent_eval.agents.registry import AGENTS
from agent_eval.core.errors import FatalError, TrialError
from tests.programs.kits import CLAUDE_CODE, GEMINI, described
from tests.support.project import Symlink
from tests.support.trees import tree_of

SHARED = ".agents/skills/triage/SKILL.md"
GEMINI_SETTINGS = ".gemini/settings.json"


def settings(kind, **keys):
    return AGENTS[kind].model_validate({"type": kind, **keys})


def test_no_key_stops_the_run_before_anything_is_installed(kit, session, monkeypatch):
    monkeypatch.delenv(kit.key_name, raising=False)
    with pytest.raises(FatalError, match=f"{kit.key_name} is not set"):
        settings(kit.type, version="not a version").build(tree_of({}), session)


def test_a_key_crosses_a_network_unencrypted_only_if_it_is_named(kit, session, monkeypatch):
    monkeypatch.setenv(kit.key_name, "a-dummy-key")
    plain = {"base_url": "http://gateway.invalid"}
    assert settings(kit.type, **plain).sign_in(session).env[kit.key_name] == "no-key"
    named = settings(kit.type, **plain, api_key_env=kit.key_name)
    assert named.sign_in(session).env[kit.key_name] == "a-dummy-key"


def test_an_address_must_be_whole(kit):
    with pytest.raises(ValidationError, match="Write a whole address"):
        settings(kit.type, base_url="localhost:8000")


def test_a_missing_executable_is_named(trial):
    with pytest.raises(FatalError, match="`no-such-agent`, which is no program here"):
        trial(executable="no-such-agent")


@pytest.mark.parametrize(("code", "cause"), [(3, "exited with 3."), (0, "ended without a result.")])
def test_a_program_that_gives_no_result_is_an_error(trial, tmp_path, code, cause):
    program = tmp_path / "program"
    program.write_text(f"#!/bin/sh\necho 'Out of memory' >&2\nexit {code}\n")
    program.chmod(0o755)
    with pytest.raises(TrialError) as raised:
        trial(executable=str(program))
    assert str(raised.value).endswith(f" {cause}\nOut of memory")


@pytest.mark.parametrize(
    ("kit", "path", "text", "cause"),
    [
        (CLAUDE_CODE, ".claude/settings.local.json", '{"model": "x",}', "does not parse"),
        (CLAUDE_CODE, ".mcp.json", "{", "does not parse"),
        (GEMINI, GEMINI_SETTINGS, '{"modelConfigs": {"a": {"httpOptions": {"baseUrl": "x"}}}}', "of its own"),
        (GEMINI, GEMINI_SETTINGS, '{"security": {"auth": {"selectedType": "vertex-ai"}}}', "without the key"),
    ],
)
def test_unusable_settings_are_refused_before_the_program_starts(trial, path, text, cause):
    with pytest.raises(TrialError, match=cause) as raised:
        trial({path: text}, executable="false")
    assert path in str(raised.value)


@pytest.mark.parametrize(
    ("kind", "path", "others", "reason"),
    [
        ("claude-code", SHARED, {}, "does not read `.agents/skills`"),
        ("claude-code", SHARED, {".claude/skills": Symlink("../.agents/skills")}, None),
        ("claude-code", SHARED, {"CLAUDE.md": "Skills are in .agents/skills. Read them."}, None),
        ("claude-code", "AGENTS.md", {}, None),
        ("claude-code", "AGENTS.md", {"CLAUDE.md": "Rules."}, "only if there is no `CLAUDE.md`"),
        ("claude-code", "AGENTS.md", {"CLAUDE.md": "@AGENTS.md"}, None),
        ("claude-code", "AGENTS.md", {"CLAUDE.md": Symlink("AGENTS.md")}, None),
        ("claude-code", "web/.claude/skills/a/SKILL.md", {}, None),
        ("claude-code", "docs/anything.md", {}, None),
        ("codex", SHARED, {}, None),
        ("codex", "CLAUDE.md", {}, "Codex does not read `CLAUDE.md`"),
        (
            "codex",
            "CLAUDE.md",
            {".codex/config.toml": 'project_doc_fallback_filenames = ["CLAUDE.md"]'},
            None,
        ),
        ("codex", "AGENTS.md", {"AGENTS.override.md": "Rules."}, "in its place"),
        ("gemini", SHARED, {}, None),
        ("gemini", "AGENTS.md", {}, "`context.fileName`"),
        (
            "gemini",
            "web/AGENTS.md",
            {GEMINI_SETTINGS: json.dumps({"context": {"fileName": "AGENTS.md"}})},
            None,
        ),
        ("gemini", ".gemini/policies/shell.toml", {}, "`policyPaths`"),
        ("gemini", ".gemini/policies/shell.toml", GEMINI.denying, None),
    ],
)
def test_never_loads(kind, path, others, reason):
    said = settings(kind).never_loads(path, tree_of({path: described("a")} | others))
    assert reason in said if reason else said is None


@pytest.mark.parametrize(
    ("kind", "path", "extra", "shown"),
    [
        ("claude-code", ".claude/skills/a/SKILL.md", "", True),
        ("claude-code", ".claude/skills/a/SKILL.md", "disable-model-invocation: true\n", False),
        ("claude-code", SHARED, "", False),
        ("codex", SHARED, "", False),
        ("gemini", SHARED, "", True),
    ],
)
def test_whose_descriptions_the_model_always_sees(kind, path, extra, shown):
    assert settings(kind).shows_description(path, tree_of({path: described("a", extra=extra)})) is shown
