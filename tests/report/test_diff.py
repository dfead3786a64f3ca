import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from agent_eval.report import diff


def changes(base, head):
    return [line for line in diff.of_answers(base, head) if line[0] in "-+"]


def test_answers_are_shown_as_given():
    assert changes('{"a":19.9}', '```json\n{"a": 19.90}\n```') == [
        '- {"a":19.9}',
        "+ ```json",
        '+ {"a": 19.90}',
        "+ ```",
    ]


def test_a_long_line_of_json_is_compared_key_by_key():
    answer = '{"reason": "' + "x" * 70 + '", "price": %s, "currency": "EUR"}'
    assert changes(answer % "19.90", answer % "19.9") == ['- "price": 19.90,', '+ "price": 19.9,']


@pytest.mark.parametrize(("head", "shown"), [("a b\n", '"a b\\n"'), ("a b\n\n", '"a b\\n\\n"')])
def test_a_difference_in_white_space_alone_is_quoted(head, shown):
    assert changes("a b", head) == ['- "a b"', f"+ {shown}"]


def test_json_that_differs_only_in_spelling_is_shown_as_typed():
    assert changes('{"a": 1.10}', '{"a": 1.1}') == ['- {"a": 1.10}', '+ {"a": 1.1}']


@pytest.mark.parametrize("filler", ["same line\n", "One sentence. ", "同じ文。", "x"])
def test_one_change_deep_in_a_huge_answer_is_found(filler):
    found = changes(*(filler * 50_000 + f"{word}\n" + filler * 50_000 for word in ("yes", "nah")))
    assert [(line[0], line[-3:]) for line in found] == [("-", "yes"), ("+", "nah")]


def test_the_end_of_the_window_is_not_shown_as_a_change():
    lines = [f"line {number}" for number in range(1_000)]
    assert changes("\n".join([*lines, "a"]), "\n".join(["new", *lines, "b"])) == ["+ new"]


def test_a_rewritten_long_answer_shows_both_sides():
    assert {"- a", "+ b"} <= set(changes("a\n" * 500, "b\n" * 500))


@pytest.mark.parametrize("answer", ["[" * 100_000, "[" * 500 + "]" * 500, "9" * 10_000, '["\\ud800"]'])
def test_json_that_strains_the_parser_is_still_shown(answer):
    assert "\n".join(diff.of_answers("ok", answer)).encode().startswith(b"- ok\n+ ")


pieces = st.sampled_from(["a", " ", "\n", "あ", "。", ". B", "word " * 30, "長" * 70, "\u200b"])
answers = st.lists(pieces, max_size=30).map(lambda parts: f"<{''.join(parts)}>")


@settings(derandomize=True, max_examples=200, deadline=None)
@given(answers, answers)
def test_different_words_always_show_and_no_line_needs_scrolling(base, head):
    assert all(cell_len(line) <= diff.WIDTH + 2 for line in diff.of_answers(base, head))
    assert changes(base, head) or "".join(base.split()) == "".join(head.split())
