"""Answers that changed though they still pass."""

from random import Random

import pytest

from agent_eval.core.transcript import Transcript
from agent_eval.core.trial import CaseKey, Pair, Trial
from agent_eval.run.explaining.changed_answers import changed_answers

KEY = CaseKey(None, "case")
SORRY = ["I am sorry, there is no refund.", "I am very sorry, there is no refund."]


def pairs(base, head):
    sides = (
        [Trial.of(Transcript.of(text), passed=text != "wrong") for text in side] for side in (base, head)
    )
    return list(map(Pair, *sides))


@pytest.mark.parametrize(
    ("base", "head", "changed"),
    [
        (["It costs 19.90."] * 2, ["It costs 19.9."] * 2, True),
        (["a before b"] * 2, ["b before a"] * 2, True),
        (["返金できません"] * 2, ["返金します"] * 2, True),
        (SORRY, ["Credit only!", "Store credit only!"], True),
        (SORRY, ["I am so sorry, there is no refund."] * 2, False),
        (["yes"] * 2, ["yes\n"] * 2, False),
        (["yes"] * 2, ["yes", "sure"], False),
        (["yes"] * 3, ["sure", "sure", "wrong"], False),
        (["yes"], ["sure"], False),
    ],
)
def test_a_change_counts_only_beyond_bases_own_variation(base, head, changed):
    assert (KEY in changed_answers({KEY: pairs(base, head)})) == changed


@pytest.mark.parametrize("phrasings", [2, 3, 10])
def test_an_unchanged_agent_with_a_few_phrasings_shows_only_the_real_change(phrasings):
    random, answers = Random(0), [f"There is no refund, reason {number}." for number in range(phrasings)]
    history = {
        CaseKey(None, str(number)): pairs(random.choices(answers, k=2), random.choices(answers, k=2))
        for number in range(200)
    }
    assert list(changed_answers(history | {KEY: pairs(answers[:1] * 2, ["Credit only"] * 2)})) == [KEY]
