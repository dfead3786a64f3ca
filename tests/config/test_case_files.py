"""Case files that are not YAML: tables, JSONL, and a skill's own evals."""

import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_eval.config.case_files import read_cases
from agent_eval.core.errors import FatalError
from agent_eval.core.schema import with_json_literals
from agent_eval.repo.readers.json_reader import read_json
from tests.support.fake_model import FakeModel
from tests.support.project import SKILL, behaviour, skill
from tests.support.trees import tree_of

YAML = """\
- {id: a, input: "締切, 明日\\nです", expected: {risk: medium}, critical: true, tags: [x, y]}
- {id: "007", input: no, expected: 1.10}
- id: c
  input: [{role: system, content: Hi}, {role: user, content: Go}]
  checks: [{contains: "[a], b"}, {contains: c}, {tool_order: [Read, Bash]}, {exact_match: {Ok: true, n: 2}}]
"""
CONVERSATION = [{"role": "system", "content": "Hi"}, {"role": "user", "content": "Go"}]
ROWS = [
    [
        "id",
        "input",
        "expected",
        "critical",
        "tags",
        "contains",
        "contains",
        "tool_order",
        "expected.Ok",
        "expected.n",
    ],
    ["a", "締切, 明日\nです", '{"risk": "medium"}', "TRUE", "x, y"],
    ["007", "no", "1.10", "FALSE"],
    ["c", json.dumps(CONVERSATION), "", "", "", "[a], b", "c", "Read, Bash", "TRUE", "2"],
]
FOLDER = SKILL.removesuffix("SKILL.md")
EVALS = f"{FOLDER}evals/evals.json"


def table(rows, **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows(rows)
    return out.getvalue()


def read(path, content, files=None):
    return [placed.case for placed in read_cases(tree_of({path: content} | (files or {})), path)]


def evals(*entries, **keys):
    return json.dumps({**keys, "evals": list(entries)}, indent=1)


def entry(**keys):
    return {"id": 1, "prompt": "unknown", "expectations": ["Is careful"]} | keys


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("a.csv", table(ROWS)),
        ("a.CSV", "\ufeff" + table(ROWS, lineterminator="\n").replace("\n", "\r\n")),
        ("a.csv", "sep=;\n" + table(ROWS, delimiter=";")),
        ("a.tsv", table(ROWS, delimiter="\t")),
        ("a.csv", table([["Our cases", "", ""], [], ROWS[0], [""] * 12, *ROWS[1:], []])),
        (
            "a.csv",
            table([[" ID ", "Input", *ROWS[0][2:7], "Tool Order", "Expected.Ok", "EXPECTED.n"], *ROWS[1:]]),
        ),
        ("a.csv", table([["# why", *ROWS[0]], *(["a note", *row] for row in ROWS[1:])])),
    ],
    ids=range(7),
)
def test_a_table_gives_the_same_cases_as_yaml(path, content):
    assert read(path, content) == read("a.yml", YAML)


def test_expected_is_read_as_its_grader_needs():
    rows = [
        ["id", "input", "grader", "expected", "checks"],
        ["a", "b", "One Of", "x\ny", "- regex: x\n  weight: 2"],
    ]
    as_yaml = "- {id: a, input: b, checks: [{regex: x, weight: 2}, {one_of: [x, y]}]}"
    assert read("a.csv", table(rows)) == read("a.yml", as_yaml)


def test_jsonl_is_read_as_typed():
    lines = '\ufeff{"id": 1, "input": "a\u2028b", "expected": 1.10, "tags": null}\r\n\r\n'
    lines += '{"id": 2, "input": "c", "expected": {"ok": true, "n": "1", "m": null}, "critical": true}'
    first, second = read("a.jsonl", lines)
    assert (first.id, first.input[0].content, first.checks[0].exact_match) == ("1", "a\u2028b", "1.10")
    assert second.critical and second.checks[0].exact_match == {"ok": True, "n": "1", "m": None}


@given(
    st.recursive(
        st.text() | st.none() | st.booleans() | st.integers(),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
        max_leaves=10,
    ),
    st.sampled_from([None, 1]),
    st.booleans(),
)
def test_the_json_reader_agrees_with_pythons(value, indent, ensure_ascii):
    text = json.dumps(value, indent=indent, ensure_ascii=ensure_ascii)
    assert json.dumps(with_json_literals(read_json("a", text).data)) == json.dumps(value)


@pytest.mark.parametrize(
    ("path", "content", "message"),
    [
        ("a.csv", "id,input,expected\n", "1: The file holds no cases"),
        ("a.csv", "id,question\n", "1: No row is a header"),
        ("a.csv", "Title\nid,input,expectd\n", "2: Unknown column `expectd`. Did you mean `expected`?"),
        ("a.csv", "id,input,Input\n", "1: The column `Input` is given twice"),
        ("a.csv", "a,b,c\nid,input,expected\n", "1: This row is above the header"),
        ("a.csv", 'id,input,expected\na,"b\nc",d\ne,f, g,h\n', "4: Column 4 holds `h`"),
        ("a.csv", 'id,input,expected\na,"b,c\nd,e,f\n', "2: Not a valid table"),
        ("a.csv", "id,input,expected\na,b,c\nd,e,\n", "3: Case `d`: It has no check"),
        ("a.csv", "id,input,expected,critical\na,b,c,maybe\n", "2: Case `a`: `critical` cannot be `maybe`"),
        ("a.csv", "id,input,checks\na,b,{contains: [\n", "2: In `checks`: Not valid YAML"),
        ("a.csv", "id,input,checks\na,b," + "[" * 70 + "]" * 70, "2: In `checks`: Nested more than"),
        ("a.csv", "id,input,expected\na,締切,c\n".encode("cp932"), "2: Not UTF-8"),
        ("a.csv", "id,input,expected\n" + "a,b,c\n" * 20_001, "20002: More than 20,000 rows"),
        ("a.jsonl", '\n{"id": "a", "input": "b", "expected": "c"}\n{"id": "d",}', "3: Not valid JSON"),
        ("a.jsonl", '\n{"id": "a", "input": "b", "expcted": "c"}', "2: Case `a`: Unknown key `expcted`"),
        ("a.jsonl", '{"id": "a", "id": "b"}', "1: `id` is given twice"),
        ("a.jsonl", '{"id": "\\ud83d"}', "1: A `\\u` escape gives half"),
        ("a.jsonl", '{"input": "a", "ideal": "b"}', "1: This is in another tool's format"),
        ("a.jsonl", "[" * 70 + "]" * 70, "1: Nested more than"),
        ("a.json", evals(entry(prompt="")), "3: The eval has no `prompt`"),
        ("a.json", evals(entry(expectations=[])), "3: The eval has no check"),
        (
            "a.json",
            evals(entry(expectations=[{"type": "regex", "value": "a"}])),
            "7: Item 1 of `expectations`",
        ),
        ("a.json", evals(entry(must_not=["x"])), "9: `must_not` is not part of the format"),
        ("a.json", evals(entry(files=["gone.csv"])), "10: `gone.csv` is not in the repository"),
        ("a.json", evals(entry(files=["../a"])), "10: Item 1 of `files` is not a path inside"),
        ("a.json", '[{"query": "a", "should_trigger": true}]', "1: Nothing says which skill"),
    ],
    ids=range(26),
)
def test_a_faulty_file_is_refused_with_its_line(path, content, message):
    with pytest.raises(FatalError) as caught:
        read(path, content)
    assert str(caught.value).startswith(f"{path}:{message}")


def test_evals_are_tied_to_the_skill_around_them():
    content = evals(
        entry(expected_output="A rating", assertions=[{"name": "n", "text": "Rates"}], files=["evals/in"]),
        {"id": "b", "prompt": "Go", "expected_output": "A rating", "notes": "Any"},
        skill_name="copied-from-elsewhere",
    )
    first, second = read(EVALS, content, {SKILL: skill(), f"{FOLDER}evals/in/a.txt": "text"})
    assert (first.id, first.skill, first.files) == ("triage-1", ["triage"], {"evals/in/a.txt": "text"})
    assert first.input[0].content == "unknown\n\nInput files: evals/in/a.txt"
    assert [check.rubric for check in first.checks] == [["Is careful"], ["Rates"]]
    assert second.checks[0].rubric == ["The result fits this description: A rating"]


def test_a_check_for_all_evals_is_refused_and_not_ignored():
    with pytest.raises(FatalError, match="`global_assertions` is not part of the format"):
        read(EVALS, evals(entry(), global_assertions=["Is polite"]), {SKILL: skill()})


def test_an_evals_files_may_be_written_in_it():
    [case] = read(EVALS, evals(entry(files=[{"path": "in/a.txt", "content": "text"}])), {SKILL: skill()})
    assert case.files == {"in/a.txt": "text"}


def test_a_rows_distance_and_structured_fields_reach_its_checks():
    rows = 'id,input,expected,grader,within,expected.tags\na,b,3,close_to,0.5,\nc,d,,,,"[1, ""x""]"\n'
    near, fields = (case.checks[0] for case in read("a.csv", rows))
    assert (near.close_to, near.within, fields.exact_match) == (3, 0.5, {"tags": [1, "x"]})


def test_a_plugins_case_may_be_one_yaml_file():
    graders = "graders:\n  - {type: llm, criteria: Is kind., focus: {path: a.md}, weight: 2}\n"
    [case] = read("evals/greet/case.yaml", f"execution: {{prompt: Hello}}\n{graders}")
    assert (case.id, case.input[0].content, case.paths) == ("greet", "Hello", [])
    assert [(each.rubric, each.weight) for each in case.checks] == [
        (["Judge only the file `a.md`.\nIs kind."], 2)
    ]


def test_an_eval_takes_a_cases_own_keys():
    content = evals(entry(critical=True, trials=7, known_failing="Not yet", name="N", expected_output="Why"))
    [case] = read(EVALS, content, {SKILL: skill()})
    assert (case.critical, case.trials, case.known_failing, case.description) == (
        True,
        7,
        "Not yet",
        "N: Why",
    )


@pytest.mark.parametrize(
    "keys",
    [
        {"assertions": [{"type": "not_contains", "text": "password"}]},
        {"anti_patterns": ["Guesses"]},
        {"graders": ["lint.py"]},
        {"should_trigger": "maybe"},
        {"extra_input_files": ["a.csv"]},
    ],
)
def test_what_a_judge_would_misread_or_never_see_is_refused(keys):
    with pytest.raises(FatalError, match=f"`{next(iter(keys))}`"):
        read(EVALS, evals(entry(**keys)), {SKILL: skill()})


@pytest.mark.parametrize("path", [f"{FOLDER}evals/trigger-eval.json", "evals/triage/queries.json"])
def test_a_trigger_set_checks_that_the_skill_loads_or_does_not(path):
    queries = [{"query": "Rate it", "should_trigger": True}, {"query": "Hello", "should_trigger": False}]
    files = {SKILL: skill(), "other/SKILL.md": skill(name="other")}
    wanted, unwanted = read(path, json.dumps(queries), files)
    assert (wanted.checks[0].skill_used, unwanted.checks[0].skill_not_used) == (["triage"], ["triage"])
    assert read(path, json.dumps(queries[::-1]), files) == [unwanted, wanted]


OTHER = ".agents/skills/other/"
FIXTURE = f"{FOLDER}evals/files/in.bin"
LOOKS_AROUND = """\
answer = repr([sorted(str(p) for p in pathlib.Path(".agents").rglob("*") if p.is_file()),
               [p.read_bytes() for p in pathlib.Path().glob("evals/files/*")]])
result = {"skills": ["triage", "other"], "files_read": []}
"""


@pytest.fixture
def two_skills(project):
    with FakeModel() as judge:
        judge.reply = lambda seen: json.dumps({"reason": "Fine.", "pass": True})
        files = {
            EVALS: evals(entry(files=["evals/files/in.bin"])),
            FIXTURE: b"\xff\0",
            f"{OTHER}SKILL.md": skill("Follow reference.md.", name="other"),
            f"{OTHER}evals/evals.json": evals(entry()),
            f"{OTHER}reference.md": "Rules.",
            **behaviour(LOOKS_AROUND),
        }
        project.judge = judge
        yield project.start(files, cases=".agents/skills/*/evals/evals.json", judge=judge.settings())


def answers(judge):
    return {json.loads(seen.user.partition("Record:\n")[2])["answer"] for seen in judge.seen}


def test_the_agent_gets_an_evals_files_and_never_sees_the_evals(two_skills):
    run = two_skills.write({SKILL: skill() + "More.\n"}).run().ends("pass")
    # The other skill's case loads this skill too, so it runs as well, without the file.
    assert [case["id"] for case in run.report["cases"]] == ["other-1", "triage-1"]
    visible = [f"{OTHER}SKILL.md", f"{OTHER}reference.md", SKILL]
    assert answers(two_skills.judge) == {repr([visible, files]) for files in ([], [b"\xff\0"])}


def test_a_new_eval_and_its_fixture_need_no_coverage(two_skills):
    more = evals(entry(), entry(id=2, files=["evals/files/new.txt"]))
    run = two_skills.write({f"{OTHER}evals/evals.json": more, f"{OTHER}evals/files/new.txt": "a"}).run()
    assert {case["id"] for case in run.ends("pass").report["cases"]} == {"other-2"}


def test_a_changed_fixture_changes_the_case_and_bases_stays_in_force(two_skills):
    run = two_skills.write({FIXTURE: b"\xfe\1", SKILL: skill() + "More.\n"}).run().ends("fail", "rules")
    assert run.finding("rules")["case"] == "triage-1"
    for name, has_heads in (("triage-1", False), ("triage-1 (edited)", True)):
        assert ("xfe" in str(run.case(name))) == has_heads


def test_naming_a_skills_own_file_as_a_fixture_does_not_excuse_it(two_skills):
    more = evals(entry(), entry(id=2, files=["reference.md"]))
    run = two_skills.write({f"{OTHER}evals/evals.json": more, f"{OTHER}reference.md": "No rules."}).run()
    assert run.ends("fail", "coverage").finding("coverage")["path"] == f"{OTHER}reference.md"
