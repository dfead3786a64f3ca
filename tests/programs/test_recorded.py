"""The real Copilot CLI and OpenCode. They start slowly, so each trial shows several things."""

import json

import pytest

from agent_eval.core.errors import TrialError
from tests.programs.kits import COPILOT, KEY, OPENCODE, described
from tests.programs.test_load_test import TEXT, load  # noqa: F401
from tests.programs.test_world import GH, case_trial, commands  # noqa: F401
from tests.support.fake_model import Call, Say
from tests.support.project import cases
from tests.support.scripted import ChatCompletions, Responses

pytestmark = pytest.mark.agents


@pytest.fixture(params=[COPILOT, OPENCODE], ids=lambda kit: kit.type)
def kit(request):
    return request.param


def bash(command):
    return Call("bash", {"command": command, "description": "A step"})


def tools(kit):
    """The calls that load a skill, write a file, and start a subagent."""
    is_copilot = kit is COPILOT
    task = {"agent_type" if is_copilot else "subagent_type": "aide", "prompt": "Help.", "description": "Task"}
    return (
        lambda name: Call("skill", {"skill" if is_copilot else "name": name}),
        lambda path: (
            Call("create", {"path": path, "file_text": "x"})
            if is_copilot
            else Call("write", {"filePath": path, "content": "x"})
        ),
        Call("task", task | {"name": "aide"}),
    )


def with_subagent(kit, model, main, aide):
    model.reply = lambda seen: (aide if "Assist." in seen.text else main)(seen)
    return {
        f"{kit.skills.removesuffix('skills')}agents/aide.md": described("aide", "Assist.", "mode: subagent\n")
    }


def test_a_conversation_with_skills_denials_and_a_subagent(trial, kit, model, session):
    skill, _, task = tools(kit)
    first = [Say("Let me look.", [bash("cat notes.txt")]), bash("touch a"), bash("mkdir b"), Call("nothing")]
    script = iter([*first, skill("missing"), "Which one?", skill("triage"), task, "Done."])
    reached = kit.denying | {kit.instructions: "Be kind.", kit.skill_path(): described("triage")}
    reached |= with_subagent(kit, model, lambda seen: next(script), model.in_turn(bash("mkdir c"), "Helped."))
    reached["notes.txt"] = "A note."
    unreached = {kit.skill_path("other"): described("other"), "lib/AGENTS.md": "Only for the library."}
    transcript = trial(reached | unreached, replies=["The first."], price={"input": 2, "output": 10})
    calls = transcript.tool_calls
    assert [(call.turn, call.args.get("command", call.name), call.outcome) for call in calls] == [
        *((1, "cat notes.txt", "run"), (1, "touch a", "denied"), (1, "mkdir b", "denied")),
        *((1, "nothing", "denied"), (1, "skill", "unknown")),
        *((2, "skill", "run"), (2, "task", "run"), (2, "mkdir c", "denied")),
    ], [call.result for call in calls]
    assert [call.parent for call in calls] == [*[None] * 7, calls[6].id]
    assert (transcript.answer, transcript.skills, transcript.unobserved) == ("Done.", ("triage",), ())
    assert set(transcript.files_read) == set(reached)
    assert all(text in model.seen[-1].text for text in ("A note.", "The first.", "Be kind.", "About other"))
    assert sum(event.kind == "model_call" for event in transcript.events) == len(model.seen) == 11
    assert transcript.usage.cost_usd == pytest.approx(session.spend.total_usd) == pytest.approx(0.0033)
    assert KEY not in model.seen[-1].text


def test_allow_and_fakes(case_trial, kit, model):  # noqa: F811
    _, write, _ = tools(kit)
    lines = ["gh pr view 1", "gh pr merge 1", "touch a", "git commit --allow-empty -m Second"]
    ticket = Call("fakes-ticket" if kit is COPILOT else "fakes_ticket")
    model.reply = model.in_turn(*map(bash, lines), write("a.md"), write("b.md"), ticket, "done")
    transcript = case_trial(
        kit.denying,
        fakes=GH | {"tools": [{"name": "ticket", "result": "T-1"}]},
        allow=["Bash(gh pr view *)", "Bash(touch *)", "Bash(git commit *)", "Write(a.md)"],
    )
    assert [(name, outcome) for name, _, outcome in commands(transcript)] == [
        *(("bash", "run"), ("gh", "answered"), ("bash", "denied"), ("gh", "denied")),
        *(("bash", "denied"), ("bash", "run"), (write("").name, "run"), (write("").name, "denied")),
        ("ticket", "answered"),
    ], [call.result for call in transcript.tool_calls]


def test_steps_and_replay_through_the_gate(project, kit, model, agent, gate_env):
    call = tools(kit)[0]("triage")
    model.reply = model.in_turn(None, bash("ls"), "done")
    case = {"id": "c", "input": "Go.", "steps": [{"tool": call.name, "args": call.args}], "expected": "done"}
    unused = kit.skill_path("unused")
    files = {
        ".agents/skills/triage/SKILL.md": None,
        kit.skill_path(): described("triage"),
        unused: described("unused"),
    }
    keys = {"trials": 1, "concurrency": 1, "gates": {"max_latency_increase": "off"}}
    project.start(files | cases(case), agent=agent, paths=[f"{kit.skills}/**"], **keys)
    cache = ("--cache", project.root / "cache")
    project.run("--remember", *cache, env=gate_env).ends("pass")
    assert "The body of triage." in model.seen[0].text
    run = project.write({unused: described("unused", "New.")}).run(*cache, env=gate_env | {kit.key_name: ""})
    assert run.ends("fail", "coverage").report["replayed_calls"] >= 2
    assert run.finding("coverage")["path"] == unused


def test_a_subagents_api_error_is_an_error_and_the_projects_model_is_used(trial, kit, model):
    files = with_subagent(kit, model, model.in_turn(tools(kit)[2], "done"), lambda seen: 400)
    named = ("anthropic/" if kit is OPENCODE else "") + kit.models[1]
    with pytest.raises(TrialError, match="answered 400"):
        trial(files | {kit.settings: json.dumps({"model": named})})
    assert {seen.model for seen in model.seen} == {kit.models[1]}


def test_a_refusal_in_anthropics_stream(trial, model):
    model.reply = lambda seen: Say("No.", stop="refused")
    assert "refused" in trial().gave_up


@pytest.mark.parametrize("api", ["openai", "openai-responses"])
def test_openais_apis_and_a_refusal(trial, kit, api, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with (ChatCompletions if api == "openai" else Responses)(KEY) as server:
        steps = [bash("echo hello"), bash("touch a"), Say(stop="refused")]
        server.reply = lambda seen: steps[len(seen.tool_results)]
        transcript = trial(kit.denying, timeout_s=45, api=api, model="gpt-5", base_url=f"{server.url}/v1")
    assert [call.outcome for call in transcript.tool_calls] == ["run", "denied"]
    assert "refused" in transcript.gave_up


def test_the_load_test_runs_in_it(load, kit):  # noqa: F811
    path = kit.skill_path()
    assert load({path: described("triage", TEXT)}, {path: described("triage", f"{TEXT}More.")}) == ([], "")


@pytest.mark.parametrize("kit", [OPENCODE], ids=["opencode"])
def test_a_slash_command_is_run(trial, model):
    files = {".opencode/commands/ship.md": "Ship $ARGUMENTS with care."}
    assert trial(files, "/ship v2").files_read == tuple(files)
    assert "Ship v2 with care." in model.seen[0].text
