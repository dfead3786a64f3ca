import json
import shutil
import threading

import pytest

from agent_eval.core.errors import FatalError, TrialError
from tests.programs.kits import CLAUDE_CODE, MCP_SERVER, described
from tests.support.fake_model import Call, Say
from tests.support.project import Symlink

pytestmark = pytest.mark.agents
SETTINGS = ".claude/settings.json"


@pytest.fixture
def kit():
    return CLAUDE_CODE


def test_files_read_are_those_that_reached_it(trial, model):
    hooks = {"Stop": [{"hooks": [{"type": "command", "command": 'sh "$CLAUDE_PROJECT_DIR"/hooks/stop.sh'}]}]}
    reached = {
        "CLAUDE.md": "See @docs/style.md",
        "docs/style.md": "Style.",
        ".claude/rules/always.md": "Always.",
        ".claude/rules/source.md": "---\npaths: [src/**]\n---\nFor source.",
        "src/CLAUDE.md": "Nested.",
        "src/main.py": "pass",
        SETTINGS: json.dumps({"hooks": hooks, "outputStyle": "Terse"}),
        ".claude/output-styles/short.md": described("Terse"),
        "hooks/stop.sh": ". hooks/common.sh",
        "hooks/common.sh": "true",
        ".claude/commands/team/review.md": "Review it.",
        ".claude/agents/checker.md": described("checker", extra="skills: [preloaded]\n"),
        ".claude/skills/preloaded/SKILL.md": described("preloaded"),
    }
    unreached = {
        "AGENTS.md": "Unreached.",
        "lib/CLAUDE.md": "Unreached.",
        "hooks/other.sh": "Unreached.",
        ".claude/rules/tests.md": "---\npaths: [tests/**]\n---\nUnreached.",
        ".claude/agents/idle.md": described("idle", "Unreached."),
        ".claude/skills/idle/SKILL.md": described("idle", "Unreached."),
    }
    delegate = Call("Agent", {"subagent_type": "checker", "prompt": "Check.", "description": "Check"})
    main = model.in_turn(model.read("src/main.py"), delegate, "done")
    checker = model.in_turn(model.shell("touch a"), "checked")
    model.reply = lambda seen: (checker if "The body of checker." in seen.text else main)(seen)
    trace = trial(reached | unreached, "/team:review now")
    assert set(trace.files_read) == set(reached)
    assert not any("Unreached." in seen.text for seen in model.seen)
    assert [(c.name, c.outcome) for c in trace.tool_calls] == [
        ("Read", "run"),
        ("Agent", "run"),
        ("Bash", "denied"),
    ]
    assert set(trace.skills) == {"team:review", "preloaded"}
    assert trace.usage.input_tokens == 100 * len(model.seen)


def test_agents_md_is_read_where_there_is_no_claude_md(trial, model):
    files = {"AGENTS.md": "Root.", "lib/AGENTS.md": "Nested.", "lib/code.py": "pass"}
    model.reply = model.in_turn(model.read("lib/code.py"), "done")
    assert set(trial(files).files_read) == set(files)


@pytest.mark.parametrize("extra", ["", "context: fork\n"])
def test_a_slash_prompt_loads_a_linked_skill(trial, model, extra):
    files = {".agents/skills/triage/SKILL.md": described("triage", extra=extra)}
    trace = trial(files | {".claude/skills": Symlink("../.agents/skills")}, "/triage this")
    assert trace.skills == ("triage",) and "The body of triage." in model.seen[0].text


def test_a_skills_allowed_tools_apply_unless_the_skill_is_denied(trial, kit, model):
    files = {kit.skill_path(): described("triage", extra="allowed-tools: Bash(touch:*)\n")}
    model.reply = model.in_turn(model.skill("triage"), model.shell("touch a"), "done")
    assert [call.outcome for call in trial(files).tool_calls] == ["run", "run"]
    trace = trial(files | {SETTINGS: json.dumps({"permissions": {"deny": ["Skill(triage)"]}})})
    assert ([call.outcome for call in trace.tool_calls], trace.skills) == (["denied", "denied"], ())


def test_every_kind_of_denial_is_seen_and_paths_are_relative(trial, model):
    def script(seen):
        folder = seen.text.partition("Primary working directory: ")[2].partition("\n")[0]
        write = Call("Write", {"file_path": f"{folder}/a.txt", "content": "a"})
        return model.in_turn(model.read(f"{folder}/private.txt"), model.shell("ls"), write, "done")(seen)

    model.reply = script
    hooks = {"PreToolUse": [{"matcher": "Write", "hooks": [{"type": "command", "command": "exit 2"}]}]}
    permissions = {"deny": ["Bash", "Read(./private.txt)"], "defaultMode": "acceptEdits"}
    trace = trial({SETTINGS: json.dumps({"permissions": permissions, "hooks": hooks}), "private.txt": "p"})
    assert [call.outcome for call in trace.tool_calls] == ["denied"] * 3
    assert [call.args.get("file_path") for call in trace.tool_calls] == ["private.txt", None, "a.txt"]
    assert trace.files_read == (SETTINGS,)


def test_the_projects_permission_mode_and_model_variable_apply(trial, kit, model):
    model.reply = model.in_turn(model.shell("touch a"), "done")
    settings = {"permissions": {"defaultMode": "acceptEdits"}, "env": {"ANTHROPIC_MODEL": kit.models[1]}}
    assert trial({SETTINGS: "\ufeff" + json.dumps(settings)}).tool_calls[0].outcome == "run"
    assert model.seen[0].model == kit.models[1]


def test_a_mode_that_it_does_not_enter_is_an_error(trial):
    with pytest.raises(TrialError, match="defaultMode is bypassPermissions"):
        trial({SETTINGS: json.dumps({"permissions": {"defaultMode": "bypassPermissions"}})})


def test_running_out_of_turns_or_tokens_is_a_failure(trial, model):
    model.reply = lambda seen: model.shell("ls")
    assert "out of turns" in trial(max_turns=2).gave_up and len(model.seen) == 2
    model.reply = lambda seen: Say("The start", stop="truncated")
    assert "cut off" in trial().gave_up


def test_a_trial_that_times_out_is_paid_for(trial, model, session):
    ended = threading.Event()
    model.reply = lambda seen: ended.wait() and None if seen.tool_results else model.shell("ls")
    with pytest.raises(TrialError, match="Timed out"):
        trial(timeout_s=8)
    ended.set()
    assert session.spend.total_usd > 0


def test_an_mcp_server_counts_only_if_it_started(trial, model):
    def files(command):
        servers = {"mcpServers": {"notes": {"command": command, "args": ["tools/notes.py"]}}}
        allowed = {"permissions": {"allow": ["mcp__notes__look"]}}
        return MCP_SERVER | {".mcp.json": json.dumps(servers), SETTINGS: json.dumps(allowed)}

    assert trial(files("not-installed")).files_read == (SETTINGS,)
    model.reply = model.in_turn(Call("mcp__notes__look"), Call("mcp__notes__change"), "done")
    trace = trial(files("python3"))
    assert [call.outcome for call in trace.tool_calls] == ["run", "denied"]
    assert set(trace.files_read) == set(files("python3"))


@pytest.mark.skipif(shutil.which("bwrap") and shutil.which("socat"), reason="The sandbox can start here.")
def test_no_command_is_judged_without_the_sandbox_that_the_project_asks_for(trial, model):
    files = {".claude/settings.json": json.dumps({"sandbox": {"enabled": True}})}
    assert trial(files).answer == "ok"
    model.reply = model.in_turn(model.shell("ls"), "done")
    with pytest.raises(FatalError, match=r"sandbox, which cannot start here: .*not installed"):
        trial(files)
    off = {".claude/settings.local.json": json.dumps({"sandbox": {"enabled": False}})}
    assert trial(files | off).answer == "done"
