"""What the record of requests shows of the real programs."""

import pytest

from tests.programs.kits import KITS, described
from tests.programs.test_gate import start

pytestmark = pytest.mark.agents


def test_only_the_edit_of_a_skill_shows_as_a_difference(project, kit, model, agent, gate_env):
    base, head = ({kit.skill_path(): described("triage", f"Take the {age} step.")} for age in ("old", "new"))
    model.reply = model.in_turn(model.skill("triage"), "done")
    start(project, kit, agent, base, {"checks": [{"skill_used": "triage"}]}).write(head)
    [change] = project.run(env=gate_env).ends("pass").report["request_changes"]
    [part] = change["parts"]
    assert change["request"] == 2 and part["head"] == part["base"].replace("old step", "new step")


@pytest.mark.parametrize("kit", [kit for kit in KITS if kit.type == "codex"], ids=["codex"])
def test_an_edit_past_the_limit_of_the_instructions_is_not_evaluated(project, kit, model, agent, gate_env):
    long = "".join(f"Rule {number} is about the shop.\n" for number in range(1300))
    start(project, kit, agent, {kit.instructions: f"{long}Never force-push."}, {"expected": "ok"})
    run = project.write({kit.instructions: f"{long}Always force-push."}).run(env=gate_env)
    assert "never the changed words" in run.finding("coverage")["message"]
