from dataclasses import replace

import pytest

from agent_eval.core.trial import NOT_RUN, CaseKey
from tests.stats.scripted import BAD, CRASH, OK, Judged, case, many, trial


def test_an_outage_on_head_is_one_error_and_nothing_else():
    run = Judged(*many(500, head=CRASH, critical=True), case("new", head=CRASH, added=True), min_score=1)
    assert run.found == [("error", None, False)]
    assert run.findings[0].message == (
        "2,502 trials of `c0`, `c1`, `c2` and 498 more errored on head: It crashed."
    )
    assert len(run.draws) == 1
    assert {row.state for row in run.rows.values()} == {"error"}
    assert run.decision.sensitivity[0].case_drop is None


@pytest.mark.parametrize("side", ["base", "head"])
def test_a_stray_error_is_drawn_again_and_counted(side):
    run = Judged(case("a", **{side: [OK, CRASH] + [OK] * 99}), case("b"), min_score=1)
    assert run.found == []
    assert run.draws[1] == {CaseKey(None, "a"): 1}
    result, errored = run.cases["a"], getattr(run.cases["a"], side)
    assert (result.status, result.base.trials) == ("same", result.head.trials)
    assert (errored.errors, errored.redrawn, errored.redrawn_error, errored.outcomes[0].passed) == (
        1,
        1,
        CRASH.error,
        True,
    )
    assert {row.state for row in run.rows.values()} <= {"pass", "off", "not measured"}
    assert run.calls <= 50


def test_a_case_that_cannot_be_completed_is_an_error_after_few_redraws():
    run = Judged(case("a", head=CRASH), case("b"))
    assert run.found == [("error", "a", False)]
    head = run.cases["a"].head
    assert (run.cases["a"].status, head.trials, head.errors, head.redrawn) == ("error", 6, 6, 0)


@pytest.mark.parametrize("critical", [False, True])
def test_redraws_do_not_hide_one_case_that_now_crashes_often(critical):
    run = Judged(case("a", head=[CRASH] + [OK] * 5, critical=critical), *many(50))
    assert run.found == [("regression", None, not critical)]
    assert "against 0 on base, in `a`. The most common error:\nIt crashed." in run.findings[0].message
    assert run.cases["c0"].head.trials == 2


@pytest.mark.parametrize("critical", [False, True])
def test_errors_of_other_cases_on_base_do_not_hide_one_that_crashes_on_head(critical):
    strays = many(30, base=[CRASH] + [OK] * 999)
    run = Judged(case("a", head=[CRASH, OK], critical=critical), *strays)
    assert run.found == [("regression", None, not critical)]
    assert "against 0 on base, in `a`." in run.findings[0].message


def test_errors_that_are_as_frequent_on_base_are_no_finding():
    assert Judged(case("a", [OK, CRASH, OK], [CRASH, OK, OK]), case("b")).found == []


def test_cached_trials_do_not_wash_out_errors_on_head():
    script = [CRASH] + [replace(OK, reused=True)] * 60 + [CRASH, OK, OK] * 99
    assert Judged(case("a", head=script)).found == [("regression", None, True)]


def test_a_stray_error_from_the_cache_asks_for_no_more_trials_than_it_did_before():
    script = [CRASH] + [OK] * 999
    cached = [replace(each, reused=True) for each in script]
    assert Judged(case("a", head=cached)).draws == Judged(case("a", head=script)).draws


def test_a_failure_beside_an_error_on_base_still_counts():
    flaky = case("a", [CRASH] + [OK] * 999, [BAD] + [OK] * 999, critical=True)
    assert Judged(flaky, min_critical_pass_rate=1).found == [("critical", "a", True)]


def test_a_redrawn_error_does_not_count_as_a_pass_for_the_floor():
    run = Judged(case("a", BAD, [CRASH] + [BAD] * 999), case("b"), min_score=0.51)
    assert run.found == [("score", None, True)]


def test_a_stray_error_on_head_does_not_stop_a_broken_base_from_being_accepted():
    assert Judged(case("a", CRASH, [CRASH] + [OK] * 99), case("b")).found == [("error", None, True)]


def test_trials_that_did_not_run_are_not_redrawn_or_blamed_on_head():
    run = Judged(case("a", OK, [OK] + [NOT_RUN] * 9), case("b", NOT_RUN, NOT_RUN, critical=True), case("c"))
    assert run.found == [("error", None, False)]
    assert run.findings[0].message == "The run stopped before it finished `a`, `b`."
    assert len(run.draws) == 1
    counts = [(each.status, each.head.trials, each.head.errors) for each in run.cases.values()]
    assert counts == [("error", 1, 0), ("error", 0, 0), ("same", 2, 0)]


def test_base_alone_can_be_accepted_as_one_finding():
    assert Judged(*many(5, base=CRASH)).found == [("error", None, True)]


def test_base_cannot_be_accepted_while_head_errs_in_any_suite():
    run = Judged(case("a", base=CRASH), case("b", head=CRASH, suite="other"))
    assert run.found == [("error", None, False), ("error", "b", False)]


def test_head_is_judged_by_itself_where_base_is_broken():
    cases = case("a", CRASH, trial(0, ms=900), critical=True), case("new", CRASH, BAD, added=True)
    run = Judged(*cases, max_latency_ms=500)
    assert run.found == [
        ("critical", "a", False),
        ("score", None, False),
        ("score", "new", False),
        ("latency", "a", True),
        ("error", None, True),
    ]


def test_a_stray_error_on_base_does_not_hide_a_regression():
    run = Judged(case("a", [CRASH] + [OK] * 99, BAD), *many(3))
    assert run.found == [("regression", "a", True)]


def test_errors_on_base_do_not_count_as_a_gain():
    assert ("score", None, False) in Judged(case("a", base=CRASH), case("b"), min_score_gain=0.2).found


def test_the_floor_fails_only_if_the_errored_trials_could_not_have_saved_it():
    cases = case("a", BAD, BAD), case("b", head=CRASH)
    assert Judged(*cases, min_score=0.5).found == [("error", "b", False)]
    assert Judged(*cases, min_score=0.6).found == [("score", None, True), ("error", "b", False)]


def test_an_outage_during_confirmation_stops_it_and_leaves_nothing_acceptable():
    run = Judged(case("a", head=[BAD] * 5 + [CRASH] * 99, critical=True), *many(3))
    assert run.found == [("error", "a", False)]
    assert run.cases["a"].head.trials < 16


def test_the_critical_row_leaves_errored_trials_out_as_the_case_does():
    run = Judged(case("a", head=[CRASH] + [OK] * 99, critical=True), *many(3))
    head, row = run.cases["a"].head, run.rows["critical"]
    assert head.errors == 1
    assert (row.head, row.head_value) == (f"{head.passed}/{head.passed} trials", 1)
