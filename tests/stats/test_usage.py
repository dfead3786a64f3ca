import pytest

from tests.stats.scripted import OK, Judged, case, many, trial

CHEAP, DEAR = trial(usd=0.01), trial(usd=0.03)


@pytest.mark.parametrize(
    ("base", "head", "gate", "figures"),
    [
        (CHEAP, DEAR, "cost", "from $0.01 to $0.03 a trial (+200%)"),
        (trial(usd=0), DEAR, "cost", "from $0.00 to $0.03 a trial,"),
        (trial(usd=1e-8), trial(usd=3e-8), "cost", "from $0.00000001 to $0.00000003"),
        (trial(tokens=100), trial(tokens=300), "cost", "from 100 tokens to 300 tokens"),
        ([CHEAP, OK, CHEAP], [DEAR, DEAR, OK], "cost", "from $0.01 to $0.03"),
        (trial(ms=40), trial(ms=1040), "latency", "from 40 ms to 1,040 ms"),
    ],
)
def test_a_rise_in_a_single_case_is_confirmed(base, head, gate, figures):
    run = Judged(case("a", base, head))
    assert run.found == [(gate, "a", True)]
    assert figures in run.findings[0].message
    assert run.rows[gate].state == "fail"


@pytest.mark.parametrize(
    ("base", "head"),
    [
        (trial(usd=0.7), trial(usd=1.05)),
        (trial(usd=0), trial(usd=0)),
        (trial(ms=10), trial(ms=250)),
        (trial(ms=2000), trial(ms=2900)),
        (trial(ms=900), [trial(ms=1e6)] + [trial(ms=900)] * 9),
        (OK, DEAR),
    ],
)
def test_a_rise_within_the_limit_or_an_outlier_passes(base, head):
    assert Judged(*many(3, base, head)).found == []


def test_a_dearer_suite_is_one_finding_and_a_case_beyond_it_another():
    run = Judged(*many(30, CHEAP, DEAR), case("worst", CHEAP, trial(usd=1)))
    assert run.found == [("cost", "worst", True), ("cost", None, True)]
    assert run.cases["c0"].head.trials <= 4


def test_one_dear_case_is_named_though_the_suite_got_cheaper():
    assert Judged(case("a", CHEAP, DEAR), *many(5, DEAR, CHEAP)).found == [("cost", "a", True)]


def test_added_cases_meet_absolute_limits_only():
    cases = case("old", CHEAP, CHEAP), case("new", CHEAP, trial(usd=0.03, ms=5000), added=True)
    assert Judged(*cases).found == []
    run = Judged(*cases, max_cost_usd=0.02, max_latency_ms=1000)
    assert run.found == [("cost", "new", True), ("latency", "new", True)]


def test_both_limits_on_one_case_are_one_finding():
    assert Judged(case("a", CHEAP, DEAR), max_cost_usd=0.02).found == [("cost", "a", True)]


def test_a_gate_that_is_off_asks_for_nothing():
    run = Judged(case("a", CHEAP, trial(ms=9000)), max_cost_increase="off", max_latency_increase="off")
    assert (run.found, run.calls, run.rows["cost"].state, run.rows["latency"].state) == ([], 4, "off", "off")


def test_unknown_cost_is_not_measured_by_default():
    run = Judged(case("a"))
    assert (run.found, run.rows["cost"].state, run.cases["a"].head.cost_usd) == ([], "not measured", None)


@pytest.mark.parametrize(
    ("base", "head", "gates"),
    [
        (OK, OK, {"max_cost_increase": 0.5}),
        (OK, OK, {"max_cost_usd": 1}),
        (trial(tokens=5), trial(tokens=5), {"max_cost_usd": 1}),
        (CHEAP, OK, {}),
        (trial(usd=0), OK, {}),
        (trial(usd=0.01, tokens=5), trial(tokens=5), {}),
        (trial(tokens=5), OK, {}),
    ],
)
def test_cost_that_is_needed_and_unknown_is_an_error(base, head, gates):
    run = Judged(case("a", base, head), *many(3, CHEAP, CHEAP), **gates)
    assert run.found == [("error", None, False)]
    assert run.rows["cost"].state == "error"


def test_tokens_stand_in_for_a_written_increase():
    run = Judged(case("a", trial(tokens=5), trial(tokens=5)), max_cost_increase=0.2)
    assert (run.found, run.rows["cost"].state) == ([], "pass")


def test_a_written_increase_with_a_cost_on_head_alone_can_be_accepted():
    assert Judged(case("a", OK, CHEAP), max_cost_increase=0.2).found == [("error", None, True)]
