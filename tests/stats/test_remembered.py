"""Memory that is out of date may cost calls, and never causes a finding."""

from dataclasses import replace
from functools import partial
from random import Random

import pytest

from benchmarks import noise_memory
from benchmarks.noise import CHANGES, coin
from tests.stats.scripted import BAD, CRASH, OK, Judged, case, many, trial


def recalling(was, count=2):
    return {"remembered": [replace(was, remembered=True)] * count}


@pytest.mark.parametrize(
    ("was", "now"),
    [
        (OK, trial(0.9)),
        (trial(usd=0.01), trial(usd=0.1)),
        (trial(ms=100), trial(ms=9000)),
        (trial(usd=0.01), trial(tokens=5)),
        (trial(tokens=5), OK),
        (BAD, OK),
    ],
)
@pytest.mark.parametrize("stale", [1, 10])
def test_a_change_on_both_sides_is_no_finding(was, now, stale):
    others = many(10, prefix="steady", **recalling(OK))
    judged = Judged(*many(stale, now, now, **recalling(was)), *others[: 11 - stale])
    assert judged.found == []
    assert not {"regressed", "improved"} & {each.status for each in judged.cases.values()}


def test_a_written_cost_limit_does_not_fail_on_memory_without_costs():
    priced = trial(usd=0.01)
    assert Judged(*many(3, priced, priced, **recalling(OK)), max_cost_increase=0.2).found == []


def test_errors_on_both_sides_are_no_finding():
    def flaky(random):
        return CRASH if random.random() < 0.1 else OK

    assert Judged(*many(20, flaky, flaky, **recalling(OK))).found == []


def test_memory_does_not_make_the_floor_unacceptable():
    now = [*many(8, BAD, BAD, **recalling(OK)), *many(2, prefix="fine", **recalling(OK))]
    assert Judged(*now).found == [("score", None, True)]


def test_memory_does_not_make_a_tolerated_drop_a_finding():
    cases = many(20, coin(0.8), coin(0.72), trials=10, **recalling(OK, 10))
    assert ("regression", None, True) not in Judged(*cases, max_score_drop=0.2).found


@pytest.mark.parametrize(
    ("was", "base", "head", "gate"),
    [
        (OK, OK, BAD, "regression"),
        (BAD, OK, BAD, "regression"),
        (OK, OK, trial(0.9999), "regression"),
        (trial(usd=1), trial(usd=1), trial(usd=2), "cost"),
        (trial(ms=500), trial(ms=500), trial(ms=5000), "latency"),
    ],
)
def test_a_real_change_is_confirmed_on_fresh_pairs(was, base, head, gate):
    judged = Judged(case("changed", base, head, **recalling(was)), *many(5, base, base, **recalling(base)))
    assert judged.found == [(gate, "changed", True)]
    assert [judged.cases[name].base.remembered for name in ("changed", "c0")] == [0, 2]


def test_a_miss_of_a_case_that_is_known_to_be_flaky_is_no_news():
    memory = recalling(OK, 5)["remembered"] + recalling(BAD, 5)["remembered"]
    assert Judged(case("flaky", OK, [OK, BAD], remembered=memory), *many(5, **recalling(OK))).calls == 12


@pytest.mark.slow
def test_the_usual_suite_is_cheaper_with_memory_and_still_blocked_when_worse():
    def measure(change, runs):
        return noise_memory.measure(partial(noise_memory.one_run, *CHANGES[change], 2), change, runs)

    blocked, calls = measure("none", 30)
    assert blocked <= 0.05
    assert calls < 200
    assert measure("one case breaks", 8)[0] == 1
    assert measure("one case halves", 30)[0] > 0.55
    assert measure("all drop 10 points", 6)[0] > 0.8


@pytest.mark.slow
def test_a_history_stops_small_steps():
    lost = [noise_memory.lost_until_stopped(Random(seed), with_history=True) for seed in range(5)]
    assert sum(each < noise_memory.STOPPED_BEFORE for each in lost) >= 4
