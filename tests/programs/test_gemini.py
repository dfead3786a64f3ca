import json

import pytest

from agent_eval.core.errors import TrialError
from tests.programs.kits import GEMINI, MCP_SERVER, described
from tests.support.fake_model import Call, Say

pytestmark = pytest.mark.agents
SETTINGS = ".gemini/settings.json"


@pytest.fixture
def kit():
    return GEMINI


def test_files_read_are_those_that_reached_it(trial, kit, model):
    settings = {
        "context": {"fileName": "AGENTS.md"},
        "policyPaths": [".gemini/policies"],
        "mcpServers": {"notes": {"command": "python3", "args": ["tools/notes.py"], "trust": True}},
    }
    texts = {
        "AGENTS.md": "Marked: root. See @./docs/style.md",
        "GEMINI.md": "Marked: the usual name.",
        "docs/style.md": "Marked: imported.",
        "src/AGENTS.md": "Marked: nested.",
        "src/main.py": "# Marked: read.",
        ".agents/skills/triage/SKILL.md": described("triage", "Marked: skill."),
        ".gemini/commands/team/review.toml": 'prompt = "Marked: command."',
        ".gemini/agents/checker.md": described("checker", "Marked: subagent.", 'tools: ["*"]\n'),
    }
    reached = texts | kit.denying | MCP_SERVER | {SETTINGS: json.dumps(settings)}
    unreached = dict.fromkeys(["CLAUDE.md", "lib/AGENTS.md", ".gemini/system.md"], "Unreached.")
    unreached[kit.skill_path("triage")] = described("triage", "Unreached.")
    main = model.in_turn(
        Say("Let me look.", [model.read("src/main.py")]),
        model.skill("triage"),
        Call("mcp_notes_look"),
        Call("invoke_agent", {"agent_name": "checker", "prompt": "Check."}),
        "done",
    )
    checker = model.in_turn(model.shell("touch a"), Call("complete_task", {"result": "checked"}))
    model.reply = lambda seen: (checker if "Marked: subagent." in seen.text else main)(seen)
    trace = trial(reached | unreached, "/team:review now")
    sent = "".join(seen.text for seen in model.seen)
    assert all(text.partition("Marked")[2].partition(".")[0] + "." in sent for text in texts.values())
    assert "Unreached." not in sent
    assert set(trace.files_read) == set(reached)
    assert (trace.answer, trace.skills) == ("done", ("triage",))
    assert [(call.name, call.outcome) for call in trace.tool_calls][2:5] == [
        ("mcp_notes_look", "run"),
        ("invoke_agent", "run"),
        ("run_shell_command", "denied"),
    ]
    assert trace.usage.input_tokens == 100 * len(model.seen)


def test_policies_that_the_settings_do_not_name_have_no_effect(trial, kit, model):
    model.reply = model.in_turn(model.shell("touch a"), "done")
    trace = trial(kit.denying | {SETTINGS: json.dumps({"tools": {"allowed": [kit.shell]}})})
    assert (trace.tool_calls[0].outcome, trace.files_read) == ("run", (SETTINGS,))


def test_a_projects_policy_can_deny_skills(trial, kit, model):
    model.reply = model.in_turn(model.skill("triage"), "done")
    rule = '[[rule]]\ntoolName = "activate_skill"\ndecision = "deny"\npriority = 1\n'
    trace = trial(kit.denying | {".gemini/policies/shell.toml": rule, kit.skill_path(): described("triage")})
    assert (trace.tool_calls[0].outcome, trace.skills) == ("denied", ())


def test_a_setting_of_the_wrong_type_is_an_error(trial):
    with pytest.raises(TrialError, match=r"Error in: ui\.hideTips"):
        trial({SETTINGS: '{"ui": {"hideTips": 5}}'})


def test_running_out_of_turns_is_a_failure(trial, model):
    model.reply = lambda seen: Call("list_directory", {"dir_path": "."})
    assert "out of turns" in trial(max_turns=2).gave_up and len(model.seen) == 2
