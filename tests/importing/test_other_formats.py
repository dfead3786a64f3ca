"""Formats that look alike, the folders of `claude plugin eval`, and characters that cannot be seen."""

import json
from pathlib import Path

import pytest

from agent_eval.checks.check import CheckContext
from agent_eval.checks.text import Contains
from agent_eval.cli.main import main
from agent_eval.config.case_files import parse_cases
from agent_eval.core.errors import FatalError
from agent_eval.core.masking import Secrets
from agent_eval.core.options import Options
from agent_eval.core.transcript import Transcript
from agent_eval.plan.plan import make_plan
from agent_eval.repo.local import open_sides
from agent_eval.repo.readers.json_reader import read_json
from agent_eval.repo.readers.yaml_reader import read_yaml
from agent_eval.runtime.session import Session, open_session
from tests.config.test_case_files import read
from tests.importing.assertion_table import calls
from tests.importing.test_promptfoo import verdict

FOLDER = "plugins/greet/evals/hello"


def plugin_eval(*graders, keys=""):
    files = {f"{FOLDER}/graders/{n}.md": text for n, text in enumerate(graders)}
    return {f"{FOLDER}/prompt.md": f"---\n{keys}---\nunknown\n"} | files


def grader(body="", **keys):
    return (
        "---\n" + "".join(f"{key}: {json.dumps(value)}\n" for key, value in keys.items()) + f"---\n{body}\n"
    )


def case_of(files):
    [case] = read(*next(iter(files.items())), files)
    return case


@pytest.mark.parametrize(
    ("text", "passing", "failing"),
    [
        (grader(r"^hi \d", type="regex", flags="im"), "x\nHI 1", "hi \uff11"),
        (grader(type="regex", pattern="^a", match="not_contains"), "b\na", "a"),
        (grader("a", type="regex", match="count:2"), "aba", "aaa"),
        (grader(type="tool_used", tool="Skill", min=0, max=0), calls("Read"), calls("Skill")),
        (
            grader(type="tool_used", tool="a", input_match='"n":1', min=2),
            calls("a", "a", n=1),
            calls("a", "a"),
        ),
        (grader(type="tool_order", before="a", after={"tool": "b"}), calls(*"aba"), calls(*"bab")),
    ],
)
def test_a_plugins_grader_keeps_its_meaning(text, passing, failing):
    case = case_of(plugin_eval(text))
    assert (case.id, verdict(case, passing), verdict(case, failing)) == ("greet-hello", True, False)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (plugin_eval(grader(type="baseline")), "0.md:1: The grader `baseline`"),
        (plugin_eval(grader("a", type="regex", mtach="not_contains")), "Did you mean `match`"),
        (plugin_eval(grader("a", type="regex", target="trace")), "on `trace` has no equivalent"),
        (plugin_eval(grader(type="tool_used", tool="a", max=0)), "`min: 0`"),
        (plugin_eval(grader("a", type="llm"), keys="env: {EVAL_A: b}\n"), "`env` has no equivalent"),
        (plugin_eval(grader("a", type="llm")) | {"plugins/greet/evals/mocks/a/b.md": ""}, "mocks"),
    ],
)
def test_what_a_plugins_eval_cannot_keep_is_an_error(files, message):
    with pytest.raises(FatalError) as caught:
        case_of(files)
    assert message in str(caught.value)


def test_a_plugins_evals_run_in_place_in_an_empty_folder(project, monkeypatch, capsys):
    files = plugin_eval(
        grader("medium", type="regex"),
        grader("^1\\n2\\n$", type="regex", target={"source": "file", "path": "made.txt"}),
        grader(type="file_exists", path="**/*.txt", exists=False),
    )
    files[f"{FOLDER}/case.yaml"] = "schema_version: '1.1'\ncontext: {scaffold_script: s.sh, add_dirs: [in]}\n"
    files |= {f"{FOLDER}/s.sh": "test ! -e README.md && cp in/a made.txt", f"{FOLDER}/in/a": "1\n2\n"}
    project.start(
        files | {"README.md": "", "plugins/greet/evals/README.md": "# Notes"}, cases=["plugins/*/evals/"]
    )
    project.run("--case", "greet-hello").ends("pass")
    assert "rules" in project.write({f"{FOLDER}/graders/0.md": grader(".", type="regex")}).run().gates
    monkeypatch.chdir(project.path)
    assert main(["import", "plugins/greet/evals", "--out", "x.yml"]) == 2
    assert "need no import" in capsys.readouterr().err


def test_a_plugins_eval_gets_its_tools_and_scaffold_from_base(project):
    keys = "scaffold_script: s.sh\nallowed_tools: [Read]\n"
    project.start(
        plugin_eval(grader("a", type="regex"), keys=keys) | {f"{FOLDER}/s.sh": "true"},
        cases=["plugins/*/evals/"],
    )
    project.write(plugin_eval(keys=keys.replace("Read", "Bash")) | {f"{FOLDER}/s.sh": "false"})
    with open_session(Secrets()) as session:
        plan = make_plan(open_sides(session, folder=project.path, base="main", head=None), Options())
    cases = {entry.case.id: entry.case for entry in plan.suites[0].cases}
    assert (cases["greet-hello"].allow, cases["greet-hello"].files) == (["Read"], {"s.sh": "true"})
    assert [each.kind for each in plan.findings if each.gate == "rules"] == ["case-changed"] * 2


def test_a_skills_evals_may_use_other_spellings():
    entry = {
        "userPrompt": "Go.",
        "expected_behavior": ["Goes."],
        "must_not_include": "Sorry",
        "shouldTrigger": True,
    }
    case = case_of(
        {"s/evals/evals.json": json.dumps({"test_cases": [entry]}), "s/SKILL.md": "---\nname: s\n---\n"}
    )
    assert (case.input[0].content, [check.name() for check in case.checks]) == (
        "Go.",
        ["skill_used", "not_contains", "rubric"],
    )


def test_deepevals_goldens_keep_their_checks(imported):
    tools = [{"name": "find", "input_parameters": {"q": "a*"}}]
    golden = {"input": "Why?", "expected_output": "So.", "expected_tools": tools, "context": ["x"]}
    run = imported({"g.json": [golden]}, "--grader", "exact")
    assert run.data[0]["checks"] == [
        {"exact_match": "So."},
        {"tool_called": {"name": "find", "args": {"q": "a[*]"}}},
    ]
    assert "`context` was not written" in run.log
    aliased = {"input": "Why?", "expectedOutput": "So.", "expectedTools": tools}
    assert imported({"g.json": [aliased]}, "--grader", "exact").data == run.data
    assert imported({"g.json": [golden | {"input": "See [DEEPEVAL:IMAGE:a]"}]}).is_refused("an image")


def test_a_pydantic_data_set_keeps_its_evaluators(imported):
    case = {"name": "a", "inputs": "Why?", "expected_output": "So.", "evaluators": [{"LLMJudge": "Is kind."}]}
    data = {
        "cases": [case],
        "evaluators": ["EqualsExpected", {"Contains": {"value": "s", "case_sensitive": False}}],
    }
    assert imported({"d.json": data}).data[0]["checks"] == [
        {"exact_match": "So."},
        {"contains": "s", "ignore_case": True},
        {"rubric": "Is kind."},
    ]
    assert imported({"d.json": data | {"evaluators": ["Mine"]}}).is_refused("`Mine` has no equivalent")
    judge = {"rubric": "Says the same.", "include_expected_output": True}
    evaluators = [{"EqualsExpected": {"evaluation_name": "same"}}, {"LLMJudge": judge}]
    assert imported({"d.json": data | {"evaluators": evaluators}}).data[0]["checks"][:2] == [
        {"exact_match": "So."},
        {"rubric": "Says the same.\nThe expected output: So."},
    ]
    scored = [{"LLMJudge": judge | {"assertion": False}}]
    assert imported({"d.json": data | {"evaluators": scored}}).is_refused("only a score")


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"id": "a", "inputs": {"prompt": "b"}, "expected": {"output_contains": ["c"]}}, "waza"),
        ({"inputs": {"q": "b"}, "verify": "c"}, "not one that can be imported"),
        ({"target": "b", "question": "c"}, "not one that can be imported"),
        ({"input": "a", "vars": {"b": 1}, "checks": [{"contains": "c"}]}, "need no import"),
        ({"input": "a", "target": "b", "must_not": "c"}, "`must_not` may hold a check"),
        ({"inputs": {"q": "a"}, "outputs": {"r": "b"}, "assertions": ["c"]}, "`assertions` may hold"),
        (
            {"messages": [{"role": "user", "content": "a"}], "expected_answer": "b"},
            "`expected_answer` may hold",
        ),
    ],
)
def test_a_file_is_not_taken_for_another_and_loses_no_check(imported, record, message):
    assert imported({"d.json": [record]}, "--rubric", "Is clear.").is_refused(message)


@pytest.mark.parametrize(
    ("reader", "text", "message"),
    [
        (read_yaml, "- id:\u00a0a\n\n  input: b\n", "c:1: Not valid YAML: the line holds a no-break space"),
        (read_yaml, "- id: a\n\tinput: b\n", "c:2: Not valid YAML: the line holds a tab"),
        (read_yaml, "- id: a\x1b\n", "U+001B"),
        (read_yaml, "- {id: a, input: b, expected\u200b: c}", "a zero width space"),
        (read_yaml, "- {id: a, input: b, expected: c, critical: true\u3000}", "an ideographic space"),
        (read_json, '[{"id":\u00a0"a"}]', "a no-break space"),
    ],
)
def test_an_invisible_character_is_named(reader, text, message):
    with pytest.raises(FatalError) as caught:
        parse_cases(reader("c", text))
    assert message in str(caught.value)


def test_a_check_that_fails_on_an_invisible_character_names_it():
    def reason(answer):
        return (
            Contains(contains="5 kg")
            .grade(CheckContext(Transcript.of(answer, 1), None, Session(Path()), 5))
            .reason
        )

    assert "The answer holds a narrow no-break space" in reason("It is 5\u202fkg.")
    assert "holds" not in reason("It is 6\u202fkg.")


@pytest.mark.parametrize("name", ["Put the results in a new folder. " * 10, "a\0b"])
def test_text_that_cannot_be_a_files_name_names_no_file(imported, name):
    entry = {"prompt": "Go.", "expected_output": "Goes."}
    assert "workspace" not in imported({"e.json": {"evals": [entry | {"workspace": name}]}}).data[0]
    assert imported({"e.json": {"evals": [entry | {"files": [name]}]}}).is_refused("is not in the skill")
