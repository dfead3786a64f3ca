"""Each real program continues its own conversation."""

import json

import pytest

from agent_eval.agents.programs.claude_code_agent import ClaudeCode
from agent_eval.agents.programs.claude_code_turns import Responder
from agent_eval.core.transcript import MessageEvent
from agent_eval.runtime.dialogue import Dialogue
from tests.programs.kits import CLAUDE_CODE, GEMINI, described
from tests.programs.test_trials import delegating
from tests.support.fake_model import Call, FakeModel, Say
from tests.support.project import cases

pytestmark = pytest.mark.agents
only_claude_code = pytest.mark.parametrize("kit", [CLAUDE_CODE], ids=["claude-code"])


def said(transcript):
    messages = (event for event in transcript.events if isinstance(event, MessageEvent))
    return [(message.turn, message.origin, message.text) for message in messages]


def asking(*questions):
    options = [{"label": "Postgres", "description": "A server"}, {"label": "SQLite", "description": "A file"}]
    asked = [
        {"question": text, "header": "Choice", "multiSelect": False, "options": options} for text in questions
    ]
    return Call("AskUserQuestion", {"questions": asked})


def in_order(*replies):
    left = iter(replies)
    return lambda seen: next(left)


def test_three_turns_are_one_conversation(trial, kit, model, session):
    model.reply = in_order(
        model.shell("cat notes.txt"),
        "Your confirmation number?",
        model.shell("touch a"),
        "Anything else?",
        model.shell("cat other.txt"),
        Say("Goodbye.", input_tokens=1000),
    )
    transcript = trial(
        kit.denying | {"notes.txt": "A private note.", "other.txt": "Another.", kit.instructions: "Be kind."},
        [("system", "Be brief."), ("user", "Seat 14C.")],
        replies=[{"when": "confirmation", "say": "LL0EZ6"}, "That is all."],
        price={"input": 2, "output": 10},
    )
    assert said(transcript)[1:] == [
        (1, "case", "Seat 14C."),
        (1, "agent", "Your confirmation number?"),
        (2, "scripted_reply", "LL0EZ6"),
        (2, "agent", "Anything else?"),
        (3, "scripted_reply", "That is all."),
        (3, "agent", "Goodbye."),
    ]
    assert [(call.turn, call.args["command"], call.outcome) for call in transcript.tool_calls] == [
        (1, "cat notes.txt", "run"),
        (2, "touch a", "denied"),
        (3, "cat other.txt", "run"),
    ]
    last = model.seen[-1]
    assert "A private note." in last.tool_results[0]
    assert [last.text.count(text) for text in ("Be brief.", "Be kind.", "Seat 14C.", "LL0EZ6")] == [1] * 4
    assert {"notes.txt", "other.txt", kit.instructions} <= set(transcript.files_read)
    assert (transcript.usage.input_tokens, transcript.usage.output_tokens) == (1500, 60)
    assert transcript.usage.cost_usd == session.spend.total_usd == pytest.approx(0.0036)
    assert transcript.unobserved == ()


@only_claude_code
def test_the_cost_that_claude_code_states_is_counted_once(trial, model, session):
    one_turn = trial().usage.billed_usd
    assert trial(replies=["Two.", "Three."]).usage.billed_usd == pytest.approx(3 * one_turn)


def test_the_turn_after_a_subagents_work_is_the_agents_and_may_write(trial, kit, model):
    files, calls = delegating(kit)
    main = in_order(*calls, "Delegated.", model.shell("touch a && echo written"), "Done.")
    end = Call("complete_task", {"result": "helped"}) if kit.type == "gemini" else "helped"
    model.reply = lambda seen: end if "Assist." in seen.text else main(seen)
    transcript = trial(files | kit.allowing, replies=["Write it."])
    assert transcript.answer == "Done." and "Delegated." in model.seen[-1].text
    [call] = [call for call in transcript.tool_calls if call.turn == 2]
    assert call.succeeded and "written" in call.result
    assert transcript.usage.input_tokens == 100 * len(model.seen)


def test_a_skill_that_a_later_turn_loads_is_seen_there(trial, kit, model):
    load = model.shell(f"cat {kit.skill_path()}") if kit.type == "codex" else model.skill("triage")
    model.reply = in_order("Hello.", load, "Loaded.", "Bye.")
    transcript = trial({kit.skill_path(): described("triage")}, replies=["Triage this.", "Thanks."])
    assert [(e.turn, e.skill) for e in transcript.events if e.kind == "skill_load"] == [(2, "triage")]


@pytest.mark.parametrize("kit", [CLAUDE_CODE, GEMINI], ids=lambda kit: kit.type)
def test_the_inputs_earlier_turns_are_real_turns(trial, model):
    turns = [("user", "I am Kai."), ("assistant", "Hello Kai."), ("user", "Who am I?")]
    transcript = trial({}, turns, replies=["Sure?"])
    for seen in model.seen:
        messages = seen.body.get("messages") or seen.body["contents"]
        roles = [
            each["role"] for text in ("I am Kai.", "Hello Kai.") for each in messages if text in str(each)
        ]
        assert roles in (["user", "assistant"], ["user", "model"])
    assert [text for _, origin, text in said(transcript) if origin == "agent"] == ["ok", "ok"]
    assert transcript.usage.input_tokens == 200


@only_claude_code
def test_questions_are_answered_and_permissions_are_not_given(trial, model):
    model.reply = in_order(asking("Which database?", "Which cache?"), model.shell("touch a"), "Done.", "Bye.")
    transcript = trial(replies=[{"when": "database", "say": "SQLite"}, {"when": "Done", "say": "Thanks."}])
    assert '"Which database?"="SQLite"' in model.seen[1].tool_results[0]
    options = "\n- Postgres: A server\n- SQLite: A file"
    assert said(transcript)[1:] == [
        (1, "agent", f"Which database?{options}"),
        (1, "scripted_reply", "SQLite"),
        (1, "agent", f"Which cache?{options}"),
        (1, "agent", "Done."),
        (2, "scripted_reply", "Thanks."),
        (2, "agent", "Bye."),
    ]
    calls = [(call.name, call.outcome) for call in transcript.tool_calls]
    assert calls == [("AskUserQuestion", "run"), ("Bash", "denied")]


@only_claude_code
def test_a_question_that_no_reply_fits_ends_the_conversation(trial, model):
    model.reply = lambda seen: asking("Which database?")
    transcript = trial(replies=[{"when": "confirmation", "say": "LL0EZ6"}])
    assert transcript.answer.startswith("Which database?") and transcript.gave_up is None
    assert [call.outcome for call in transcript.tool_calls] == ["run"] and len(model.seen) == 1


@only_claude_code
def test_a_hook_that_gives_a_permission_works_as_without_a_user(trial, model):
    output = {"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}}
    hook = {"type": "command", "command": f"sleep 0.3; echo '{json.dumps(output)}'"}
    files = {CLAUDE_CODE.settings: json.dumps({"hooks": {"PermissionRequest": [{"hooks": [hook]}]}})}
    model.reply = model.in_turn(model.shell("touch a"), "Done.")
    for replies in ([], [{"when": "never", "say": "No."}]):
        assert [call.outcome for call in trial(files, replies=replies).tool_calls] == ["run"]


@only_claude_code
def test_the_gate_stops_a_change_that_acts_before_it_asks(project, agent, model, gate_env):
    def reply(seen):
        steps = [asking("Which database?"), model.shell("ls")]
        return model.in_turn(*(steps if "Ask first" in seen.text else steps[::-1]), "Done.")(seen)

    model.reply = reply
    first = {"when": "database", "say": "SQLite", "checks": [{"tool_not_called": "Bash"}]}
    case = {"id": "c", "input": "Go.", "replies": [first], "user": "You are content.", "critical": True}
    with FakeModel() as judge:
        judge.reply = lambda seen: "[DONE]"
        files = cases(case) | {"CLAUDE.md": "Ask first."}
        project.start(files, agent=agent, paths="CLAUDE.md", judge=judge.settings(), blame=False)
        run = project.write({"CLAUDE.md": "Act first."}).run(env=gate_env)
    assert "critical" in run.gates and "Before reply 1" in run.log, run.log
    assert run.case("c")["base"]["passed"] == run.case("c")["base"]["trials"]
    assert "SQLite" in judge.seen[0].user


@only_claude_code
def test_a_skills_allowed_tools_end_with_the_turn_as_in_one_long_session(trial, kit, model, monkeypatch):
    files = {kit.skill_path(): described("triage", extra="allowed-tools: Bash(touch *)\n")}
    script = [model.skill("triage"), model.shell("touch a"), "More?", model.shell("touch b"), "Done."]
    model.reply = in_order(*script)
    resumed = [call.outcome for call in trial(files, replies=["Yes."]).tool_calls]

    def in_one_process(self, ask):
        respond, message = Responder(ask), {"type": "user", "message": {"role": "user", "content": "Yes."}}
        left = [f"{json.dumps(message)}\n"]
        return Dialogue(lambda line: left.pop() if (said := respond(line)) is None and left else said)

    monkeypatch.setattr(ClaudeCode, "dialogue", in_one_process)
    model.reply = in_order(*script)
    unbroken = [call.outcome for call in trial(files, replies=[{"when": "never", "say": "No."}]).tool_calls]
    assert resumed == unbroken == ["run", "run", "denied"]
