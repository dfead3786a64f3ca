"""The starter case that `init` writes passes on each real program."""

import pytest

from tests.programs.kits import CODEX, KEY, described
from tests.support.fake_model import Call

pytestmark = pytest.mark.agents


def test_the_adoption_is_green(kit, model, project, gate_env):
    # Claude Code and Codex load the skill that the input names, whatever the model does.
    loading = [Call("activate_skill", {"name": "triage"})] if kit.type == "gemini" else []
    model.reply = model.in_turn(*loading, "It rates risk.")
    project.commit({kit.instructions: "Be brief.", kit.skill_path(): described("triage")})

    assert f"`{kit.type}`" in project.cli("init", "--yes", "--base-url", model.base_url).stdout

    run = project.run(env=gate_env | {"MODEL_API_KEY": KEY}).ends("pass")
    assert run.case("starter")["head"]["passed"] == 2


@pytest.mark.parametrize("kit", [CODEX], ids=["codex"])
def test_it_is_green_for_a_skill_below_a_plugins_manifest(kit, model, project, gate_env):
    model.reply = lambda seen: "It rates risk."
    project.commit({".codex-plugin/plugin.json": '{"name": "kit"}', kit.skill_path(): described("triage")})
    assert project.cli("init", "--agent", "codex", "--base-url", model.base_url).returncode == 0
    project.run(env=gate_env | {"MODEL_API_KEY": KEY}).ends("pass")
