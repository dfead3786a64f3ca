"""The starter case that `init` writes for a plugin passes on the real program."""

import pytest

from tests.programs.kits import CLAUDE_CODE, KEY, described


@pytest.fixture
def kit():
    return CLAUDE_CODE


@pytest.mark.agents
def test_a_plugins_starter_passes_and_covers_its_skill(project, model, gate_env):
    skill, env = "skills/triage/SKILL.md", gate_env | {"MODEL_API_KEY": KEY}
    model.reply = lambda seen: "It rates risk."
    project.commit({".claude-plugin/plugin.json": '{"name": "kit"}', skill: described("triage")})
    assert project.cli("init", "--base-url", model.base_url).returncode == 0
    # This scripted model only streams, so it cannot also be the judge that drafts probes.
    config = (project.path / "agent-eval.yml").read_text().replace("probes: 3", "probes: 0")
    project.commit({"agent-eval.yml": config}).write({skill: described("triage", "A new step.")})

    run = project.run(env=env).ends("pass")

    assert run.case("starter")["head"]["score"] == 1
    assert [file["coverage"] for file in run.report["files"]] == ["evaluated"]
