from tests.verdict.scripted import BAD, CRASH, OK, Judged, case, many, trial


def test_an_outage_on_head_is_one_error_and_nothing_else():
    run = Judged(*many(500, head=CRASH, critical=True), case("new", head=CRASH, added=True), min_score=1)
    assert run.found == [("error", None, False)]
    assert run.findings[0].message == (
        "2,502 trials of `c0`, `c1`, `c2` and 498 more errored on head: It crashed."
    )
    assert len(run.draws) == 1
    assert {row.state for row in run.rows.values()} == {"error"}
    assert run.decision.sensitivity[0].case_drop is None


def test_one_errored_trial_is_an_error_that_names_its_case():
    run = Judged(case("a", head=[OK, CRASH]), case("b"))
    assert run.found == [("error", "a", False)]
    head = run.cases["a"].head
    assert (run.cases["a"].status, head.trials, head.passed, head.errors, head.example) == (
        "error",
        2,
        1,
        1,
        CRASH,
    )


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
    assert len(run.draws) == 1


def test_a_stray_error_on_base_does_not_hide_a_regression():
    run = Judged(case("a", [CRASH] + [OK] * 99, BAD), *many(3))
    assert run.found == [("regression", "a", True), ("error", None, True)]


def test_errors_on_base_do_not_count_as_a_gain():
    assert ("score", None, False) in Judged(case("a", base=CRASH), case("b"), min_score_gain=0.2).found


def test_the_floor_fails_only_if_the_errored_trials_could_not_have_saved_it():
    cases = case("a", BAD, BAD), case("b", head=CRASH)
    assert Judged(*cases, min_score=0.5).found == [("error", "b", False)]
    assert Judged(*cases, min_score=0.6).found == [("score", None, False), ("error", "b", False)]


def test_an_outage_during_confirmation_stops_it_and_leaves_nothing_acceptable():
    run = Judged(case("a", head=[BAD] * 5 + [CRASH] * 99, critical=True), *many(3))
    assert run.found == [("critical", "a", False), ("error", "a", False)]
    assert run.cases["a"].head.trials < 12
