import runpy
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from agent_eval.checks import python, python_runner
from agent_eval.checks.check import CheckContext
from agent_eval.checks.judge import Judgement
from agent_eval.checks.python import Python
from agent_eval.core.transcript import ToolCall, Transcript, Usage
from agent_eval.runtime.session import Session
from tests.importing.assertion_table import CALL_ROWS, JUDGED_ROWS, ROWS, TOOLS, VARIABLES, reported
from tests.importing.conftest import jsonl

PROJECT = {
    "promptfooconfig.yaml": """\
prompts:
  - file://prompt.txt
  - file://chat.json
providers: [echo]
defaultTest:
  vars: {tone: calm}
  options: {suffix: ''}
  assert:
    - $ref: '#/assertionTemplates/polite'
assertionTemplates:
  polite: {type: not-icontains, value: stupid}
tests:
  - description: Expands a list
    vars: {city: [Kyoto, Nara], note: no}
    assert: [{type: contains, value: Kyoto, weight: 2}]
  - vars: {city: 'file://city.txt', tone: 'very {{mood}}', mood: glad, note: 1.10}
    assert: [{type: contains, value: 'file://city.txt'}]
  - file://more/*.yaml
""",
    "prompt.txt": "Be {{ tone | upper }} about {{city}}.{% if note %} Note: {{note}}{% endif %}\n"
    "{% for stop in stops %}{{loop.index}}={{stop.name}} {% endfor %}{{ stops | dump if stops }}\n",
    "chat.json": '[{"role": "system", "content": "Be {{tone}}."}, {"role": "user", "content": "{{city}}"}]',
    "city.txt": ' "Ōsaka"\n',
    "more/a.yaml": """\
- description: Skips the defaults
  vars: {city: 'stupid {{unknown}}', stops: [{name: A}, {name: B}]}
  options: {disableDefaultAsserts: true}
  assert: [{type: contains, value: stupid}, {type: contains, value: absent, weight: 0}]
""",
}
SHEET = {
    "promptfooconfig.yaml": "prompts: ['{{text}}']\nproviders: [echo]\ntests: file://tests.csv\n",
    "tests.csv": '''\
text,__expected1,__expected2,__prefix,__metadata:tags[]
no,no,,,"a,b\\,c"
1.10,contains: 1.10,not-icontains:X,Say ,
red,"contains-any: blue, ""red, green""",,,
Note: this,Note: this,,,
"{""a"": 1}",is-json,fn:JSON.parse(output).a === 1,,
evaluate,eval,,,
one two,word-count:2,starts-with:one,,
''',
}


def scripted_judgement(criteria, record):
    assert all("Kyoto" in criterion for criterion in criteria)
    is_right = record["answer"] == "RIGHT"
    return {text: Judgement(is_right != ("does not meet" in text), "") for text in criteria}


def verdict(case, answer):
    given = reported(answer)
    usage = Usage(cost_usd=given.get("cost"))
    calls = [ToolCall(name, args) for name, args in given.get("calls", ())]
    transcript = Transcript.of(
        given["answer"], given.get("ms", 1), usage, tool_calls=calls, skills=given.get("skills")
    )
    judge = SimpleNamespace(grade=scripted_judgement)
    evidence = CheckContext(
        transcript, None, Session(Path()), 5, judge=judge, input=case.input, vars=case.vars
    )
    return all(
        python_verdict(check, evidence) if isinstance(check, Python) else check.grade(evidence).passed
        for check in case.checks
    )


def python_verdict(check, evidence):
    """In this process, as one of its own for each answer would be slow."""
    trial = python._trial(replace(evidence, workspace=SimpleNamespace(folder=".")))
    with (
        patch.object(sys, "path", [str(Path(check.file).resolve().parent), *sys.path]),
        patch.dict(sys.modules),
    ):
        function = runpy.run_path(check.file)[check.function]
        return python_runner._outcome(function, python_runner._trial(trial))[0]


def one_test(*assertions, prompt="Hello", **keys):
    return {"config.json": {"prompts": [prompt], "tests": [{"assert": list(assertions), **keys}]}}


FINE = {"type": "contains", "value": "a"}


@pytest.mark.parametrize(("assertion", "passing", "failing"), ROWS + JUDGED_ROWS)
def test_an_assertion_keeps_its_meaning(imported, assertion, passing, failing):
    [case] = imported(one_test(assertion, vars=VARIABLES)).cases
    assert [answer for answer in passing + failing if verdict(case, answer)] == passing


def with_tools(files):
    files["config.json"]["providers"] = [{"id": "openai:chat", "config": {"tools": TOOLS}}]
    return files


@pytest.mark.parametrize(("assertion", "passing", "failing"), CALL_ROWS)
def test_a_check_on_tool_calls_stays_one(imported, assertion, passing, failing):
    [case] = imported(with_tools(one_test(assertion, vars=VARIABLES))).cases
    assert [answer for answer in passing + failing if verdict(case, answer)] == passing


def test_a_whole_config_is_followed(imported):
    cases = imported(PROJECT).data
    assert [case["input"] for case in cases[::2]] == [
        "Be CALM about Kyoto. Note: no\n",
        "Be CALM about Nara. Note: no\n",
        'Be VERY GLAD about "Ōsaka". Note: 1.1\n',
        'Be CALM about stupid {{unknown}}.\n1=A 2=B [{"name":"A"},{"name":"B"}]',
    ]
    assert cases[5]["input"] == [
        {"role": "system", "content": "Be very glad."},
        {"role": "user", "content": '"Ōsaka"'},
    ]
    polite = {"not_contains": "stupid", "ignore_case": True}
    assert cases[0]["checks"] == [polite, {"contains": "Kyoto", "weight": 2}]
    assert cases[-1]["checks"] == [{"contains": "stupid"}]
    assert len({case["id"] for case in cases}) == 8


def test_a_file_of_tests_gets_the_prompt_and_defaults_of_its_config(imported):
    run = imported({"more/a.yaml": "", **PROJECT} | {"more/a.yaml": "- vars: {city: Nara}"})
    assert [case["checks"] for case in run.data] == [[{"not_contains": "stupid", "ignore_case": True}]] * 2


@pytest.mark.parametrize(
    "save",
    [
        str,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "Our tests\n\n" + text.replace("__expected", "__Expected") + ",,,,\n",
    ],
)
def test_a_csv_cell_is_an_assertion(imported, save):
    cases = imported({"tests.csv": save(SHEET["tests.csv"])}).data
    assert [case["checks"][0] for case in cases[:4]] == [
        {"exact_match": "no"},
        {"contains": "1.10"},
        {"regex": "blue|red, green"},
        {"exact_match": "Note: this"},
    ]
    assert (cases[0]["tags"], cases[1]["input"]) == (["a", "b,c"], "Say 1.10")


def test_a_field_of_the_output_is_a_field_of_the_answers_json(imported):
    test = {"vars": {"text": "締切"}, "assert": [{"type": "javascript", "value": "output.risk === 'medium'"}]}
    run = imported({"tests.jsonl": jsonl(test)})
    assert run.passes('{"risk": "medium", "why": "x"}') and not run.passes('{"risk": "low"}')


def test_several_variables_need_a_prompt_unless_one_is_the_expected_answer(imported):
    files = {"t.csv": "the question,expected,__expected\nWhy?,So,{{expected}}\n"}
    assert imported(files).data[0]["input"] == "Why?"
    files = {"t.csv": "q;context;__expected\nWhy?;So;contains:{{context}}\n"}
    assert imported(files).is_refused("t.csv:2:", "--prompt '{{q}} {{context}}'")
    assert imported(files, "--prompt", "{{context}}. {{q}}").data[0]["input"] == "So. Why?"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (one_test(FINE, {"type": "similar", "value": "a"}), "`similar` has no equivalent"),
        (one_test({"type": "not-is-json"}), "`not-is-json`"),
        (one_test({"type": "is-json", "value": {"format": "email"}}), "`format` would have no effect"),
        (one_test({"type": "javascript", "value": "context.metadata.n > 1"}), "reads `metadata`"),
        (one_test({"type": "javascript", "value": "file://check.ts"}), "is code"),
        (one_test({"type": "g-eval", "value": "a"}), "`--grader judge`"),
        (one_test({"type": "regex", "value": "(?i)a"}), "not a regex in JavaScript"),
        (one_test({"type": "regex", "value": "(a"}), "gives no valid check"),
        (one_test({"type": "llm-rubric", "value": "a", "threshold": 0.9}), "`threshold`"),
        (one_test({"type": "llm-rubric", "value": "a"}, options={"rubricPrompt": "b"}), "`rubricPrompt`"),
        (one_test({"type": "python", "value": "1", "transform": "output.slice(3)"}), "after the transform"),
        (one_test({"type": "llm-rubric", "value": "a"}, options={"transform": "output.a"}), "a `transform`"),
        (one_test(FINE | {"value": "{{nobody}}"}), "`nobody`, which nothing sets"),
        ({"t.csv": "Topic,__expected\na,{{topic}}\n"}, "Did you mean `Topic`?"),
        (one_test(FINE, FINE, threshold=0.5), "pass mark"),
        (one_test(FINE, providerOutput="a"), "`providerOutput`"),
        (one_test(FINE, asert=[FINE]), "`asert`"),
        (one_test(FINE, options={"transformVars": "vars"}), "`transformVars`"),
        (one_test(FINE, options={"storeOutputAs": "a"}), "`storeOutputAs`"),
        (one_test(FINE, options={"tranform": "output.a"}), "`tranform`"),
        (one_test(FINE, options={"assert": [FINE]}), "`assert`"),
        (one_test(), "no check"),
        (one_test({"type": "python", "value": "a = 1\na == 1\n"}), "returns nothing"),
        (one_test({"type": "python", "value": "output =="}), "not valid Python"),
        (one_test({"type": "python", "value": "context['trace']"}), "reads `trace`"),
        (
            one_test({"type": "python", "value": "file://a.py:b"}) | {"a.py": "def c(): ..."},
            "no function `b`",
        ),
        (one_test({"type": "trajectory:tool-used", "value": {"name": "a", "max": 0}}), "always failed"),
        (one_test({"type": "trajectory:step-count", "value": {"max": 3}}), "Only steps"),
        (one_test({"type": "is-valid-openai-tools-call"}), "no provider declares"),
        (one_test(FINE | {"transform": "file://t.js"}), "is in a file"),
        (with_tools(one_test({"type": "is-valid-function-call"}, FINE)), "the tool calls as text"),
        (one_test(FINE, prompt="{{env.HOME}}"), "`env`"),
        (one_test(FINE, prompt="{{ 2 * 3 }}"), "more than variables"),
        (one_test(FINE, prompt="{{ a | shout }}", vars={"a": "b"}), "shout"),
        (one_test(FINE, prompt="file://gone.txt"), "finds no file"),
        (one_test({"$ref": "#/tests/0"}), "in a circle"),
        (one_test({"$ref": "#/nothing"}), "leads to nothing"),
        ({"c.yaml": "scenarios: [a]\nprompts: [a]\n"}, "c.yaml:1: `scenarios`"),
        ({"c.yaml": "prompts: [a]\ntests: file://make.py:tests\n"}, "c.yaml:2: `make.py:tests` is code"),
        ({"t.csv": "q,__expected\na,b\nc,similar(0.8):d\n"}, "t.csv:3: The assertion `similar`"),
    ],
)
def test_what_cannot_be_carried_over_stops_the_import(imported, files, message):
    assert imported(files).is_refused(message)


def test_an_option_for_the_provider_is_named_and_is_no_loss(imported):
    run = imported(one_test(FINE, options={"timeout": 9, "evaluator": {"id": "a"}}))
    assert run.passes("a") and "`timeout` was not written" in run.log


def test_a_test_of_the_empty_input_is_kept_and_named(imported):
    run = imported(one_test(FINE, prompt="{{q}}", vars={"q": ""}))
    assert run.cases[0].input[0].content == "" and "The input is empty" in run.log


def test_a_waiver_leaves_out_only_those_parts_and_lists_them_in_the_file(imported):
    tests = """\
- vars: {q: a}
  assert:
    - {type: contains, value: a}
    - {type: bleu, value: a}
- vars: {q: b}
  assert: [{type: ruby, value: 'true'}]
"""
    assert imported({"t.yaml": tests}).is_refused("t.yaml:4:", "t.yaml:6:", "--skip-unsupported")
    run = imported({"t.yaml": tests}, "--skip-unsupported")
    assert [case["checks"] for case in run.data] == [[{"contains": "a"}]]
    assert "# Left out: t.yaml:4: The assertion `bleu`" in run.text and "1 whole case" in run.log


def test_a_judge_stands_in_for_a_score_only_when_asked(imported):
    similar = {"type": "similar", "value": "Hi", "threshold": 0.8}
    criteria = {"type": "g-eval", "value": ["Short.", "Clear."]}
    files = one_test(
        similar, criteria, {"type": "llm-rubric", "value": "Kind", "threshold": 1}, {"type": "not-is-refusal"}
    )
    assert imported(files).is_refused("`--grader judge`")
    assert [check["rubric"] for check in imported(files, "--grader", "judge").data[0]["checks"]] == [
        "The answer gives the substance of this reference: Hi",
        "Short.\nClear.",
        "Kind",
        "The answer does not meet this criterion: It refuses the request.",
    ]


def test_a_rubric_makes_a_case_of_a_test_with_no_assertion(imported):
    assert imported(one_test(), "--rubric", "Greets.").data[0]["checks"] == [{"rubric": "Greets."}]


def test_a_pass_mark_that_needs_every_assertion_is_no_loss(imported):
    assert len(imported(one_test(FINE, FINE | {"value": "b"}, threshold=0.6)).cases[0].checks) == 2


def test_ids_do_not_depend_on_the_order_of_the_tests(imported):
    tests = [{"description": d, "vars": {"q": q}, "assert": [FINE]} for d, q in ("ax", "ay", "bx", " z")]
    forward, backward = ([case.id for case in imported({"t.json": t}).cases] for t in (tests, tests[::-1]))
    assert forward == backward[::-1] and len(set(forward)) == 4
    assert len({case.id for case in imported({"t.json": tests * 2}).cases}) == 8


def test_what_multiplies_past_a_limit_is_refused(imported, monkeypatch):
    monkeypatch.setattr("agent_eval.core.limits.CASES", 50)
    monkeypatch.setattr("agent_eval.core.limits.YAML_VALUES", 5_000)
    lists = {f"v{n}": list("abcdefghij") for n in range(9)}
    assert imported(one_test(FINE, vars=lists)).is_refused("More than 50 cases")
    doubling = {f"r{n}": [{"$ref": f"#/r{n + 1}"}] * 2 for n in range(25)} | {"r25": 1, "tests": []}
    assert imported({"c.json": doubling | {"prompts": ["a"]}}).is_refused("more than 5,000 values")
    loops = "{% for a in n %}" * 9 + "{% endfor %}" * 9
    assert imported(one_test(FINE, prompt=loops, vars={"n": list(range(10))})).is_refused("loops more")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (one_test(FINE, {"type": "assert-set", "asserts": [FINE]}), "An assertion's `asserts`"),
        (
            {"c.json": {"defaultTest": [{}, {"assert": [FINE]}], "tests": [{"assert": [FINE]}]}},
            "a second test",
        ),
        ({"c.json": {"assert": [FINE], "prompts": ["a"], "tests": [{"assert": [FINE]}]}}, "`assert` is not"),
        (
            {"t.csv": "q,__expected\na,b\n", "promptfooconfig.js": "export default {tests: 't.csv'}"},
            "promptfooconfig.js:1: This config of `t.csv` is code",
        ),
        ({"t.csv": "q,__expected1,__expcted2\na,b,c\n"}, "t.csv:1: The column `__expcted2`"),
        ({"t.csv": "question,answer\na,b\n"}, "No column holds checks"),
        ({"t.csv": "Our cases\nID;Input;Expected\na;b;c\n"}, "needs no import"),
    ],
)
def test_no_check_goes_missing_unnamed(imported, files, message):
    assert imported(files).is_refused(message)


def test_a_schemas_digits_stay_ascii(imported):
    schema = {"type": "object", "properties": {"pattern": {"pattern": r"^\d+$"}}}
    result = imported(one_test({"type": "is-json", "value": schema}))
    assert (result.passes('{"pattern": "12"}'), result.passes('{"pattern": "\uff11"}')) == (True, False)


def test_a_skills_name_is_no_glob(imported):
    result = imported(one_test({"type": "skill-used", "value": "a*"}))
    assert result.data[0]["checks"] == [{"skill_used": "a[*]"}]


def test_trimming_is_named_where_it_can_change_a_verdict(imported):
    assert "trimmed" in imported(one_test({"type": "not-contains", "value": "\n"})).log
    assert "trimmed" not in imported(one_test(FINE)).log


@pytest.mark.parametrize(
    ("template", "value", "text"),
    [
        ("{{v}}", 2.0, "2"),
        ("{{v}}", 0.00001, "0.00001"),
        ("{{v}}", [1, None, True], "1,,true"),
        ("{{v | join('-')}} {{v.length}} {{v[0]}}{{v[5]}}", [1, 2], "1-2 2 1"),
        ("{% if v %}true{% endif %}", {}, "true"),
    ],
)
def test_a_variable_is_printed_as_javascript_prints_it(imported, template, value, text):
    assert imported(one_test(FINE, prompt=template, vars={"v": value})).data[0]["input"] == text


def test_a_conversation_may_be_written_in_yaml(imported):
    wanted = [{"role": "system", "content": "Be calm."}, {"role": "user", "content": "Hi"}]
    inline = "- role: system\n  content: Be calm.\n- role: user\n  content: {{q}}"
    assert imported(one_test(FINE, prompt=inline, vars={"q": "Hi"})).data[0]["input"] == wanted
    files = {
        "chat.yaml": "- {role: system, content: 'file://system.md'}\n- {role: user, content: '{{q}}'}",
        "system.md": "Be calm.",
    }
    run = imported(one_test(FINE, prompt="file://chat.yaml", vars={"q": "Hi"}) | files)
    assert run.data[0]["input"] == wanted


def test_a_tables_thresholds_reach_their_assertions(imported):
    header = "q,__description,__expected1,__expected2,__config:__expected2:threshold,__threshold\n"
    [case] = imported({"t.csv": header + "a,Is quick,cost(0.5),latency,900,1\n"}).data
    assert (case["id"], case["checks"]) == ("is-quick", [{"max_cost_usd": 0.5}, {"max_latency_ms": 900}])
    assert imported({"t.csv": header + "a,,contains:a,contains:b,,0.5\n"}).is_refused("is a pass mark")


@pytest.mark.parametrize("cell", ["fn", "not-grade:a", "eval(1):a"])
def test_a_short_name_is_a_type_only_right_before_its_colon(imported, cell):
    assert imported({"t.csv": f"q,__expected\na,{cell}\n"}).data[0]["checks"] == [{"exact_match": cell}]
