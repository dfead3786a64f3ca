import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_eval.models.thoughts import without_thoughts
from tests.support.fake_model import Say


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("<think>medium or low?</think>\nlow", "low"),
        ("medium or low?\n</think>\n\nlow", "low"),
        ("medium?</think>low", "low"),
        ("<thinking>medium</think>?</thinking>low", "low"),
        ("<thought>medium?</thought>low", "low"),
        ("[THINK]medium?[/THINK]low", "low"),
        ("<seed:think>medium?</seed:think>low", "low"),
        ("◁think▷medium?◁/think▷low", "low"),
        ("\n<think>a `stray</think>low`", "low`"),
        ("<think>a</think><think>b</think> low", "low"),
        ("First.\n<think>medium?</think>Second.", "First.\nSecond."),
        ("<think>medium, and then the limit was rea", ""),
        ('<think>{"pass": false}</think>{"pass": true}', '{"pass": true}'),
        ("<|channel|>analysis<|message|>medium?<|end|><|channel|>final<|message|>low<|return|>", "low"),
    ],
)
def test_thoughts_are_dropped(reply, answer):
    assert without_thoughts(reply) == answer


@pytest.mark.parametrize(
    "reply",
    [
        " Close it with `</think>`.\n",
        "Like this:\n```\n<think>a</think>\n```",
        "A <think> tag opens the reasoning.",
        '{"reason": "It wrote </think> twice.", "pass": false}',
    ],
)
def test_an_answer_that_quotes_a_tag_is_kept(reply):
    assert without_thoughts(reply) == reply


WORDS = st.text('ab `\n{}"<>', max_size=30)


@given(WORDS, WORDS)
def test_whatever_was_thought_only_the_answer_is_left(thought, answer):
    assert without_thoughts(f"<think>{thought}</think>{answer}") == answer.strip()


def test_a_reply_that_is_cut_off_in_its_thoughts_has_no_answer(api, server, connect):
    server.reply = lambda seen: Say("<think>medium, or", stop="truncated")
    reply = connect(api).ask("", "Rate it.", timeout_s=20)
    assert reply.text == "" and "token limit" in reply.gave_up
