import json

import pytest

from agent_eval.agents.programs.codex import CodexSettings
from agent_eval.agents.programs.installing import installed
from agent_eval.core.errors import FatalError, TrialError
from tests.programs.kits import CODEX, MCP_SERVER, described
from tests.support.fake_model import Call, Say
from tests.support.loopback import Response

pytestmark = pytest.mark.agents
CONFIG = ".codex/config.toml"
PATCH = "*** Begin Patch\n*** Add File: new.txt\n+new\n*** End Patch"


@pytest.fixture
def kit():
    return CODEX


def script(tool, args):
    """A call as the default model makes it, with its error swallowed so that no output shows it."""
    return Call("exec", f"try {{ await tools.{tool}({json.dumps(args)}) }} catch {{}}")


def test_every_kind_of_denial_is_seen_inside_scripts(trial, model):
    hook = {"matcher": "Bash", "hooks": [{"type": "command", "command": "sh hooks/check.sh"}]}
    files = MCP_SERVER | {
        CONFIG: 'sandbox_mode="read-only"\nmcp_servers.notes={command="python3", args=["tools/notes.py"]}',
        ".codex/rules/git.rules": (
            'prefix_rule(pattern=["git", "gc"], decision="forbidden")\n'
            'prefix_rule(pattern=["git", "tag"], decision="prompt")\n'
        ),
        ".codex/hooks.json": json.dumps({"hooks": {"PreToolUse": [hook]}}),
        "hooks/check.sh": "if grep -q unwanted; then echo No. >&2; exit 2; fi",
    }
    denied = ["git gc", "git tag v1", "touch a", "echo unwanted"]
    commands = [script("exec_command", {"cmd": command}) for command in (*denied, "false")]
    others = [script("apply_patch", PATCH), script("mcp__notes__change", {}), script("mcp__notes__look", {})]
    model.reply = model.in_turn(*commands, *others, "done")
    trace = trial(files)
    assert [(call.args.get("command", call.name), call.outcome) for call in trace.tool_calls] == [
        *((command, "denied") for command in denied),
        ("false", "run"),
        ("apply_patch", "denied"),
        ("mcp__notes__change", "denied"),
        ("mcp__notes__look", "run"),
    ]
    assert trace.tool_calls[5].args["paths"] == ["new.txt"]
    assert set(trace.files_read) == set(files)


def test_files_read_are_those_that_reached_it(trial, kit, model):
    reached = {
        "AGENTS.override.md": "See @docs/style.md",
        ".codex/skills/named/SKILL.md": described("named"),
        kit.skill_path("opened"): described("opened"),
        ".agents/skills/opened/references/more.md": "More.",
        ".codex/agents/checker.toml": 'name="checker"\ndescription="d"\ndeveloper_instructions="Check it."',
    }
    unreached = {
        "AGENTS.md": "Unreached.",
        "CLAUDE.md": "Unreached.",
        "docs/style.md": "Unreached.",
        "lib/AGENTS.md": "Unreached.",
        kit.skill_path("listed"): described("listed", "Unreached."),
    }
    role = {"task_name": "check", "message": "Check.", "agent_type": "checker", "fork_turns": "none"}
    main = model.in_turn(
        model.shell("cd .agents/skills/opened && sed -n 1,80p SKILL.md references/more.md"),
        model.shell(f"ls {kit.skill_path('listed')}"),
        Call("collaboration.spawn_agent", role),
        Call("collaboration.wait_agent"),
        "done",
    )
    checker = model.in_turn(model.shell("echo checking"), "checked")
    model.reply = lambda seen: (checker if "Check it." in seen.text else main)(seen)
    trace = trial(reached | unreached, "Use $named.")
    assert set(trace.skills) == {"named", "opened"}
    assert set(trace.files_read) == set(reached)
    assert not any("Unreached." in seen.text or "About listed" in seen.text for seen in model.seen)
    assert "echo checking" in [call.args.get("command") for call in trace.tool_calls]
    assert (trace.answer, trace.usage.input_tokens) == ("done", 100 * len(model.seen))


def test_a_misspelt_setting_is_an_error(trial):
    with pytest.raises(TrialError, match="`sandbox_mod` is ignored"):
        trial({CONFIG: 'sandbox_mod = "read-only"'})


def test_a_cut_off_answer_is_a_failure(trial, model):
    model.reply = lambda seen: Say("The start", stop="truncated")
    assert "cut off" in trial().gave_up


@pytest.mark.parametrize("call", [script("apply_patch", PATCH), script("exec_command", {"cmd": "ls"})])
def test_a_sandbox_that_cannot_start_is_no_denial(trial, model, session, tmp_path, call):
    model.reply = model.in_turn(call, "done")
    with pytest.raises(TrialError, match="use_legacy_landlock"):
        trial({CONFIG: "features.use_legacy_landlock = true"})
    settings = CodexSettings(type="codex")
    codex = installed(settings.program.package, settings.program.command, settings.version, session)
    # As in a container: a namespace of its own, in which no further one may be made.
    inner = 'echo 0 > /proc/sys/user/max_user_namespaces && exec "$0" "$@"'
    (confined := tmp_path / "codex").write_text(
        f"#!/bin/sh\nexec unshare -Ur sh -c '{inner}' '{codex}' \"$@\""
    )
    confined.chmod(0o755)
    with pytest.raises(FatalError, match="sandbox cannot start"):
        trial(executable=str(confined))
    trace = trial({CONFIG: 'sandbox_mode = "danger-full-access"'}, executable=str(confined))
    assert trace.tool_calls[0].outcome == "run"


@pytest.mark.parametrize(("mode", "outcome"), [("read-only", "denied"), ("danger-full-access", "run")])
def test_a_slow_command_that_the_sandbox_stops_is_denied_too(trial, model, mode, outcome):
    lines = ["sleep 0.3; touch a", "echo Operation not permitted; false", "echo Read-only file system"]
    model.reply = model.in_turn(script("exec_command", {"cmd": lines[0]}), *map(model.shell, lines), "done")
    calls = trial({CONFIG: f'sandbox_mode="{mode}"'}).tool_calls
    assert [call.outcome for call in calls] == [outcome, outcome, outcome, "run"]


def test_the_web_tool_is_offered_and_its_searches_are_relayed(trial, model):
    respond = model.respond
    found = Response({"output": "It is sunny."})
    model.respond = lambda request: found if request.path == "/v1/alpha/search" else respond(request)
    model.reply = model.in_turn(script("web__run", {"search_query": [{"q": "weather"}]}), "done")
    [call] = trial().tool_calls
    assert "web__run" in model.seen[0].text
    assert (call.name, call.outcome) == ("web__run", "run") and "It is sunny." in call.result


def test_a_server_without_search_fails_only_that_call(trial, model):
    model.reply = model.in_turn(script("web__run", {"search_query": [{"q": "weather"}]}), "done")
    transcript = trial()
    assert transcript.answer == "done" and transcript.tool_calls[0].is_error
