import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from agent_eval.core import limits
from agent_eval.core.errors import FatalError
from agent_eval.core.schema import with_json_literals
from agent_eval.repo.readers.yaml_reader import read_yaml

TEXT = st.text(st.characters(exclude_categories=["Cs"])).filter(lambda text: text != "<<")
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXT,
    lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner),
    max_leaves=10,
)


def read(text):
    return read_yaml("a.yml", text.encode() if isinstance(text, str) else text)


def refusal(text):
    with pytest.raises(FatalError) as caught:
        read(text)
    assert caught.value.path == "a.yml" and caught.value.fix
    return caught.value


@pytest.mark.parametrize("word", ["no", "1.10", "0123", "12:30", "2026-01-02", "~", "0x1F", "1_000", ".inf"])
def test_scalars_stay_as_typed(word):
    assert read(f"key: {word}").data == {"key": word}


def test_only_json_literals_gain_a_type():
    data = read("{a: 1, b: '1', c: true, d: yes, e: null, f: 0123, g: 1.5, h: !!str 2}").data
    expected = {"a": 1, "b": "1", "c": True, "d": "yes", "e": None, "f": "0123", "g": 1.5, "h": "2"}
    assert json.dumps(with_json_literals(data)) == json.dumps(expected)


@pytest.mark.slow
@given(st.dictionaries(TEXT, JSON))
def test_what_yaml_writes_reads_back(data):
    assert with_json_literals(read(yaml.safe_dump(data)).data) == data


@given(st.text("ab:- \n[]{}&*!|>'\"#,?%@`\t", max_size=30))
def test_any_text_is_read_or_refused_with_a_place(text):
    try:
        assert read(text).path == "a.yml"
    except FatalError as problem:
        assert problem.line >= 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_files_saved_on_windows(encoding):
    assert read("a: |\r\n  締切\r\n  b\r\n".encode(encoding)).data == {"a": "締切\nb\n"}


@pytest.mark.parametrize(("encoding", "line"), [("shift_jis", 2), ("utf-16", 1)])
def test_another_encoding_is_refused(encoding, line):
    problem = refusal("a: b\nc: 締切".encode(encoding))
    assert (problem.line, problem.fix) == (line, "Save it as UTF-8.")


@pytest.mark.slow
@given(st.dictionaries(TEXT.filter(lambda key: len(key) < 50), JSON), st.sampled_from([None, 2]))
def test_json_is_yaml(data, indent):
    data = {"😀": ["\\ud83d 😀", data]}
    assert with_json_literals(read(json.dumps(data, indent=indent)).data) == data


def test_escapes_count_only_in_double_quotes():
    pair = r"\ud83d\ude00"
    text = f'締切😀: {pair}\nb: \'{pair}\'\nc: "{pair}"\nd: |-\n  "{pair}"\n'
    assert read(text).data == {"締切😀": pair, "b": pair, "c": "😀", "d": f'"{pair}"'}
    assert refusal(f'a: "{pair}"\nb: "\\ud83d"').line == 2


@pytest.mark.parametrize(
    ("value", "cut"),
    [
        ("Close issue #12 today", "#12 today"),
        ("締切😀 #general", "#general"),
        ("Order # 12", "# 12"),
        ("low # a comment", None),
        ("low  #comment", None),
        ("true #comment", None),
        ("'Close issue #12' #comment", None),
        ("C# and F#", None),
    ],
)
def test_a_comment_that_looks_like_text_is_noted(value, cut):
    assert read(f"\ufeffa: 締切😀\r\nb: {value}\r\n").cut == ({("b",): cut} if cut else {})


def test_anchors_and_merges():
    data = read("base: &b {x: 1, y: 2}\nother:\n  <<: *b\n  y: 3\n").data
    assert data["other"] == {"x": "1", "y": "3"}


def test_document_markers_around_one_document():
    assert read("---\na: b\n---\n").data == {"a": "b"}


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("a: 1\nb: 2\na: 3\n", 3, "first on line 1"),
        ("a: 1\n---\nb: 2\n", 3, "second YAML document"),
        ("a: b\nc: !drafts/x\n", 2, "tag"),
        ("a: b\nc: {{x}}\n", 2, "key must be text"),
        ("a: &a [*a]\n", 1, "no finished anchor"),
        ("a: b\nc: d: e\n", 2, "Not valid YAML"),
    ],
)
def test_faults_are_placed(text, line, words):
    problem = refusal(text)
    assert problem.line == line and words in problem.cause


def test_aliases_cannot_multiply_values_text_or_depth():
    def chain(first, count, item):
        return f"k0: &k0 {first}\n" + "".join(f"k{n}: &k{n} {item(f'*k{n - 1}')}\n" for n in range(1, count))

    assert "aliases" in refusal(chain("x", 30, lambda alias: f"[{alias}, {alias}, {alias}]")).cause
    assert "aliases" in refusal(chain("x" * 100_000, 12, lambda alias: f"[{alias}, {alias}]")).cause
    assert "Nested" in refusal(chain("x", limits.NESTING + 2, lambda alias: f"[{alias}]")).cause
