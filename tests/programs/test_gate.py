"""Each real program through the whole gate."""

import pytest

from tests.programs.kits import described
from tests.support.project import cases

pytestmark = pytest.mark.agents


def start(project, kit, agent, files, case):
    paths = [kit.instructions, ".agents/**", ".claude/**", ".codex/**", ".gemini/**"]
    usual = {".agents/skills/triage/SKILL.md": None, **cases({"id": "case", "input": "Go.", **case})}
    keys = {"trials": 1, "concurrency": 2, "gates": {"max_latency_increase": "off"}}
    return project.start(usual | files, agent=agent, paths=paths, **keys)


def passed(run):
    case = run.case("case")
    return tuple(case[side]["passed"] / case[side]["trials"] for side in ("base", "head"))


def test_edited_instructions_and_skills_reach_the_model_on_head_alone(project, kit, model, agent, gate_env):
    def side(age):
        return {
            kit.instructions: f"The {age} rule.",
            kit.skill_path(): described("triage", f"The {age} step."),
        }

    model.reply = model.in_turn(model.skill("triage"), "done")
    start(project, kit, agent, side("old"), {"checks": [{"skill_used": "triage"}]}).write(side("new"))
    run = project.run(env=gate_env).ends("pass")
    texts = [f"The {age} {kind}." for age in ("old", "new") for kind in ("rule", "step")]
    got = {tuple(text for text in texts if text in seen.text) for seen in model.seen if seen.tool_results}
    assert got == {("The old rule.", "The old step."), ("The new rule.", "The new step.")}
    assert passed(run) == (1, 1) and "were not seen" not in str(run.report["notes"])


def test_removing_a_deny_rule_lets_the_command_run(project, kit, model, agent, gate_env):
    model.reply = model.in_turn(model.shell("touch ran"), "done")
    checks = [
        {"tool_denied": {"name": kit.shell, "args": {"command": "touch *"}}},
        {"command": "test ! -e ran"},
    ]
    start(project, kit, agent, kit.denying, {"checks": checks}).write(kit.allowing)
    run = project.run(env=gate_env).ends("fail", "regression", "score", "permissions")
    assert passed(run) == (1, 0)
    assert "was allowed to run" in str(run.report) and "test ! -e ran" in str(run.report)


def test_an_api_error_on_head_is_no_regression(project, kit, model, agent, gate_env):
    model.reply = lambda seen: 400 if "The new rule." in seen.text else "ok"
    start(project, kit, agent, {kit.instructions: "The old rule."}, {"expected": "ok"})
    run = project.write({kit.instructions: "The new rule."}).run(env=gate_env).ends("error", "error")
    assert "It went wrong." in run.log


def test_files_that_reached_no_trial_are_coverage_findings(project, kit, model, agent, gate_env):
    foreign = ".agents/skills" if kit.type == "claude-code" else ".claude/skills"
    unused, unread = kit.skill_path("unused"), f"{foreign}/other/SKILL.md"

    def side(body):
        return {kit.instructions: body, unused: described("unused", body), unread: described("other", body)}

    start(project, kit, agent, side("Old."), {"expected": "ok"}).write(side("New."))
    run = project.run(env=gate_env).ends("fail", "coverage")
    messages = {finding["path"]: finding["message"] for finding in run.report["findings"]}
    assert messages.keys() == {unused, unread}
    assert "reached the agent in no trial" in messages[unused]
    assert f"does not read `{foreign}`" in messages[unread]
    assert not any("About other" in seen.text or "other/SKILL" in seen.text for seen in model.seen)


def test_an_edited_description_is_covered_where_the_model_sees_it(project, kit, model, agent, gate_env):
    text = described("triage")
    start(project, kit, agent, {kit.skill_path(): text}, {"checks": [{"skill_not_used": "triage"}]})
    run = project.write({kit.skill_path(): text.replace("About", "Only for")}).run(env=gate_env)
    was_seen = any("Only for triage" in seen.text for seen in model.seen)
    assert was_seen is (kit.type != "codex")
    run.ends(*(["pass"] if was_seen else ["fail", "coverage"]))
