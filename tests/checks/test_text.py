import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_eval.core.errors import TrialError
from tests.support.grading import passes
from tests.support.loopback import Loopback


@pytest.mark.parametrize(
    ("check", "good", "bad"),
    [
        ({"exact_match": "8\n"}, " 8 ", "18"),
        ({"exact_match": "a\nb"}, "a\r\nb", "a b"),
        ({"exact_match": {"ok": True}}, '{"ok": true, "more": 1}', '{"ok": 1}'),
        ({"exact_match": {"n": 1}}, '{"n": 1.0}', '{"n": "1"}'),
        ({"exact_match": {"n": None}}, '{"n": null}', "{}"),
        ({"exact_match": {"a": {"b": [0]}}}, '{"a": {"b": [0]}}', '{"a": {"b": [false]}}'),
        ({"exact_match": {"a": 1}}, 'So:\n```json\n{"a": 1}\n```\nDone.', 'So: {"a": 1}'),
        ({"exact_match": {"a": 1}}, '```json {"a": 1}```', '```\n{"a": 1}\n```\n```\n{"a": 2}\n```'),
        ({"exact_match": {"a": 1}}, '{"a": 1}', "[" * 100_000),
        ({"contains": ["a", "b"]}, "b a", "a"),
        ({"contains": "Straße", "ignore_case": True}, "STRASSE", "road"),
        ({"not_contains": ["a", "b"]}, "c", "b"),
        ({"starts_with": "Yes"}, "\nYes.", "No. Yes."),
        ({"one_of": ["low", "medium"]}, " medium ", "medium or low"),
        ({"regex": r"^\d+$"}, " 12\n", "12a"),
        ({"not_regex": "rm -r?f"}, "ls", "then rm -rf"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_each_check_tells_good_from_bad(check, good, bad):
    assert passes(check, good) and not passes(check, bad)


@given(
    st.dictionaries(st.text(), st.text() | st.integers() | st.booleans(), min_size=1),
    st.sampled_from([None, 2]),
)
def test_any_object_matches_itself_in_a_fence(data, indent):
    assert passes({"exact_match": data}, f"Here:\n```json\n{json.dumps(data, indent=indent)}\n```")


@pytest.mark.parametrize("name", ["regex", "not_regex"])
def test_a_regex_that_runs_away_is_undecided(name, monkeypatch):
    monkeypatch.setattr("agent_eval.core.limits.REGEX_SECONDS", 0.05)
    with pytest.raises(TrialError, match="took more than"):
        passes({name: "(a|aa)+$"}, "a" * 200 + "b")


def test_json_schema_takes_the_fenced_block_and_fails_prose():
    check = {"json_schema": {"type": "object", "properties": {"id": {"pattern": "^A"}}, "required": ["id"]}}
    assert passes(check, '```json\n{"id": "A1"}\n```')
    assert not any(passes(check, answer) for answer in ('{"id": "B"}', "{}", "A1"))


@pytest.mark.parametrize("schema", [{"type": "objekt"}, {"items": {"requierd": ["a"]}}])
def test_a_schema_that_would_check_nothing_is_refused(schema):
    with pytest.raises(ValueError, match=r"objekt|Did you mean `required`"):
        passes({"json_schema": schema})


def test_a_schema_is_never_fetched():
    with Loopback() as server, pytest.raises(TrialError, match="leads outside"):
        passes({"json_schema": {"$ref": f"{server.url}/schema.json"}}, "{}")
    assert not server.requests


@pytest.mark.parametrize("answer", ['Here: ```json\n{"a": 1}\n```', 'Here:\n```json\n{"a": 1}``` Bye.'])
def test_a_fence_may_share_its_line(answer):
    assert passes({"exact_match": {"a": 1}}, answer)
    assert not passes({"exact_match": {"a": 1}}, f"{answer}\n{answer}")


def test_a_multiple_is_reckoned_in_decimals():
    check = {"json_schema": {"multipleOf": 0.01, "example": 1, "nullable": True, "readOnly": True}}
    assert [passes(check, answer) for answer in ("19.99", "0.001", "1e400")] == [True, False, False]
