"""Memory and replays may steer trials. They cause no finding, and stale memory hides none."""

from dataclasses import replace
from functools import partial
from random import Random

import pytest

from agent_eval.core.trial import Pair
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
    assert judged.cases["changed"].base.remembered == 0 < judged.cases["c0"].base.remembered


def test_a_miss_of_a_case_that_is_known_to_be_flaky_is_no_news():
    memory = recalling(OK, 5)["remembered"] + recalling(BAD, 5)["remembered"]
    judged = Judged(case("flaky", [OK, BAD], [OK, BAD], remembered=memory), *many(5, **recalling(OK)))
    assert judged.draws == []
    assert judged.calls == 12 + 3 + 1


@pytest.mark.parametrize("stale", [1, 20])
@pytest.mark.parametrize(
    ("was", "head"), [([OK, BAD], [OK, BAD]), ([trial(0.8)] * 2, trial(0.8)), ([BAD] * 10, [OK, BAD, BAD])]
)
def test_a_bad_day_in_memory_excuses_no_miss(was, head, stale):
    memory = [replace(each, remembered=True) for each in was]
    judged = Judged(*many(stale, OK, head, remembered=memory), *many(30, prefix="ok", **recalling(OK)))
    assert ("regression", "c0", True) in judged.found
    assert len(judged.decision.stale) >= stale


@pytest.mark.parametrize(
    ("was", "base", "head", "gate"),
    [
        (trial(ms=9000), trial(ms=600), trial(ms=9000), "latency"),
        (trial(ms=1400), trial(ms=1000), trial(ms=2000), "latency"),
        (trial(usd=2), trial(usd=1), trial(usd=2), "cost"),
        (trial(tokens=200), trial(tokens=100), trial(tokens=200), "cost"),
    ],
)
def test_a_slow_or_costly_day_in_memory_hides_no_rise(was, base, head, gate):
    assert Judged(*many(30, base, head, **recalling(was))).found == [(gate, None, True)]


@pytest.mark.parametrize("now", [BAD, trial(0.9), trial(ms=9000)])
@pytest.mark.parametrize("drifted", [1, 2, 4, 9])
def test_after_a_drift_a_harmless_change_costs_no_more_than_without_memory(now, drifted):
    cases = [*many(drifted, now, now, **recalling(OK)), *many(20 - drifted, prefix="ok", **recalling(OK))]
    judged = Judged(*cases, min_score=0)
    assert judged.found == []
    assert judged.calls <= 80


def noisy(random, ms):
    return trial(ms=ms * random.lognormvariate(0, 0.5))


@pytest.mark.parametrize(("was", "dropped"), [(3000, False), (12_000, True), (750, True)])
def test_noisy_latency_drops_memory_only_if_it_moved(was, dropped):
    def drops(seed):
        random, now = Random(f"memory {seed}"), partial(noisy, ms=3000)
        memories = ([replace(noisy(random, was), remembered=True) for _ in range(2)] for _ in range(30))
        cases = (case(f"c{n}", now, now, remembered=each) for n, each in enumerate(memories))
        return len(Judged(*cases, seed=seed).decision.stale) == 30

    assert sum(drops(seed) is dropped for seed in range(10)) >= 9


def test_memory_that_cannot_be_checked_is_not_believed():
    assert Judged(*many(5, CRASH, OK, **recalling(OK))).found == [("error", None, True)]


def replays(count, result=OK, **design):
    pair = Pair(result, replace(result, replayed=True))
    return many(count, result, result, prefix="same", unchanged=[pair] * 2, **design)


@pytest.mark.parametrize("result", [OK, BAD])
@pytest.mark.parametrize("critical", [False, True])
def test_unchanged_replays_are_free_and_no_evidence(result, critical):
    judged = Judged(*replays(5, result, critical=critical))
    assert (judged.found, judged.calls, len(judged.cases)) == ([], 0, 5)
    assert judged.decision.evaluated


def test_unchanged_replays_count_for_the_floor_and_are_not_run():
    judged = Judged(case("reached", OK, BAD, **recalling(OK)), *replays(5))
    assert judged.found == [("regression", "reached", True)]
    assert {key.id for draw in judged.draws for key in draw} == {"reached"}


def test_a_missed_floor_does_not_rest_on_replays():
    judged = Judged(case("reached"), *replays(5, BAD))
    assert judged.found == [("score", None, True)]
    assert len({key.id for draw in judged.draws for key in draw}) == 6


@pytest.mark.parametrize(("unchanged", "trials"), [(0, 2), (2, 3), (40, 5)])
def test_the_reached_cases_get_the_trials_that_replay_saved(unchanged, trials):
    assert Judged(*many(4, **recalling(OK)), *replays(unchanged)).cases["c0"].head.trials == trials


def test_the_time_of_a_replayed_trial_is_not_compared():
    slow = replace(trial(ms=9000), replayed=True)
    assert Judged(*many(5, OK, slow, **recalling(OK))).draws == []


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
