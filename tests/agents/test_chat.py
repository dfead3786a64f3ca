import pytest
from pydantic import ValidationError

from agent_eval.agents.agent import Task
from agent_eval.agents.chat import ChatSettings
from agent_eval.core.errors import TrialError
from agent_eval.core.schema import Unquoted
from agent_eval.core.transcript import Message, Usage
from agent_eval.repo.git import Git
from agent_eval.repo.tree import Tree
from agent_eval.runtime.session import Session
from tests.support.fake_model import Call, FakeModel, Say
from tests.support.project import RULE, Project, Symlink, skill

FILES = {
    "AGENTS.md": "\ufeffBe {{ brief }}.",
    "CLAUDE.md": Symlink("AGENTS.md"),
    "second.md": "Be kind.",
    "evals/cases.yml": "the expected answers",
    "skills/triage/SKILL.md": skill(),
    "skills/triage/references/levels.md": "Three levels.",
    "skills/triage/logo.png": b"\x89PNG\0",
    "skills/linked": Symlink("../common/plain"),
    "common/plain/SKILL.md": skill("Plain words.", name="plain"),
}
SEARCH = {
    "name": "search",
    "description": "Searches.",
    "parameters": {"properties": {"q": {"type": "string"}}, "required": ["q"]},
    "result": {"hits": Unquoted("0")},
    "when": [{"args": {"q": "version"}, "result": Unquoted("1.10")}],
}
LOAD = Call("load_skill", {"name": "triage"})


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    with Git(Project(tmp_path_factory.mktemp("chat")).commit(FILES).path) as git:
        yield Tree.at(git, "HEAD")


@pytest.fixture
def model():
    with FakeModel() as model:
        yield model


@pytest.fixture(params=["openai", "openai-responses", "anthropic"])
def run(request, model, tree, tmp_path):
    """Runs a trial in which the model makes these moves, one a turn, and then says `done`."""

    def run(*moves, messages=(("user", "hello"),), json_keys=(), files=None, **keys):
        script = iter(moves)
        model.reply = lambda seen: next(script, "done")
        settings = ChatSettings(
            type="chat", api_key_env="NO_SUCH_KEY", **model.settings(request.param), **keys
        )
        said = [Message(role=role, content=content) for role, content in messages]
        task = Task(messages=said, json_keys=json_keys, timeout_s=20, workspace=None, files=files or {})
        session = Session(tmp_path)
        with session.cleanup:
            return settings.build(tree, session).run(task)

    return run


def test_the_system_prompt_is_the_instructions_and_no_more(run, model):
    transcript = run(instructions=["CLAUDE.md", "absent.md", "./second.md"])
    assert (model.seen[0].system, model.seen[0].tools) == ("Be {{ brief }}.\n\nBe kind.", {})
    assert (transcript.answer, transcript.tool_calls, transcript.skills, transcript.gave_up) == (
        "done",
        (),
        (),
        None,
    )
    assert transcript.files_read == ("CLAUDE.md", "AGENTS.md", "second.md")


def test_a_conversation_is_the_input(run, model):
    messages = [("system", "It is May."), ("user", "a"), ("assistant", "b"), ("user", "c")]
    run(messages=messages, json_keys=["risk"])
    seen = model.seen[0]
    assert seen.system == "It is May.\n\nAnswer with one JSON object that has these keys: risk."
    sent = seen.body["input" if seen.api == "openai-responses" else "messages"]
    assert [message["content"] for message in sent[-3:]] == ["a", "b", "c"]


def test_a_skill_is_offered_by_description_alone(run, model):
    transcript = run(skills="skills")
    assert "- triage: Rates risk" in model.seen[0].system
    assert RULE not in str(model.seen[0].body)
    assert (transcript.skills, transcript.files_read) == ((), ())


def test_a_skill_and_its_reference_are_loaded_on_demand(run, model):
    transcript = run(LOAD, Call("read_file", {"path": "references/levels.md"}), skills="skills")
    loaded, reference = model.seen[-1].tool_results
    assert RULE in loaded and "skills/triage/references/levels.md" in loaded
    assert reference == "Three levels."
    assert (transcript.skills, transcript.usage) == (("triage",), Usage(300, 30))
    assert [call.name for call in transcript.tool_calls] == ["load_skill", "read_file"]
    assert transcript.files_read == ("skills/triage/SKILL.md", "skills/triage/references/levels.md")


def test_reading_a_linked_skill_file_loads_the_skill(run):
    transcript = run(Call("read_file", {"path": "skills/linked/SKILL.md"}), skills="skills")
    assert transcript.skills == ("plain",)
    assert transcript.files_read == ("skills/linked/SKILL.md", "skills/linked", "common/plain/SKILL.md")


def test_reading_is_offered_only_when_there_is_something_to_read(run, model):
    run(skills="common")
    assert list(model.seen[-1].tools) == ["load_skill"]
    transcript = run(Call("read_file", {"path": "./draft.md"}), files={"draft.md": "A draft."})
    assert "draft.md" in model.seen[-1].tools["read_file"]
    assert (model.seen[-1].tool_results, transcript.files_read) == (["A draft."], ())


@pytest.mark.parametrize("path", ["evals/cases.yml", "../../evals/cases.yml", "/AGENTS.md", "logo.png", 7])
def test_nothing_else_can_be_read(path, run, model):
    transcript = run(LOAD, Call("read_file", {"path": path}), skills="skills")
    assert model.seen[-1].tool_results[1].startswith("Error: ")
    assert transcript.files_read == ("skills/triage/SKILL.md",)


def test_declared_tools_answer_with_canned_results(run, model):
    transcript = run([Call("search", {"q": "x"}), Call("search", {"q": "version"})], tools=[SEARCH])
    assert model.seen[-1].tool_results == ['{"hits": 0}', "1.10"]
    calls = [(call.args, call.result) for call in transcript.tool_calls]
    assert calls == [({"q": "x"}, '{"hits": 0}'), ({"q": "version"}, "1.10")]


def test_mistakes_go_back_to_the_model_and_attempts_still_count(run, model):
    mistakes = [
        Call("nope"),
        Call("search", '{"q": '),
        Call("search", {"q": 1}),
        Call("load_skill", {"name": "x"}),
    ]
    transcript = run(mistakes, tools=[SEARCH], skills="skills")
    assert [result[:7] for result in model.seen[-1].tool_results] == ["Error: "] * 4
    assert transcript.answer == "done"
    assert [(call.name, call.args, call.outcome, call.is_error) for call in transcript.tool_calls] == [
        ("nope", {}, "denied", True),
        ("search", {}, "run", True),
        ("search", {"q": 1}, "run", True),
        ("load_skill", {"name": "x"}, "run", True),
    ]


def test_a_declared_tool_keeps_a_name_that_is_built_in(run, model):
    calls = [Call("read_file", {"path": "a"}), Call("read_file_", {"path": "a"})]
    transcript = run(calls, tools=[{"name": "read_file"}], files={"a": "A"})
    assert (model.seen[-1].tool_results, len(transcript.tool_calls)) == (["ok", "A"], 2)


def test_running_out_of_turns_gives_up(run, model):
    transcript = run(Call("search", {"q": "x"}), LOAD, tools=[SEARCH], skills="skills", max_turns=2)
    assert "max_turns" in transcript.gave_up
    assert (len(model.seen), transcript.skills) == (2, ())
    assert run(LOAD, skills="skills", max_turns=2).gave_up is None


def test_a_tool_call_cut_by_the_token_limit_gives_up(run):
    assert "token limit" in run(Say("I will", [LOAD], stop="truncated"), skills="skills").gave_up


def test_a_turn_of_unknown_cost_makes_the_trial_unknown(run):
    transcript = run(Say(calls=[LOAD], input_tokens=0), skills="skills", price={"input": 1, "output": 1})
    assert transcript.usage == Usage()


def test_a_broken_tool_schema_breaks_only_its_side_and_fetches_nothing(run, model):
    for parameters in ({"required": "q"}, {"$ref": f"{model.url}/schema"}):
        with pytest.raises(TrialError, match="`search` are not a usable JSON Schema"):
            run(Call("search"), tools=[{"name": "search", "parameters": parameters}])
    assert {request.method for request in model.requests} == {"POST"}


def test_tool_names_must_differ():
    with pytest.raises(ValidationError, match="Two tools"):
        ChatSettings(type="chat", api="openai", model="m", tools=[SEARCH, SEARCH])


def test_settings_say_what_reaches_the_model(tree):
    settings = ChatSettings(
        type="chat", api="openai", model="m", instructions="CLAUDE.md", skills="./skills/"
    )
    assert (settings.prompt_paths(), settings.secret_names()) == (
        ["CLAUDE.md", "skills"],
        ("OPENAI_API_KEY",),
    )
    never = [path for path in [*FILES, "skills/deleted/SKILL.md"] if settings.never_loads(path, tree)]
    assert never == ["second.md", "evals/cases.yml"]
