"""An agent without noise leaves no room for luck: each change past a limit is named, however small."""

import pytest

from tests.stats.scripted import Judged, many, trial

USUAL = trial(usd=0.01, ms=1000)
CHANGES = {
    "breaks": (trial(0, usd=0.01, ms=1000), "regression"),
    "one of four checks fails": (trial(0.75, usd=0.01, ms=1000), "regression"),
    "a check of little weight fails": (trial(0.9999, usd=0.01, ms=1000), "regression"),
    "cost doubles": (trial(usd=0.02, ms=1000), "cost"),
    "cost just passes its limit": (trial(usd=0.01501, ms=1000), "cost"),
    "latency just passes its limit": (trial(usd=0.01, ms=1501), "latency"),
}


def judged(changed, count, head, trials):
    others = many(count - changed, USUAL, USUAL, trials=trials, prefix="same")
    return Judged(*many(changed, USUAL, head, trials=trials), *others, min_score=0)


@pytest.mark.parametrize("name", CHANGES)
@pytest.mark.parametrize(("count", "trials"), [(1, 1), (1, 2), (2, 1), (2, 2), (20, 10), (500, 2)])
def test_one_changed_case_is_named(name, count, trials):
    head, gate = CHANGES[name]
    assert judged(1, count, head, trials).found == [(gate, "c0", True)]


@pytest.mark.parametrize("name", CHANGES)
@pytest.mark.parametrize("trials", [1, 2])
def test_any_share_of_changed_cases_fails_its_gate(name, trials):
    head, gate = CHANGES[name]
    for count in (2, 3, 10):
        for changed in range(2, count + 1):
            assert {found[0] for found in judged(changed, count, head, trials).found} == {gate}
