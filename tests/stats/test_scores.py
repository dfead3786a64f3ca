import pytest

from agent_eval.core.trial import CaseKey, Grade
from benchmarks.noise import coin
from tests.stats.scripted import BAD, CRASH, OK, Judged, case, many, trial

MEETS_NEW_CHECK = trial(grades=(Grade("contains", True, "", added=True),))
FAILS_NEW_CHECK = trial(grades=(Grade("contains", False, "", added=True),))


def test_a_steady_suite_costs_only_the_screening_round():
    run = Judged(case("a"), case("b", critical=True, suite="other"))
    assert run.found == []
    assert run.draws == [{CaseKey(None, "a"): 2, CaseKey("other", "b"): 5}]


def test_a_broken_critical_case_cannot_be_accepted():
    run = Judged(case("a", head=BAD, critical=True), *many(3))
    assert run.found == [("critical", "a", False), ("regression", "a", False)]
    assert run.findings[0].message == "`a` passed 0 of 9 trials on head and 9 of 9 on base."
    result = run.cases["a"]
    assert (result.status, result.base.outcomes[0].passed, result.head.outcomes[0].passed) == (
        "regressed",
        True,
        False,
    )
    assert (run.rows["critical"].state, run.rows["critical"].head) == ("fail", "0/9 trials")


def test_every_one_of_many_broken_critical_cases_is_confirmed_in_few_draws():
    run = Judged(
        *many(60, head=BAD, critical=True), *many(60, head=BAD, critical=True, prefix="d", suite="s")
    )
    assert not any(finding.acceptable for finding in run.findings)
    assert {result.status for result in run.cases.values()} == {"regressed"}
    assert len(run.draws) <= 3


@pytest.mark.parametrize(
    ("script", "minimum", "blocked"),
    [
        (BAD, 0.8, True),
        ([OK, BAD], 0.8, True),
        ([OK, BAD], 0.3, False),
        ([BAD] + [OK] * 9, 0.8, False),
        ([BAD] + [OK] * 9, 0.99, True),
        ([BAD] + [OK] * 999, 1, True),
        (BAD, 0, False),
    ],
)
def test_a_critical_case_that_is_no_worse_than_base_is_held_to_its_pass_rate(script, minimum, blocked):
    run = Judged(case("a", script, script, critical=True), *many(3), min_critical_pass_rate=minimum)
    assert run.found == ([("critical", "a", True)] if blocked else [])


def test_one_failed_critical_trial_starts_a_long_search_and_does_not_block():
    script = [BAD] + [OK] * 999
    run = Judged(case("a", head=script, critical=True), case("b", head=script), *many(3))
    assert run.found == []
    assert run.cases["a"].status == "unstable"
    assert run.cases["a"].head.trials > 3 * run.cases["b"].head.trials


def test_a_critical_case_that_stays_above_its_pass_rate_can_still_regress():
    run = Judged(case("a", head=[BAD] + [OK] * 5, critical=True), *many(3))
    assert run.found == [("critical", "a", False), ("regression", "a", False)]


def test_a_critical_case_that_fails_a_new_check_only_on_head_has_regressed():
    run = Judged(
        case("a", MEETS_NEW_CHECK, [FAILS_NEW_CHECK, MEETS_NEW_CHECK, MEETS_NEW_CHECK], critical=True)
    )
    assert run.found == [("critical", "a", False), ("regression", "a", False)]


def test_a_gain_elsewhere_does_not_offset_a_case():
    run = Judged(case("a", head=BAD), case("b", base=BAD), *many(2))
    assert run.found == [("regression", "a", True)]
    assert [result.status for result in run.cases.values()] == ["regressed", "improved", "same", "same"]


def test_a_lucky_start_is_not_an_improvement():
    assert Judged(case("a", [BAD, BAD, OK, OK]), *many(3)).cases["a"].status != "improved"


def test_a_small_steady_loss_of_score_is_a_regression():
    run = Judged(case("a", head=trial(0.98)))
    assert run.found == [("regression", "a", True)]
    assert "0.98 against 1.00" in run.findings[0].message


def test_rounding_is_not_a_regression():
    assert Judged(*many(5, trial(0.4 + 0.2), trial(0.6)), case("a")).calls == 24


def test_a_broad_drop_is_found_beside_an_acceptable_broken_case():
    run = Judged(case("a", head=BAD), *many(200, head=coin(0.93)))
    assert {("regression", "a", True), ("regression", None, True)} <= set(run.found)


def test_one_broken_case_is_not_reported_again_as_the_suite():
    assert Judged(case("a", head=BAD), *many(3)).found == [("regression", "a", True)]


@pytest.mark.parametrize(("allowed", "blocked"), [(0.03, True), (0.12, False)])
def test_max_score_drop_lets_a_small_confirmed_drop_through(allowed, blocked):
    run = Judged(*many(200, head=coin(0.93)), max_score_drop=allowed)
    assert (("regression", None, True) in run.found) == blocked


def test_the_floor_weighs_cases_and_not_trials():
    assert Judged(case("a", weight=3), case("b", BAD, BAD, trials=20), min_score=0.75).found == []
    run = Judged(case("a", trials=20), case("b", BAD, BAD, weight=3))
    assert run.found == [("score", None, True)]
    assert run.findings[0].message == (
        "Head's mean score is 0.25, under the `min_score` of 0.50. Base is under it too, at 0.25."
    )


def test_a_fall_through_the_floor_cannot_be_accepted():
    assert Judged(case("a", head=BAD)).found == [("score", None, False), ("regression", "a", True)]


def test_skipped_cases_do_not_run_while_the_others_meet_the_floor():
    assert list(Judged(case("a"), *many(4, BAD, BAD, skipped=True)).cases) == ["a"]


@pytest.mark.parametrize("weak", [0.4, 0.8])
def test_skipped_cases_run_when_the_others_are_under_the_floor_or_never_pass(weak):
    run = Judged(case("a", trial(0.2), trial(weak)), *many(4, skipped=True))
    assert (run.found, len(run.cases)) == ([], 5)


def test_the_whole_suite_can_be_under_the_floor():
    run = Judged(case("a", BAD, BAD), *many(4, BAD, BAD, skipped=True), case("b", skipped=True))
    assert run.found == [("score", None, True)]
    assert "0.17" in run.findings[0].message


@pytest.mark.parametrize("rate", [0.47, 0.5, 0.52])
def test_noise_around_the_floor_rarely_blocks_and_can_be_accepted(rate):
    runs = [Judged(*many(6, coin(rate), coin(rate)), seed=seed) for seed in range(30)]
    assert sum(bool(run.found) for run in runs) <= 3
    assert all(finding.acceptable for run in runs for finding in run.findings)


def test_a_mean_that_misses_the_floor_by_noise_says_so():
    run = Judged(*many(6, [BAD, OK], [BAD, OK]), min_score=0.55)
    assert run.found == []
    assert (run.rows["score"].head, run.rows["score"].limit) == ("0.50", "at least 0.55 (within noise)")


def test_a_steady_score_just_under_the_floor_is_not_noise():
    assert Judged(case("a"), case("b", BAD, BAD), min_score=0.501).found == [("score", None, True)]


def test_a_tolerated_drop_does_not_pass_the_floor_as_noise():
    run = Judged(*many(20, trial(0.9), [trial(0.1), trial(0.88)]), case("a", weight=0.01), max_score_drop=1)
    assert ("score", None, True) in run.found


def test_a_few_skipped_cases_show_that_a_large_suite_meets_the_floor():
    run = Judged(
        *many(17, trial(0.2), trial(0.4)), *many(280, coin(0.85), coin(0.85), skipped=True, prefix="s")
    )
    assert run.found == []
    assert len(run.cases) <= 17 + 20
    assert run.rows["score"].head_value > 0.7


def test_a_few_skipped_cases_show_that_a_large_suite_is_under_the_floor():
    run = Judged(case("a", BAD, BAD), *many(280, BAD, BAD, skipped=True))
    assert run.found == [("score", None, True)]
    assert "It is estimated with 40 of 280 skipped cases." in run.findings[0].message


def test_only_a_change_that_is_worse_pays_for_every_skipped_case():
    skipped = many(100, coin(0.5), coin(0.5), skipped=True)
    assert len(Judged(case("a", BAD, BAD), *skipped).cases) == 41
    assert len(Judged(case("a", OK, BAD), *skipped).cases) == 101


def test_skipped_cases_are_judged_by_the_floor_alone():
    odd = case("errs", CRASH, CRASH, skipped=True), case("slow", OK, trial(0, ms=900), skipped=True)
    run = Judged(case("a", trial(0.2), trial(0.4)), *odd, *many(6, skipped=True), max_latency_ms=500)
    assert run.found == []
    assert "error" not in {row.state for row in run.rows.values()} | {c.status for c in run.cases.values()}


def test_a_floor_that_depends_on_skipped_cases_with_errors_is_an_error():
    run = Judged(case("a", BAD, BAD), case("b", BAD, [OK, BAD, BAD]), *many(9, head=CRASH, skipped=True))
    assert run.found == [("error", None, False)]


def _graded(**passes):
    grades = tuple(Grade(name, each, "") for name, results in passes.items() for each in results)
    return trial(sum(grade.passed for grade in grades) / len(grades), grades=grades)


@pytest.mark.parametrize(
    ("passes", "works"),
    [
        ({"rubric": [True] * 5 + [False] * 2}, True),
        ({"contains": [True], "not_contains": [False]}, True),
        ({"rubric": [True, False]}, False),
        (
            {"contains": [False], "not_regex": [True], "tool_not_called": [True], "max_cost_usd": [True]},
            False,
        ),
    ],
)
def test_a_trial_that_passes_most_positive_checks_shows_that_the_agent_works(passes, works):
    graded = _graded(**passes)
    assert Judged(*many(6, graded, graded)).found == ([] if works else [("score", None, True)])


def test_skipped_cases_do_not_dilute_a_demanded_gain():
    assert Judged(case("a", BAD, trial(0.4)), *many(9, skipped=True), min_score_gain=0.3).found == []


@pytest.mark.parametrize("floor", [0, 0.5])
def test_a_run_in_which_no_trial_passes_is_not_green(floor):
    run = Judged(*many(5, trial(0.5), trial(0.5)), min_score=floor)
    assert run.found == [("score", None, True)]
    assert run.findings[0].message == "Head passed none of its 20 trials, and neither did base."


def test_an_unlucky_start_is_not_a_run_without_a_pass():
    script = [trial(0.8)] * 6 + [OK]
    assert Judged(case("a", script, script)).found == []


def test_an_unlucky_start_does_not_miss_the_floor():
    script = [BAD, BAD] + [OK] * 99
    assert Judged(case("a", script, script)).found == []


def test_a_lucky_start_does_not_reach_the_floor():
    script = [OK, BAD] + [BAD] * 99
    assert Judged(case("a", script, script)).found == [("score", None, True)]


def test_following_up_suspects_does_not_invent_a_gain():
    run = Judged(*many(400, coin(0.5), coin(0.5)), min_score=0, min_score_gain=0.08)
    assert run.found == [("score", None, False)]


def test_a_real_gain_meets_the_demand():
    assert Judged(case("a", base=BAD), case("b"), min_score_gain=0.5).found == []


@pytest.mark.parametrize("gates", [{"min_score": 0.6}, {"min_score_gain": 0.1}])
def test_added_cases_cannot_lift_the_mean(gates):
    run = Judged(case("a"), case("b", BAD, BAD), *many(20, base=BAD, added=True), **gates)
    assert run.found == [("score", None, "min_score" in gates)]


def test_added_cases_take_no_sensitivity_from_existing_ones():
    alone = Judged(case("a", head=BAD))
    flooded = Judged(
        case("a", head=BAD), *many(300, head=BAD, added=True, known_failing="later", suite="new")
    )
    assert flooded.cases["a"] == alone.cases["a"]


@pytest.mark.parametrize(
    ("head", "passes"), [(BAD, False), ([OK, BAD, BAD], False), ([BAD, BAD] + [OK] * 30, True), (OK, True)]
)
def test_an_added_case_must_pass_most_trials(head, passes):
    run = Judged(case("old"), case("new", BAD, head, added=True))
    assert run.found == ([] if passes else [("score", "new", False)])


def test_an_added_check_must_pass_most_trials():
    assert Judged(case("a", FAILS_NEW_CHECK, FAILS_NEW_CHECK)).found == [("score", "a", False)]
    assert Judged(case("a", FAILS_NEW_CHECK, MEETS_NEW_CHECK)).found == []


def test_known_failing_is_out_of_critical_and_score_but_can_regress():
    excused = {"critical": True, "known_failing": "not taught yet"}
    assert Judged(case("a", BAD, BAD, added=True, **excused)).found == []
    assert Judged(case("a", OK, BAD, **excused)).found == [("regression", "a", True)]


def test_a_demanded_gain_is_missed_where_no_case_counts():
    run = Judged(case("a", BAD, OK, known_failing="Not yet."), min_score_gain=0.1)
    assert [(each.kind, each.acceptable) for each in run.findings] == [("no-gain", False)]
