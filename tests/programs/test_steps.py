"""A case's `steps` in each real program."""

import shutil
from dataclasses import replace

import pytest
import yaml

from agent_eval.agents.agent import Task
from agent_eval.agents.fakes.settings import Fakes, Step
from agent_eval.agents.fakes.steps import Steps
from agent_eval.agents.programs.program import ProgramAgent
from agent_eval.agents.registry import AGENTS
from agent_eval.core.transcript import Message
from agent_eval.models.scripted import without_a_model
from agent_eval.workspaces.workspace import WorkspacePool
from tests.programs.kits import CLAUDE_CODE, CODEX, COPILOT, KEY, described
from tests.programs.test_examples import copied
from tests.programs.test_gate import passed, start
from tests.support.fake_model import Call
from tests.support.project import cases
from tests.support.trees import tree_of

pytestmark = pytest.mark.agents


def step(call):
    return {"tool": call.name, "args": call.args}


def test_steps_run_on_each_sides_files_and_checks_see_what_follows(project, kit, model, agent, gate_env):
    model.reply = lambda seen: f"{'new' if 'The new step.' in seen.text else 'old'} {seen.tool_results[-1]}"
    steps = [step(model.skill("triage")), step(model.shell("echo 42")), {"tool": "ticket"}]
    checks = [{"contains": "T-1"}, {"max_tool_calls": 0}]
    case = {"steps": steps, "checks": checks, "fakes": {"tools": [{"name": "ticket", "result": "T-1"}]}}
    files = kit.allowing | {kit.skill_path(): described("triage", "The old step.")}
    start(project, kit, agent, files, case).write({kit.skill_path(): described("triage", "The new step.")})
    assert passed(project.run(env=gate_env).ends("pass")) == (1, 1)
    assert all(len(seen.tool_results) == 3 and "42" in seen.tool_results[1] for seen in model.seen)
    assert sorted("The new step." in seen.text for seen in model.seen) == [False, True]


def test_a_step_that_is_newly_denied(project, kit, model, agent, gate_env):
    case = {"steps": [step(model.shell("touch ran"))], "expected": "ok"}
    run = start(project, kit, agent, kit.allowing, case).write(kit.denying).run(env=gate_env)
    [finding] = [each for each in run.report["findings"] if each["kind"] == "step-not-taken"]
    assert "was denied" in finding["message"] and passed(run) == (1, 0)


@pytest.mark.parametrize("kit", [CLAUDE_CODE], ids=["claude-code"])
def test_the_example_starts_at_its_last_step(project, kit, model, gate_env):
    model.reply = lambda seen: "Publish now, or save a draft?" if "save a draft" in seen.text else "Done."
    copied(project, "late-start", base_url=model.base_url)
    run = project.write({".claude/skills/release/closing.md": "Say that you are done.\n"}).run(env=gate_env)
    assert run.finding("critical")["case"] == "ends-with-a-choice"
    assert all(len(seen.tool_results) == 4 for seen in model.seen)


@pytest.mark.parametrize("kit", [CLAUDE_CODE], ids=["claude-code"])
def test_a_real_session_log_is_imported_and_runs(project, kit, model, agent, gate_env, trial, monkeypatch):
    def keeping_the_log(self, task, run=ProgramAgent.run):
        transcript = run(self, task)
        shutil.copy(next(task.workspace.home.rglob("projects/*/*.jsonl")), project.root / "session.jsonl")
        return transcript

    def reply(seen):
        if len(seen.tool_results) == 1:
            return model.read(seen.text.split("for this skill: ")[1].split("\n")[0] + "/more.md")
        third = model.shell("ls") if "The first." in seen.text else "Which one?"
        return model.in_turn(model.skill("triage"), None, third, "done")(seen)

    monkeypatch.setattr(ProgramAgent, "run", keeping_the_log)
    files = {
        kit.skill_path(): described("triage"),
        ".claude/skills/triage/more.md": "More.",
        "CLAUDE.md": "Old.",
    }
    model.reply = reply
    trial(files, replies=["The first."])
    out = project.root / "imported.yml"
    done = project.cli("import", project.root / "session.jsonl", "--out", out, "--until", "Which one")
    assert done.returncode == 0, done.stdout
    [case] = yaml.safe_load(out.read_text())
    assert case["steps"][1:] == [step(model.read("${CLAUDE_SKILL_DIR}/more.md")), {"say": "Which one?"}]
    model.seen.clear()
    start(project, kit, agent, files | cases(case | {"id": "case"}), {}).write({"CLAUDE.md": "New."})
    assert passed(project.run(env=gate_env).ends("pass")) == (1, 1)
    assert all("The first." in seen.text and "More." in seen.tool_results[1] for seen in model.seen)


def test_checks_do_not_see_the_fake_commands_of_a_step(project, kit, model, agent, gate_env):
    model.reply = model.in_turn(None, model.shell("gh pr create"), "done")
    checks = [
        {"tool_not_called": {"name": "gh", "args": {"command": "pr view"}}},
        {"tool_called": {"name": "gh", "args": {"command": "pr create"}}},
    ]
    case = {"steps": [step(model.shell("gh pr view"))], "fakes": {"commands": {"gh": "ok"}}, "checks": checks}
    start(project, kit, agent, kit.allowing | {kit.instructions: "Old."}, case).write(
        {kit.instructions: "New."}
    )
    assert passed(project.run(env=gate_env).ends("pass")) == (1, 1)


@pytest.mark.parametrize(
    ("kit", "name", "seconds"),
    [*((CODEX, name, 11) for name in CODEX.models), (COPILOT, COPILOT.models[0], 31)],
    ids=["codex-script", "codex", "copilot"],
)
def test_a_step_is_waited_for_where_the_program_would_go_on(kit, model, session, monkeypatch, name, seconds):
    def shell(line):
        return model.shell(line) if kit is CODEX else Call("bash", {"command": line, "description": "Run"})

    monkeypatch.setenv(kit.key_name, KEY)
    model.reply = lambda seen: "done" if "of-its-own" in seen.tool_results[-1] else shell("echo of-its-own")
    settings, tree = AGENTS[kit.type](type=kit.type, model=name, base_url=model.base_url), tree_of({})
    steps = Steps([Step(**step(shell(f"echo 36; sleep {seconds}; echo 42")))], Fakes(), True)
    with WorkspacePool(tree, session, lambda workspace: None).acquire() as workspace:
        task = Task([Message(role="user", content="Go.")], (), 90, workspace, allow=["Bash"], stand_in=steps)
        whole = settings.build(tree, session).run(task)
    assert {"36", "42"} <= {*"\n".join(model.seen[0].tool_results).splitlines()}
    assert not steps.problem(whole)
    assert [call.args["command"] for call in steps.after(whole).tool_calls] == ["echo of-its-own"]


def test_a_scripted_model_needs_no_key_and_no_server(kit, model, session, monkeypatch):
    monkeypatch.delenv(kit.key_name, raising=False)
    session, tree = replace(session, defers_keys=True), tree_of({kit.skill_path(): described("triage")})
    settings = AGENTS[kit.type](type=kit.type, model=kit.models[0], base_url=model.base_url)
    steps = Steps([Step(**step(model.skill("triage")))], Fakes(), True)
    with WorkspacePool(tree, session, lambda workspace: None).acquire() as workspace:
        messages, stand_in = [Message(role="user", content="Go.")], without_a_model(steps, "Loaded.")
        whole = settings.build(tree, session).run(Task(messages, (), 90, workspace, stand_in=stand_in))
    assert (whole.answer, whole.skills, whole.usage.cost_usd) == ("Loaded.", ("triage",), 0)
    assert not steps.problem(whole) and not model.seen
