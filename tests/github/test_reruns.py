"""The record that a check run carries for a re-run."""

from dataclasses import replace

import pytest

from agent_eval.core.masking import Secrets
from agent_eval.github import check_run
from agent_eval.github.events import Target
from agent_eval.github.log import Log
from agent_eval.report.format import Report
from tests.support.fake_github import NOT_ALLOWED, error
from tests.support.project import CHANGE_B, HARMLESS

TARGET = Target("a" * 40, "a" * 40, "Agent Eval", queue_branch="main")


@pytest.fixture
def post(job, api):
    return lambda record, target=TARGET: check_run.post(Report(), target, record=record, job=job, api=api)


@pytest.fixture
def read(job, api):
    return lambda: check_run.earlier_records(TARGET, job, api, Log(Secrets()))


@pytest.mark.parametrize("login", ["github-actions[bot]", "gatekeeper[bot]"])
def test_records_come_back_newest_first_past_runs_that_left_none(github, post, read, login):
    github.login = login
    longest = "A+/=" * 7500
    for record in (longest, None, "second", "second", *[None] * 100):
        post(record)
    assert read() == ["second", longest]


def test_only_this_checks_own_records_on_this_commit_count(github, post, read):
    post("commit", replace(TARGET, commit="b" * 40))
    post("name", replace(TARGET, check_name="Other"))
    post("app")
    github.checks[-1]["app"] = {"slug": "another-app"}
    github.job(TARGET.commit, TARGET.check_name)["output"] = github.checks[-2]["output"]
    assert read() == []


def test_a_re_run_calls_no_agent_even_after_an_error_in_between(project, github, action):
    project.start().commit(CHANGE_B)
    first = action().ends("fail", "critical", "regression")
    action(inputs={"all": "perhaps"}).ends("error", "error")
    again = action().ends("fail", "critical", "regression")
    assert first.report["agent_calls"] and not again.report["agent_calls"]
    assert "record" not in github.posted[0] + github.checks[0]["output"]["summary"]


@pytest.mark.parametrize(
    ("change", "verdict", "reply"),
    [(HARMLESS, "pass", NOT_ALLOWED), (CHANGE_B, "fail", error(500, retry_after=0))],
)
def test_records_that_cannot_be_read_leave_the_verdict_to_new_trials(
    project, github, action, change, verdict, reply
):
    project.start().commit(change)
    github.fail("GET", "/check-runs", reply, times=100)
    run = action()
    assert run.report["verdict"] == verdict and "Earlier results could not be read" in run.log


def test_next_weeks_scheduled_run_gets_new_trials(project, action):
    project.start()
    runs = [action("schedule", inputs={"all": "true"}, env={"GITHUB_RUN_ID": run}) for run in "112"]
    assert [bool(run.report["agent_calls"]) for run in runs] == [True, False, True]
