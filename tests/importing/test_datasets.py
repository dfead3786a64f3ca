"""openai/evals, Inspect, LangSmith and a skill's evals."""

import pytest

from tests.importing.conftest import jsonl

CHAT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Capital?"}]
SAMPLE = jsonl({"input": CHAT, "ideal": ["Paris", "P.S."]})


def registry(grader, more=""):
    entry = f"geo:\n  id: geo.v0\ngeo.v0:\n  class: evals.elsuite:{grader}\n"
    entry += "  args:\n    samples_jsonl: geo/s.jsonl\n"
    return {"registry/data/geo/s.jsonl": SAMPLE, "registry/evals/geo.yaml": entry + more}


def test_openais_match_is_starts_with(imported):
    run = imported({"s.jsonl": SAMPLE})
    assert run.data[0]["input"] == CHAT
    assert [run.passes(text) for text in ("Paris, France", "P.S. x", "paris", "It is Paris")] == [1, 1, 0, 0]


def test_openais_grader_comes_from_the_registry(imported):
    run = imported(registry("Includes", "    ignore_case: true\n"))
    assert run.passes("It is PARIS") and not run.passes("PxSx")
    assert imported(registry("FuzzyMatch")).is_refused("geo.yaml:4: The grader `FuzzyMatch`", "--grader")
    assert imported(registry("FuzzyMatch"), "--grader", "exact").passes("Paris")


def test_openais_json_match_allows_no_other_keys(imported):
    run = imported({"s.jsonl": jsonl({"input": "?", "ideal": '{"a": [1, 2]}'})}, "--grader", "json-match")
    answers = ('{"a":[1,2]}', '{"a": [2, 1]}', '{"a": [1, 2], "b": 1}')
    assert list(map(run.passes, answers)) == [True, False, False]


@pytest.mark.parametrize(
    ("grader", "passing", "failing"),
    [
        ("includes", "So NARA it is", "Kyoto"),
        ("match", "It is nara.", "Nara it is"),
        ("exact", "nara", "Nara."),
    ],
)
def test_inspects_scorers(imported, grader, passing, failing):
    run = imported({"s.jsonl": jsonl({"id": 7, "input": "Where?", "target": "Nara"})}, "--grader", grader)
    assert (run.cases[0].id, run.passes(passing), run.passes(failing)) == ("s-7", True, False)


def test_an_inspect_sample_keeps_its_files_and_choices(imported):
    samples = jsonl(
        {"input": "Where?", "choices": ["Kyoto", "Nara"], "target": "B"},
        {"input": "Sum it", "target": "three", "files": {"a.txt": "one.txt", "b.txt": "2"}},
    )
    run = imported({"s.jsonl": samples, "one.txt": "1\n"})
    assert "B) Nara" in run.data[0]["input"]
    right = ["So.\nANSWER: B", "ANSWER: A\nANSWER: B", "ANSWER: **B**", "**Answer: b**", "ANSWER: (B)"]
    right += ["ANSWER: $B$.", "ANSWER: B) Nara", "ANSWER: B\nWhy this answer: deer."]
    wrong = ["ANSWER: A", "ANSWER: B\nANSWER: A", "ANSWER: B/A", "ANSWER: B, A", "ANSWER: Both", "B"]
    assert list(filter(run.passes, right + wrong)) == right
    assert run.cases[1].files == {"a.txt": "1\n", "b.txt": "2"} and run.cases[1].needs_judge


@pytest.mark.parametrize(
    ("outputs", "checks"),
    [
        ({"label": "no"}, [{"exact_match": "no"}]),
        ({"label": "no", "n": 1}, [{"exact_match": {"label": "no", "n": 1}}]),
        ({"trajectory": ["a", "b"]}, [{"tool_order": ["a", "b"]}, {"max_tool_calls": 2}]),
        (
            {"a": "It is in Nara."},
            [{"rubric": "The answer gives the substance of this reference: It is in Nara."}],
        ),
    ],
)
def test_langsmiths_outputs(imported, outputs, checks):
    example = {"inputs": {"messages": [{"type": "human", "content": "Where?"}]}, "outputs": outputs}
    [case] = imported({"export.json": [example]}).data
    assert (case["input"], case["checks"]) == ("Where?", checks)


def test_langsmiths_several_inputs_need_a_prompt(imported):
    files = {"export.json": jsonl(*[{"inputs": {"a": "x", "b": 2}, "outputs": {"c": "y", "d": "z"}}] * 2)}
    assert imported(files).is_refused("export.json:2:", "--prompt '{{a}} {{b}}'")
    case = imported(files, "--prompt", "{{a}}/{{b}}", "--output-key", "d").data[0]
    assert (case["input"], case["checks"]) == ("x/2", [{"exact_match": "z"}])


def test_a_skills_evals_take_their_files_along(imported):
    entry = {"id": 1, "prompt": "Sum evals/a.csv", "files": ["evals/a.csv"], "expectations": ["Says 3"]}
    files = {
        "sum/evals/evals.json": {"evals": [entry]},
        "sum/SKILL.md": "Sum.",
        "sum/evals/a.csv": "1\r\n2\r\n",
    }
    [case] = imported(files).cases
    assert (case.id, case.skill, case.files) == ("sum-1", ["sum"], {"evals/a.csv": "1\r\n2\r\n"})
    assert imported(files | {"sum/evals/a.csv": b"\xff"}).is_refused("is not text", "in place")


def test_a_trigger_set_outside_its_skill_needs_the_name(imported):
    files = {"t.json": [{"query": "Sum it", "should_trigger": False}]}
    assert imported(files).is_refused("--skill")
    assert imported(files, "--skill", "sum").data[0]["checks"] == [{"skill_not_used": "sum"}]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no cases"),
        ("[1]", "not one that can be imported"),
        (jsonl({"id": "a", "input": "b", "expected": "c"}), "need no import"),
        (SAMPLE + "{\n", "s.jsonl:2: Not valid JSON"),
        (SAMPLE + "3\n", "s.jsonl:2: Each record"),
        (SAMPLE + jsonl({"input": "a"}), "s.jsonl:2: `ideal` is missing"),
        (SAMPLE + jsonl({"input": [{"role": "tool", "content": "a"}], "ideal": "b"}), "s.jsonl:2: `role`"),
        (jsonl({"input": "a", "target": "b", "sandbox": "docker"}), "s.jsonl:1: `sandbox` is for Inspect"),
        (SAMPLE.encode("utf-16"), "Not UTF-8"),
        ("[" * 100_000, "Nested more than"),
        (" " * (8 * 1024 * 1024 + 1), "over the limit"),
    ],
    ids=range(11),
)
def test_a_faulty_file_is_refused_with_its_place(imported, content, message):
    assert imported({"s.jsonl": content}).is_refused(message)


def test_an_option_that_would_do_nothing_is_refused(imported):
    assert imported({"s.jsonl": SAMPLE}, "--prompt", "a").is_refused("`--prompt` does not apply")
    assert imported({"s.jsonl": SAMPLE}, "--grader", "mach").is_refused("Did you mean `match`?")


def example(**outputs):
    return {"data.json": [{"inputs": {"question": "Capital?"}, "outputs": outputs}]}


def test_langsmiths_messages_end_in_the_answer(imported):
    result = imported(example(messages=[*CHAT, {"type": "ai", "content": "Paris"}]))
    assert result.data[0]["checks"] == [{"exact_match": "Paris"}]


def test_langsmiths_steps_in_words_are_no_tool_calls(imported):
    steps = ["Call the bank", "Wait"]
    assert imported(example(steps=steps)).data[0]["checks"] == [{"exact_match": {"steps": steps}}]


@pytest.mark.parametrize(
    "outputs",
    [
        {"tool_calls": [{"name": "search", "args": {}}]},
        {"message": {"role": "assistant", "content": "", "tool_calls": [{"name": "search"}]}},
    ],
)
def test_langsmiths_calls_with_arguments_are_refused(imported, outputs):
    assert imported(example(**outputs)).is_refused("data.json:2", "holds tool calls")


def test_an_output_key_that_no_example_has_is_named(imported):
    assert imported(example(answer="a"), "--output-key", "answr").is_refused("`answr`", "`answer`")


def test_an_evals_own_keys_are_written_and_the_others_named(imported):
    entry = {
        "prompt": "Go",
        "expectations": ["Goes"],
        "critical": True,
        "known_failing": "Later",
        "owner": "a",
    }
    result = imported({"evals.json": {"evals": [entry]}})
    assert (result.data[0]["critical"], result.data[0]["known_failing"]) == (True, "Later")
    assert "not written: `owner`" in result.log


@pytest.mark.parametrize(
    "example",
    [
        {"role": "system", "name": "example_assistant", "content": "Hi."},
        {"type": "ai", "data": {"content": "Hi."}},
        {"role": "assistant", "content": [{"type": "text", "text": "Hi."}]},
    ],
)
def test_each_spelling_of_a_message_is_read(imported, example):
    question = {"role": "user", "content": "Why?"}
    [case] = imported({"s.json": [{"input": [example, question], "ideal": "So."}]}).data
    assert case["input"] == [{"role": "assistant", "content": "Hi."}, question]


@pytest.mark.parametrize(
    ("ideal", "message"),
    [("So.", "is not JSON"), ('{"a": [null]}', "holds `null`"), (" ", "is missing or empty")],
)
def test_an_ideal_that_no_answer_could_match_is_refused(imported, ideal, message):
    run = imported({"s.json": [{"input": "Why?", "ideal": ideal}]}, "--grader", "json-match")
    assert run.is_refused(message)
