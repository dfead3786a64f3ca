"""An `executable` that prints a program's stream of events, and writes no log."""

import json
import shlex

import pytest

from tests.programs.kits import CLAUDE_CODE, CODEX, GEMINI, described
from tests.support.project import cases

INIT = {"type": "system", "subtype": "init"}
RESULT = {"type": "result", "subtype": "success", "is_error": False, "result": "done"}


def script(*events):
    return "#!/bin/sh\n" + "".join(f"printf '%s\\n' {shlex.quote(json.dumps(event))}\n" for event in events)


def claude_call(name, args):
    use = {"type": "tool_use", "id": name, "name": name, "input": args}
    answer = {"type": "tool_result", "tool_use_id": name, "content": "ok"}
    return [
        {"type": "assistant", "message": {"content": [use]}},
        {"type": "user", "message": {"content": [answer]}},
    ]


def gemini_call(name, args, **result):
    return [
        {"type": "tool_use", "tool_id": name, "tool_name": name, "parameters": args},
        {"type": "tool_result", "tool_id": name, "status": "success"} | result,
    ]


@pytest.fixture
def printing(trial, kit, tmp_path):
    def run(events, prompt="Go.", extra=""):
        (program := tmp_path / "program").write_text(script(*events))
        program.chmod(0o755)
        return trial({kit.skill_path(): described("triage", extra=extra)}, prompt, executable=str(program))

    return run


@pytest.mark.parametrize("kit", [CLAUDE_CODE])
def test_claude_codes_stream_shows_calls_skills_and_cost(printing):
    calls = [*claude_call("Skill", {"skill": "triage"}), *claude_call("Bash", {"command": "rm a"})]
    spent = {"total_cost_usd": 0.25, "usage": {"input_tokens": 7, "output_tokens": 3}}
    trace = printing([INIT, *calls, RESULT | spent | {"permission_denials": [{"tool_use_id": "Bash"}]}])
    assert [(call.name, call.outcome) for call in trace.tool_calls] == [("Skill", "run"), ("Bash", "denied")]
    assert (trace.skills, trace.files_read) == (("triage",), None)
    assert (trace.usage.tokens, trace.usage.cost_usd) == (10, 0.25)
    assert printing([INIT, RESULT], "/triage it").skills == ("triage",)


@pytest.mark.parametrize("kit", [CLAUDE_CODE])
def test_calls_that_claude_codes_stream_hides_are_unknown(printing):
    assert printing([INIT, *claude_call("Agent", {}), RESULT]).tool_calls is None
    assert printing([INIT, RESULT], "/triage", "context: fork\n").tool_calls is None


@pytest.mark.parametrize("kit", [GEMINI])
def test_geminis_stream_shows_calls_and_skills_unless_a_subagent_ran(printing):
    end = {"type": "result", "status": "success", "stats": {"input_tokens": 7, "output_tokens": 3}}
    denied = gemini_call("write_file", {}, status="error", error={"type": "policy_violation"})
    trace = printing([*gemini_call("activate_skill", {"name": "triage"}), *denied, end])
    assert [call.outcome for call in trace.tool_calls] == ["run", "denied"]
    assert (trace.skills, trace.files_read, trace.usage.tokens) == (("triage",), None, 10)
    assert printing([*gemini_call("invoke_agent", {}), end]).tool_calls is None


@pytest.mark.parametrize("kit", [CODEX])
def test_codexs_stream_shows_skills_but_cannot_vouch_for_calls(printing, kit):
    command = f"/bin/bash -lc 'cat {kit.skill_path()}'"
    item = {"type": "command_execution", "command": command, "aggregated_output": described("triage")}
    end = {"type": "turn.completed", "usage": {}}
    trace = printing([{"type": "item.completed", "item": item}, end])
    assert (trace.skills, trace.tool_calls, trace.files_read) == (("triage",), None, None)
    assert (printing([end]).skills, printing([end], "Use $triage.").skills) == ((), ("triage",))


def test_an_executable_in_the_repository_is_each_sides_own(project):
    def answering(text):
        project.write({"bin/agent": script(INIT, RESULT | {"result": text})})
        (project.path / "bin/agent").chmod(0o755)

    answering("low")
    agent = {"type": "claude-code", "executable": "./bin/agent"}
    project.start(cases({"id": "a", "input": "Go.", "expected": "low"}), agent=agent)
    answering("high")
    run = project.run(env={"ANTHROPIC_API_KEY": "a-dummy-key"}).ends("fail", "regression", "score")
    assert run.report["changed"] == ["bin/agent"]
