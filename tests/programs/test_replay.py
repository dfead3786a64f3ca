"""The real programs on a recording, with no key."""

import re

import pytest

from tests.programs.kits import CLAUDE_CODE, CODEX, GEMINI, described
from tests.programs.test_gate import start
from tests.programs.test_trials import delegating

pytestmark = pytest.mark.agents


@pytest.mark.parametrize("kit", [CLAUDE_CODE, CODEX, GEMINI], ids=lambda kit: kit.type)
def test_only_a_skill_that_is_loaded_needs_the_model(project, kit, model, agent, gate_env):
    def reply(seen):
        folder = re.search(r"/\S+/agent-eval-\w+/\w+/work", seen.text)[0]
        steps = [model.shell(f"git log --oneline; cat {folder}/notes.txt"), model.skill("used"), "done"]
        return steps[len(seen.tool_results)]

    model.reply, cache = reply, ("--cache", project.root / "cache")
    skills = {kit.skill_path(name): described(name) for name in ("used", "unused")}
    start(project, kit, agent, skills | kit.allowing | {"notes.txt": "A note."}, {"expected": "done"})
    project.run("--remember", *cache, env=gate_env).ends("pass")
    model.seen.clear()
    no_key = gate_env | {kit.key_name: ""}

    project.write({kit.skill_path("unused"): described("unused", "New.")})
    assert project.run(*cache, env=no_key).ends("fail", "coverage").report["replayed_calls"] >= 3

    run = project.write({kit.skill_path("used"): described("used", "A new step.")}).run(*cache, env=no_key)
    assert "A new step." in run.finding("error")["message"] and not model.seen


@pytest.mark.parametrize("kit", [CLAUDE_CODE], ids=lambda kit: kit.type)
def test_a_subagent_is_replayed(project, kit, model, agent, gate_env):
    files, calls = delegating(kit)
    main, cache = model.in_turn(*calls, "done"), ("--cache", project.root / "cache")
    model.reply = lambda seen: "helped" if "Assist." in seen.text else main(seen)
    unused = kit.skill_path("unused")
    start(project, kit, agent, files | {unused: described("unused")}, {"expected": "done"})
    project.run("--remember", *cache, env=gate_env).ends("pass")
    project.write({unused: described("unused", "New.")})
    run = project.run(*cache, env=gate_env | {kit.key_name: ""}).ends("fail", "coverage")
    assert run.report["replayed_calls"] >= 3
