"""What one trial keeps, also when it ends in an error."""

import pytest

from agent_eval.core.masking import Secrets
from agent_eval.core.options import Options
from agent_eval.core.transcript import MessageEvent, RequestSizes, SkillLoad, ToolCall
from agent_eval.plan.plan import make_plan
from agent_eval.repo.tree import Sides
from agent_eval.run.trials.trial_runner import TrialRunner
from agent_eval.runtime.session import open_session
from tests.support.fake_model import Call, FakeModel, Say
from tests.support.project import SKILL, cases, config, skill
from tests.support.trees import tree_of

SECRET = "a-secret-value"
ASKED = MessageEvent("user", "Go.", "case")
REPORT = """echo '{"tool_calls": [{"name": "t", "result": "'$KEY'"}]}' > $AGENT_EVAL_RESULT; echo Half $KEY"""


@pytest.fixture
def trial(monkeypatch):
    monkeypatch.setenv("KEY", SECRET)

    def run(agent, checks=({"contains": "done"},), **keys):
        case = {"id": "c", "input": "Go.", "checks": list(checks)}
        tree = tree_of({SKILL: skill(), "a.md": "Be brief."} | cases(case) | config(agent=agent, **keys))
        with open_session(Secrets()) as session:
            session.secrets.add(SECRET)
            [suite] = make_plan(Sides(tree, tree), Options(run_all=True), session).suites
            return TrialRunner(suite, suite.config.agent, tree, None, session).trial(suite.cases[0])

    return run


@pytest.fixture
def model():
    with FakeModel() as server:
        yield server


def in_turn(first, then):
    return lambda seen: then if seen.tool_results else first


def chat(model, **keys):
    tools = [{"name": "find", "result": f"Found {SECRET}."}]
    return {"type": "chat", **model.settings(), "instructions": "a.md", "tools": tools, **keys}


def test_a_chat_agents_events_are_in_order(trial, model):
    calls = [Call("load_skill", {"name": "triage"}), Call("find"), Call("other")]
    model.reply = in_turn(Say("Let me look.", calls), "done")
    transcript = trial(chat(model, skills=SKILL.rsplit("/", 2)[0])).transcript.load()
    asked, first, words, load, loaded, found, denied, second, answer = transcript.events
    assert (asked, words.text, loaded, answer.text) == (ASKED, "Let me look.", SkillLoad("triage"), "done")
    assert (found.result, found.is_error, denied.outcome, denied.is_error) == (
        "Found ***.",
        False,
        "denied",
        True,
    )
    assert (first.request.messages, first.request.tool_results) == (3, 0)
    results = len(load.result) + len(f"Found {SECRET}.") + len(denied.result)
    said = len('Go.Let me look.load_skill{"name": "triage"}find{}other{}')
    assert second.request == RequestSizes(len(model.seen[0].system), first.request.tools, said, results)
    assert transcript.usage.tokens == first.usage.tokens + second.usage.tokens == 220
    assert transcript.unobserved == ()


def test_an_empty_last_reply_is_the_answer(trial, model):
    model.reply = in_turn(Say("Almost done.", [Call("find")]), Say(""))
    result = trial(chat(model))
    assert (result.error, result.passed, result.transcript.load().answer) == (None, False, "")


def test_a_provider_error_keeps_the_earlier_calls(trial, model):
    model.reply = in_turn(Call("find"), 400)
    result = trial(chat(model))
    assert "answered 400" in result.error and result.summary is None
    asked, request, call = result.transcript.load().events
    assert (asked, request.usage.tokens, call.result) == (ASKED, 110, "Found ***.")


@pytest.mark.parametrize(
    ("then", "check", "error"),
    [
        ("exit 3", {"contains": "done"}, "exited with 3"),
        ("sleep 60", {"contains": "done"}, "Timed out"),
        ("true", {"skill_used": "triage"}, "did not report its skills"),
    ],
)
def test_an_errored_command_keeps_its_output_and_calls_masked(trial, then, check, error):
    agent = {"type": "command", "run": f"{REPORT}; {then}", "env": "KEY"}
    result = trial(agent, [check], timeout_s=1 if "sleep" in then else 60)
    assert error in result.error and result.summary is None
    transcript = result.transcript.load()
    assert transcript.events == (ASKED, ToolCall("t", result="***"), MessageEvent("assistant", "Half ***\n"))
    assert transcript.unobserved == ("model_calls", "skills")


def test_an_answer_that_is_not_utf_8_is_an_error(trial):
    result = trial({"type": "command", "run": r"printf 'caf\351'"}, [{"not_contains": "café"}])
    assert "The answer is not UTF-8 text" in result.error
