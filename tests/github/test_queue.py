"""A merge group that has other entries ahead of it."""

import pytest

from agent_eval.core.masking import Secrets
from agent_eval.github import check_run
from agent_eval.github.events import Target
from agent_eval.github.log import Log
from agent_eval.github.queue import entry_ahead_passed
from agent_eval.report.format import Report
from tests.support.fake_github import NOT_ALLOWED
from tests.support.project import CHANGE_B, CRITICAL, HARMLESS, cases

AHEAD, NAME = "a" * 40, "Agent Eval"


def queue_behind(project, entry):
    """Starts another pull request, which touches no behaviour. Returns the entry's commit."""
    project.git("switch", "--force-create", "change", "main")
    project.commit({"README.md": "new\n"})
    return entry.job.merge


@pytest.mark.parametrize("has_verdict", [True, False])
def test_a_failed_entry_is_not_carried_in_under_a_later_one(project, github, action, has_verdict):
    project.start().commit(CHANGE_B)
    ahead = queue_behind(project, action("merge_group").ends("fail", "critical", "regression"))
    if not has_verdict:
        github.checks.clear()
    run = action("merge_group", onto=ahead).ends("fail", "critical", "regression")
    assert run.report["base"] == run.job.base and "evaluated together" in run.summary
    assert github.merge_box(run.job.merge, NAME) == "failure"


def test_a_passed_entry_and_its_accepted_findings_are_not_judged_again(project, github, action):
    project.start().commit(cases(CRITICAL))
    github.comment("maintainer", f"/agent-eval accept {action().report['accept_token']}")
    ahead = queue_behind(project, action("merge_group").ends("pass"))
    github.comments.clear()
    assert action("merge_group", onto=ahead).ends("pass").report["base"] == ahead


def test_a_harmless_entry_without_a_verdict_blocks_nothing(project, github, action):
    project.start().commit(HARMLESS)
    github.writable.clear()
    ahead = queue_behind(project, action("merge_group"))
    assert action("merge_group", onto=ahead).ends("pass").report["evaluated"]


@pytest.fixture
def passed(api):
    return lambda: entry_ahead_passed(Target("b" * 40, "b" * 40, NAME, base=AHEAD), api, Log(Secrets()))


def test_a_running_entry_is_waited_for(github, job, api, passed, monkeypatch):
    def finish(seconds):
        check_run.post(Report(), Target(AHEAD, AHEAD, NAME), record=None, job=job, api=api)

    github.job(AHEAD, "gate", "in_progress")
    monkeypatch.setattr("agent_eval.github.queue.time.sleep", finish)
    assert passed()


def test_the_wait_ends_after_twenty_minutes(github, passed, waits):
    github.job(AHEAD, "gate", "queued")
    assert not passed() and sum(waits) == 20 * 60


def test_a_job_with_the_checks_name_is_no_verdict(github, passed, waits):
    github.job(AHEAD, NAME, conclusion="success")
    assert not passed() and not waits


def test_a_verdict_that_cannot_be_read_is_no_pass(github, passed, capsys):
    github.fail("GET", "/check-runs", NOT_ALLOWED)
    assert not passed() and "`checks: read`" in capsys.readouterr().out
