import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from agent_eval.authoring.importing.writing import as_yaml, write_new
from agent_eval.config.case_files import parse_cases
from agent_eval.config.cases import Case
from agent_eval.config.policies import meaning
from agent_eval.core.errors import FatalError
from agent_eval.repo.readers.yaml_reader import read_yaml
from tests.importing.conftest import jsonl
from tests.support.project import CHANGE_B, config

PIECES = ["no", "1.10", "1e3", "null", "true", "~", "{{x}}", "締切", " ", "\n", "\r", "\t", "\x85", "\ufeff"]
PIECES += [
    "# ",
    ": ",
    "- ",
    "'",
    '"',
    "\\",
    "---",
    "...",
    "*a",
    "&a",
    "!",
    "😀",
    "\u2028",
    "\0",
    ",",
    "?",
    "=",
]
texts = st.lists(st.sampled_from(PIECES) | st.text(min_size=1, max_size=3), min_size=1, max_size=5).map(
    "".join
)
values = st.recursive(
    texts | st.sampled_from(["", None, True, 0, -3, 1.1, 1e-7, 1e22]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=5,
)


@given(st.lists(st.tuples(texts, values), min_size=1, max_size=3), texts)
@example([("a\n\n", "\n"), ("  a\n", "1e3")], "\n- id: x")
def test_what_is_written_reads_back_the_same(rows, comment):
    cases = [
        {
            "id": text,
            "input": text,
            "checks": [
                {"exact_match": {text: value}},
                {"contains": [text]},
                {"regex": "a"},
                {"starts_with": text},
            ],
        }
        for text, value in rows
    ]
    read = parse_cases(read_yaml("cases.yml", as_yaml(cases, [comment]).encode()))
    assert [meaning(placed.case) for placed in read] == [meaning(Case.model_validate(case)) for case in cases]


def test_what_would_read_back_otherwise_is_not_written(imported):
    assert imported({"e.json": [{"inputs": {"q": "a"}, "outputs": {"n": {"<<": {"a": 1}}}}]}).is_refused(
        "cannot"
    )


def test_imported_cases_stop_change_b_and_are_never_overwritten(project):
    tests = jsonl({"vars": {"q": "unknown, deadline"}, "assert": [{"type": "equals", "value": "medium"}]})
    project.start({"tests.jsonl": tests, **config(cases="evals/imported.yml")})
    project.git("switch", "main")
    assert project.cli("import", "tests.jsonl", "--out", "evals/imported.yml").returncode == 0
    written = (project.path / "evals/imported.yml").read_text()
    project.commit().git("switch", "--create", "b")
    project.write(CHANGE_B).run().ends("fail", "regression", "score")

    project.write({"tests.jsonl": json.dumps({"input": "a", "ideal": "b"})})
    again = project.cli("import", "tests.jsonl", "--out", "evals/imported.yml")
    assert (again.returncode, (project.path / "evals/imported.yml").read_text()) == (2, written)


def test_an_import_that_cannot_write_its_cases_leaves_no_code_behind(tmp_path):
    (tmp_path / "cases.yml").write_text("Mine.")
    with pytest.raises(FatalError, match=r"cases\.yml: This file cannot be written"):
        write_new(tmp_path / "cases.yml", [{"id": "a", "checks": [{"regex": "a"}]}], [], {"rules.py": b""})
    assert [path.read_text() for path in tmp_path.iterdir()] == ["Mine."]
