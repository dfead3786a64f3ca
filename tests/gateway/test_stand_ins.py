"""Steps and fake tools, for `chat` and for an agent that is a team's own code."""

import sys

import pytest

from agent_eval.agents.fakes.at_gateway import FakeTools
from agent_eval.agents.fakes.settings import Fakes, Step
from agent_eval.agents.fakes.steps import Steps
from agent_eval.core.errors import TrialError
from agent_eval.models import history
from agent_eval.models.conversation import Text, Tool, ToolRequest, ToolResult
from agent_eval.models.routes import APIS
from agent_eval.models.scripted import as_answer, scripted
from tests.gateway.test_http_agent import SERVER
from tests.models.test_scripted import a_call, read
from tests.support.fake_model import Call, FakeModel
from tests.support.project import SKILL, cases, skill

FAKES = Fakes(tools=[{"name": "pay", "result": "paid"}])
PAY, PAY_AGAIN, LOOK = (
    ToolRequest("p1", "pay", {}),
    ToolRequest("p2", "pay", {"n": 2}),
    ToolRequest("l1", "look", {}),
)


def offering(name, streams=False, names=("pay", "look"), **more):
    tools = APIS[name].request("m", "", [], [Tool(each, "", {}) for each in names])["tools"]
    return a_call(name, streams, tools=tools, **more)


class Model:
    def __init__(self, *replies):
        self.replies, self.calls = iter(replies), []

    def __call__(self, call):
        self.calls.append(call)
        reply = next(self.replies)
        return scripted(call, reply) if isinstance(reply, str) else scripted(call, calls=reply)

    @property
    def last_seen(self):
        return [
            each.id if isinstance(each, ToolRequest) else each.text
            for each in self.calls[-1].request.messages
        ]


def continued(call, answer, *more):
    body = call.body
    return history.with_messages(call, body, [*history.messages_in(body), *history.said(answer), *more])


def looked(call, answer):
    return call.route.api.returned(history.said(answer), [ToolResult("l1", "seen", name="look")])


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize("name", APIS)
def test_later_requests_show_the_model_all_that_was_faked(name, streams):
    fakes, model = FakeTools(FAKES, lambda: False), Model([PAY], [LOOK, PAY_AGAIN], "Done.", "Bye.")
    first = fakes(call := offering(name, streams), model)
    assert read(first) == [LOOK]
    assert [(event.id, event.result) for event in first.hidden] == [("p1", "paid"), ("p2", "paid")]
    second = fakes(call := continued(call, first, *looked(call, first)), model)
    assert read(second) == [Text("assistant", "Done.")]
    fakes(continued(call, second, {"role": "user", "content": "Thanks"}), model)
    seen = model.last_seen
    assert seen[:5] + sorted(seen[5:7]) + seen[7:] == [
        "Hi",
        "p1",
        "paid",
        "l1",
        "p2",
        "paid",
        "seen",
        "Done.",
        "Thanks",
    ]


def test_a_reply_is_found_again_after_the_agent_changed_its_prompt():
    fakes, model = FakeTools(FAKES, lambda: False), Model([PAY], "Done.", "Bye.")
    answer = fakes(call := offering("openai"), model)
    later = [
        {"role": "user", "content": "Hello"},
        *history.said(answer),
        {"role": "user", "content": "Thanks"},
    ]
    fakes(history.with_messages(call, call.body, later), model)
    assert model.last_seen == ["Hello", "p1", "paid", "Done.", "Thanks"]


def test_a_server_that_keeps_the_conversation_gets_only_what_it_lacks():
    fakes, model = FakeTools(FAKES, lambda: False), Model([LOOK, PAY], "Done.")
    answer = fakes(call := offering("openai-responses"), model)
    fakes(offering("openai-responses", input=looked(call, answer), previous_response_id="r"), model)
    assert model.last_seen == ["paid", "seen"]


def test_a_server_is_not_asked_for_a_reply_that_a_step_gave():
    steps, model = Steps([Step(tool="look")], Fakes(), False), Model("Done.")
    answer = steps(offering("openai-responses"), model)
    result = {"type": "function_call_output", "call_id": read(answer)[0].id, "output": "seen"}
    steps(offering("openai-responses", input=[result], previous_response_id=answer.fields["id"]), model)
    assert model.last_seen == ["Hi", "step00001", "seen"]
    assert "previous_response_id" not in model.calls[0].request.settings


def test_a_side_call_takes_no_step():
    steps, model = (
        Steps([Step(tool="look"), Step(tool="pay")], Fakes(), True),
        Model("A title", "Found."),
    )
    assert read(steps(a_call("anthropic"), model)) == [Text("assistant", "A title")]
    assert read(steps(offering("anthropic"), model))[0].name == "look"
    subagent = offering("anthropic", system="Search.")
    assert read(steps(subagent, model)) == [Text("assistant", "Found.")]


def test_a_fake_that_is_not_offered_is_denied_and_a_forced_one_is_called_once():
    answer = FakeTools(FAKES, lambda: False)(offering("openai", names=["look"]), Model([PAY], "No."))
    assert answer.hidden[0].outcome == "denied"
    forced, model = {"type": "function", "function": {"name": "pay"}}, Model([PAY], "Done.")
    FakeTools(FAKES, lambda: False)(offering("openai", tool_choice=forced), model)
    assert ["tool_choice" in call.request.settings for call in model.calls] == [True, False]


def test_a_model_that_never_stops_calling_a_fake():
    with pytest.raises(TrialError, match="only fake tools"):
        FakeTools(FAKES, lambda: False)(offering("openai"), Model(*[[PAY]] * 99))


@pytest.fixture
def model():
    with FakeModel() as server:
        yield server


def chat(project, model, **case):
    agent = {"type": "chat", "skills": ".agents/skills", "max_turns": 1, **model.settings()}
    case = {
        "id": "late",
        "input": "Go.",
        "steps": [{"tool": "load_skill", "args": {"name": "triage"}}],
    } | case
    return project.start(cases(case), agent=agent)


def test_checks_see_only_what_follows_the_steps(project, model):
    steps = [{"tool": "load_skill", "args": {"name": "triage"}}, {"say": "Which one?"}]
    checks = [{"max_tool_calls": 0}, {"not_contains": "Which"}, {"contains": "ok"}]
    chat(project, model, steps=steps, replies=["The first."], checks=checks).write({SKILL: skill("New.")})
    head = project.run().ends("pass").case("late")["head"]
    assert head["passed"] == head["trials"] and head["tokens"] == 110
    assert all("The first." in seen.user and seen.tool_results for seen in model.seen)


@pytest.mark.parametrize("step", [{"tool": "load_skill", "args": {"name": "gone"}}, {"tool": "gone"}])
def test_a_step_that_neither_side_can_take_is_not_green(project, model, step):
    run = chat(project, model, steps=[step], expected="ok").write({SKILL: skill("New.")}).run()
    assert run.code == 1 and "could not be taken" in run.log
    assert "step-not-taken" in {finding["kind"] for finding in run.report["findings"]}


@pytest.mark.parametrize("is_added", [False, True])
def test_a_step_that_only_head_can_take_blocks_unless_its_case_is_new(project, model, is_added):
    steps = [{"tool": "load_skill", "args": {"name": "new"}}]
    chat(project, model, expected="ok", **({} if is_added else {"steps": steps}))
    project.write({".agents/skills/new/SKILL.md": "---\nname: new\ndescription: New.\n---\nDo it.\n"})
    if is_added:
        project.write(
            cases({"id": "new", "input": "Go.", "steps": steps, "expected": "ok"}, path="evals/new.yml")
        )
    missed = [
        each["message"] for each in project.run().report["findings"] if each["kind"] == "step-not-taken"
    ]
    assert ["on base" in each for each in missed] == ([] if is_added else [True])


@pytest.mark.parametrize(
    ("steps", "said"),
    [([{"tool": "a"}], "Set `api`"), ([{"args": {"a": 1}}], "names no tool"), (["a"], "steps")],
)
def test_steps_that_cannot_work_are_refused(project, steps, said):
    project.start().write(cases({"id": "a", "input": "a", "expected": "a", "steps": steps}))
    assert said in project.run().ends("error", "error").log


def test_a_server_gets_steps_and_fakes(project, model):
    tools = [{"function": {"name": name, "parameters": {"type": "object"}}} for name in ("pay", "look")]
    server = SERVER.replace('"messages": messages', f'"messages": messages, "tools": {tools}')
    handle = "self.reply(200, ask([{'role': 'user', 'content': system}]), 'text/plain')"
    agent = {
        "type": "http",
        "run": f"STARTS=/dev/null {sys.executable} server.py",
        "request": {"body": {"m": "{{input}}"}},
        "api": "openai",
        "base_url": f"{model.url}/v1",
    }
    model.reply = lambda seen: " ".join(seen.tool_results) if seen.tool_results[2:] else Call("pay")
    case = {
        "id": "both",
        "input": "Go.",
        "steps": [{"tool": "pay"}, {"tool": "look"}],
        "fakes": FAKES.model_dump(exclude_defaults=True),
        "checks": [{"exact_match": "paid done paid"}, {"max_tool_calls": 1}, {"tool_called": "pay"}],
    }
    files = {"server.py": server, "prompts/handle.py": handle, "prompts/system.md": "Old."}
    project.start(files | cases(case), agent=agent).write({"prompts/system.md": "New."})
    head = project.run().ends("pass").case("both")["head"]
    assert head["passed"] == head["trials"]


def test_a_fake_answers_a_call_in_the_older_form_of_functions():
    called = {"role": "assistant", "function_call": {"name": "pay", "arguments": "{}"}}
    model = Model("Done.")

    def send(call):
        if call.request.results:
            return model(call)
        return as_answer(call, {"choices": [{"message": called, "finish_reason": "function_call"}]})

    answer = FakeTools(FAKES, lambda: False)(a_call("openai", functions=[{"name": "pay"}]), send)
    assert read(answer) == [Text("assistant", "Done.")]
    assert model.calls[0].body["messages"][-1] == {"role": "function", "name": "pay", "content": "paid"}


@pytest.mark.parametrize("streams", [False, True])
def test_the_agent_gets_the_thinking_beside_its_own_call(streams):
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "signed"}

    def send(call):
        body = scripted(a_call("anthropic"), calls=[PAY, LOOK]).fields
        return as_answer(call, body | {"content": [thinking, *body["content"]]})

    answer = FakeTools(FAKES, lambda: False)(offering("anthropic", streams), send)
    own = {"type": "tool_use", "id": "l1", "name": "look", "input": {}}
    assert history.said(answer) == [{"role": "assistant", "content": [thinking, own]}]


def test_a_streamed_call_with_no_arguments_is_passed_on_beside_a_fake():
    def send(call):
        body = scripted(a_call("openai-responses"), calls=[PAY, LOOK]).fields
        del body["output"][1]["arguments"]
        return as_answer(a_call("openai-responses"), body)

    assert read(FakeTools(FAKES, lambda: False)(offering("openai-responses", True), send)) == [LOOK]
