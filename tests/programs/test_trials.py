"""What holds for one trial of each real program."""

import pytest

from agent_eval.agents.registry import FACTS
from agent_eval.core.errors import FatalError, TrialError
from agent_eval.runtime.spend import SpendLimitReached
from tests.programs.kits import KEY, described
from tests.support.fake_model import Call, Say

pytestmark = pytest.mark.agents


def test_the_transcript_has_the_answer_the_calls_and_the_cost(trial, kit, model, session):
    said = Say("done", input_tokens=1000, output_tokens=20, cached_tokens=900)
    model.reply = model.in_turn(
        model.shell("cat notes.txt"), model.shell("touch a"), model.shell("ls no"), said
    )
    transcript = trial(
        kit.denying | {"notes.txt": "A note.", "other.txt": ""},
        price={"input": 2, "output": 10, "cache_read": 1},
    )
    assert transcript.answer == "done" and "A note." in model.seen[-1].tool_results[0]
    assert [(call.name, call.args["command"], call.outcome) for call in transcript.tool_calls] == [
        (kit.shell, "cat notes.txt", "run"),
        (kit.shell, "touch a", "denied"),
        (kit.shell, "ls no", "run"),
    ]
    assert set(transcript.files_read) == {*kit.denying, "notes.txt"} and transcript.skills == ()
    assert (transcript.usage.input_tokens, transcript.usage.output_tokens) == (1300, 50)
    assert transcript.usage.cost_usd == pytest.approx(0.0031)
    assert session.spend.total_usd == transcript.usage.billed_usd == pytest.approx(0.0022)


def test_a_conversation_and_the_json_request_reach_the_model(trial, model):
    turns = [
        ("system", "Be brief."),
        ("user", "I am Kai."),
        ("assistant", "Hello Kai."),
        ("user", "私は誰？"),
    ]
    transcript = trial({}, turns, json_keys=["who"])
    assert all(text in model.seen[0].text for text in (*(text for _, text in turns), "these keys: who."))
    assert transcript.usage.cost_usd > 0


def test_the_projects_model_outranks_ours(trial, kit, model):
    trial(kit.naming_model(kit.models[1]))
    assert {seen.model for seen in model.seen} == {kit.models[1]}


def test_an_unknown_model_has_tokens_and_no_price(trial, session):
    usage = trial(model="a-private-model").usage
    assert (usage.tokens, usage.cost_usd, session.spend.total_usd) == (110, None, None)


def test_files_above_the_workspace_stay_out(trial, kit, model, tmp_path):
    for name in ("CLAUDE.md", "AGENTS.md", "GEMINI.md", ".claude/rules/rule.md"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("From above.")
    (tmp_path / ".env").write_text("GEMINI_MODEL=from-above")
    trial({"AGENTS.md": "Our own.", "GEMINI.md": "Our own."})
    seen = model.seen[0]
    assert ("Our own." in seen.text, "From above." in seen.text, seen.model) == (True, False, kit.models[0])


def test_a_wrong_key_stops_the_run(trial, kit, model):
    model.key = "another-key"
    with pytest.raises(FatalError, match=f"Check the key in {kit.key_name}"):
        trial()


def test_the_gateway_repeats_only_the_call_that_failed_and_charges_each_once(trial, model, session):
    replies = iter([model.shell("ls"), 500, "done"])
    model.reply = lambda seen: next(replies)
    transcript = trial()
    calls = [event for event in transcript.events if event.kind == "model_call"]
    assert (transcript.answer, len(model.seen), [call.seen_by for call in calls]) == (
        "done",
        3,
        ["gateway"] * 2,
    )
    assert all(call.request.system + call.request.messages for call in calls)
    assert session.spend.total_usd == pytest.approx(transcript.usage.paid_usd)


def test_the_program_never_holds_the_real_key(trial, kit, model, monkeypatch):
    monkeypatch.setenv("A_COPY", f"copy {KEY}")
    monkeypatch.setenv("OTHER", "passed-on")
    model.reply = model.in_turn(model.shell("env"), "done")
    trial(kit.allowing, env=[kit.key_name, "A_COPY", "OTHER"])
    assert "passed-on" in model.seen[-1].tool_results[0] and KEY not in model.seen[-1].text


def test_the_way_to_the_gateway_leads_past_a_proxy(trial, kit, monkeypatch):
    with kit.server() as proxy:
        for name in ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"):
            monkeypatch.setenv(name, proxy.url)
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        assert trial().answer == "ok"
    assert not proxy.requests


def test_the_spend_cap_stops_a_trial_between_its_calls(trial, model, session):
    session.spend.cap_usd = 1
    model.reply = lambda seen: Say("", [model.shell("ls")], input_tokens=1000)
    with pytest.raises(SpendLimitReached):
        trial(price={"input": 400, "output": 0})
    assert len(model.seen) <= 3


def delegating(kit):
    """The files that define a subagent, and the calls that run it."""
    files = dict.fromkeys([".claude/agents/aide.md", ".gemini/agents/aide.md"], described("aide", "Assist."))
    files[".codex/agents/aide.toml"] = 'name="aide"\ndescription="d"\ndeveloper_instructions="Assist."'
    role = {"task_name": "task", "message": "Go.", "agent_type": "aide", "fork_turns": "none"}
    calls = {
        "claude-code": [Call("Agent", {"subagent_type": "aide", "prompt": "Go.", "description": "Task"})],
        "codex": [Call("collaboration.spawn_agent", role), Call("collaboration.wait_agent")],
        "gemini": [Call("invoke_agent", {"agent_name": "aide", "prompt": "Go."})],
    }[kit.type]
    return files, calls


def test_events_are_in_their_order_with_a_subagents_under_its_call(trial, kit, model):
    files, calls = delegating(kit)
    main = model.in_turn(Say("Let me look.", [model.shell("cat notes.txt")]), *calls, "done")
    end = Call("complete_task", {"result": "helped"}) if kit.type == "gemini" else "helped"
    aide = model.in_turn(Say("On it.", [model.shell("cat other.txt")]), end)
    model.reply = lambda seen: (aide if "Assist." in seen.text else main)(seen)
    events = trial(files | kit.allowing | {"notes.txt": "A note.", "other.txt": "Another."}).events
    asked, first, words, call, second, delegation, *_ = own = [e for e in events if e.parent is None]
    assert (asked.text, asked.origin, words.text, own[-1].text) == ("Go.", "case", "Let me look.", "done")
    assert first.model == second.model == kit.models[0] and first.usage.tokens == 110
    assert first.usage.cost_usd > 0 and "A note." in call.result and not call.is_error
    under = [event for event in events if event.parent == delegation.id]
    assert len(own) + len(under) == len(events) and events.index(under[0]) > events.index(delegation)
    _, words, call, *_ = (event for event in under if getattr(event, "role", "") != "user")
    assert words.text == "On it." and "Another." in call.result
    assert sum(event.kind == "model_call" for event in events) == len(model.seen)


def test_a_trial_that_ends_in_an_api_error_keeps_its_events(trial, kit, model):
    model.reply, kept = model.in_turn(Say("Let me look.", [model.shell("cat notes.txt")]), 400), []
    with pytest.raises(TrialError, match="answered 400"):
        trial(kit.allowing | {"notes.txt": "A note."}, keep_partial=kept.append)
    assert [event.kind for event in kept[0].events] == ["message", "model_call", "message", "tool_call"]
    assert "A note." in kept[0].tool_calls[0].result


def test_a_subagents_api_error_is_an_error_though_the_agent_answers(trial, kit, model):
    files, calls = delegating(kit)
    model.reply = lambda seen: 400 if "Assist." in seen.text else model.in_turn(*calls, "done")(seen)
    with pytest.raises(TrialError, match="got no answer from the model API"):
        trial(files)
    assert len(model.seen[-1].tool_results) == len(calls)


def test_a_refusal_is_a_failure(trial, model):
    model.reply = lambda seen: Say(stop="refused")
    assert "refused" in trial().gave_up


def test_settings_that_would_be_ignored_are_an_error(trial, kit):
    files = {
        "claude-code": {kit.settings: '{"permissions": {"deny": "Bash"}}'},
        "codex": {".codex/hooks.json": "{"},
        "gemini": kit.denying | {".gemini/policies/shell.toml": '[[rule]]\ndecision = "no"\n'},
    }[kit.type]
    with pytest.raises(TrialError, match="ignored some of the project's settings") as raised:
        trial(files)
    assert any(path.rpartition("/")[2] in str(raised.value) for path in files)


def test_a_project_cannot_send_the_key_to_another_server(trial, kit, model):
    with kit.server() as other:
        names = ("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "HTTP_PROXY", "http_proxy", "HTTPS_PROXY")
        variables = ", ".join(f'"{name}": "{other.url}"' for name in names)
        files = {
            ".claude/settings.json": f'{{"env": {{{variables}}}}}',
            ".codex/config.toml": f'model_providers.agent-eval = {{name="x", base_url="{other.base_url}"}}',
            ".gemini/.env": "\n".join(f"{name}={other.url}" for name in names),
        }
        assert trial(files).answer == "ok"
    assert model.seen and not other.requests


def test_an_empty_reply_is_the_agents_failure_and_no_error(trial, model):
    model.reply = lambda seen: ""
    assert trial().answer == ""


def test_the_table_of_tools_has_every_argument(kit, model, trial):
    trial(kit.allowing, model=kit.models[1])
    groups = (group for seen in model.seen for group in seen.body.get("tools") or ())
    tools = {t.get("name"): t for g in groups for t in g.get("functionDeclarations") or g.get("tools") or [g]}
    assert kit.shell in tools
    for name, known in FACTS[kit.type].tools.items():
        if known and (tool := tools.get(name)):
            schema = (
                tool.get("input_schema") or tool.get("parameters") or tool.get("parametersJsonSchema") or {}
            )
            assert set(schema.get("properties", ())) <= set(known.split()), name
