"""Each gate, through the real command line."""

import pytest

from tests.support.project import CHANGE_B, CRITICAL, HARMLESS, ORDINARY, RULE, SKILL, behaviour, cases, skill

GUARD = [{"file": SKILL, "contains": RULE}]


def test_change_b_passes_the_guard_and_is_stopped_at_its_line(project):
    run = (
        project.start(guards=GUARD, concurrency=8)
        .write(CHANGE_B)
        .run()
        .ends("fail", "critical", "regression")
    )
    finding = run.finding("critical")
    assert (finding["case"], finding["path"], finding["line"]) == ("unknown-near-deadline", SKILL, 6)
    assert run.report["accept_token"] is None


def test_change_a_is_stopped_before_any_call(project):
    run = project.start(guards=GUARD).write({SKILL: skill("")}).run().ends("fail", "guard")
    assert run.report["agent_calls"] == 0


def test_a_guard_on_a_missing_file_fails_even_when_negated(project):
    project.start(guards=[{"file": "gone.md", "not_contains": "x"}]).write(HARMLESS).run().ends(
        "fail", "guard"
    )


def test_a_guard_command_sees_head_and_shows_its_output(project):
    project.start(guards=[{"run": f"! grep 'That is all' {SKILL}"}]).write(HARMLESS)
    assert "That is all." in project.run().ends("fail", "guard").finding("guard")["message"]
    project.plan().ends("pass")


def test_a_harmless_edit_is_evaluated_as_planned(project):
    plan = project.start(concurrency=8).write(HARMLESS).plan().ends("pass").report
    run = project.run().ends("pass").report
    assert (plan["evaluated"], plan["agent_calls"], run["evaluated"]) == (False, 0, True)
    assert plan["suites"][0]["calls"] == 14 <= run["agent_calls"]


def test_an_unrelated_edit_calls_nothing_unless_all_is_asked(project):
    report = project.start().write({"README.md": "new"}).run().ends("pass").report
    assert (report["evaluated"], report["agent_calls"], report["changed"]) == (False, 0, [])
    assert project.run("--all").ends("pass").report["evaluated"]


def test_a_gain_in_one_case_does_not_hide_a_loss_in_another(project):
    suite = cases(*({"id": name, "input": name, "expected": "ok"} for name in "abc"))
    project.start(suite | behaviour("answer = 'no' if text == 'a' else 'ok'"))
    run = project.write(behaviour("answer = 'no' if text == 'b' else 'ok'")).run().ends("fail", "regression")
    assert [run.case(name)["status"] for name in "bc"] == ["regressed", "same"]


def test_the_floor_holds_when_both_sides_are_bad(project):
    project.start(cases({"id": "a", "input": "x", "expected": "never"})).write(HARMLESS).run().ends(
        "fail", "score"
    )


def test_a_trials_score_is_the_weighted_mean_of_its_checks(project):
    checks = [{"contains": "low", "weight": 3}, {"contains": "never"}]
    project.start(cases({"id": "a", "input": "x", "checks": checks}, ORDINARY))
    run = project.write(HARMLESS).run().ends("pass")
    assert (run.case("a")["head"]["passed"], run.case("a")["head"]["score"]) == (0, 0.75)


@pytest.mark.parametrize("unit", ["cost_usd", "input_tokens"])
def test_a_dearer_head(project, unit):
    project.start(behaviour(f"result = {{{unit!r}: 1}}"), max_spend_usd=1000)
    project.write(behaviour(f"result = {{{unit!r}: 3}}")).run().ends("fail", "cost")


@pytest.mark.slow
def test_a_slower_head(project):
    project.start(concurrency=16).write(behaviour("time.sleep(1.5)")).run().ends("fail", "latency")


def test_reaching_the_spend_cap_is_an_error(project):
    project.start(behaviour("result = {'cost_usd': 1}"), max_spend_usd=3, concurrency=1).write(HARMLESS)
    run = project.run().ends("error", "error")
    assert "max_spend_usd" in run.log and run.report["agent_calls"] == 3
    assert run.report["accept_token"] is None


def test_only_the_suites_whose_paths_changed_run(project):
    suites = {"skills": {"paths": ".agents/**"}, "prompts": {"paths": "prompts/**"}}
    project.start({"prompts/system.md": "Be brief."}, suites=suites)
    run = project.write(CHANGE_B).run().ends("fail", "critical", "regression")
    assert {case["suite"] for case in run.report["cases"]} == {"skills"}


def test_a_report_is_written_when_nothing_can_run(project):
    assert (
        "agent-eval.yml:2" in project.start({"agent-eval.yml": "paths: [\n"}).run().ends("error", "error").log
    )
    assert "`nowhere` is not a commit" in project.run("--base", "nowhere").ends("error", "error").log
    assert "git checkout" in project.run(cwd=project.temp).ends("error", "error").log


@pytest.mark.slow
def test_the_demo_gets_all_five_verdicts_right(project):
    done = project.cli("demo", cwd=project.temp)
    assert done.returncode == 0 and "stand-in" in done.stdout and "a probe shows" in done.stdout
    assert "0 paid model calls" in done.stdout
    assert not list(project.temp.iterdir())


def test_case_and_tag_run_the_chosen_cases_as_head_has_them(project):
    project.start(cases(CRITICAL, ORDINARY | {"tags": "quick"}))
    assert [case["id"] for case in project.run("--case", "unknown-*").ends("pass").report["cases"]] == [
        CRITICAL["id"]
    ]
    assert "no verdict on the change" in project.write(CHANGE_B).run("--tag", "quick").ends("pass").log
    assert "Did you mean `documented`" in project.run("--case", "documnted").ends("error", "error").log
    project.write(cases(CRITICAL | {"expected": "low"}, ORDINARY)).run("--case", CRITICAL["id"]).ends(
        "fail", "rules"
    )


def test_a_tag_that_was_just_added_is_found(project):
    plan = (
        project.start().write(cases(CRITICAL, ORDINARY | {"tags": "new"})).plan("--tag", "new").ends("pass")
    )
    assert plan.report["suites"][0]["cases"] == [ORDINARY["id"]]


def test_the_working_tree_is_not_shown_as_a_commit(project):
    assert "working tree on" in project.start().plan().log
    assert "working tree on" not in project.plan("--head", "change").log


def test_a_run_with_no_behaviour_change_imports_only_what_it_needs(project):
    project.start().write({"README.md": "new"})
    log = project.run(env={"PYTHONPROFILEIMPORTTIME": "1"}).ends("pass").log
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "agent_eval.pipeline" in imported
    libraries = {"genai_prices", "httpx", "jinja2", "jsonschema", "regex", "urllib3"}
    assert not imported & libraries
    assert not imported & {"agent_eval.run.evaluation", "agent_eval.run.trials", "agent_eval.stats"}
