"""A pull request whose base branch was changed or has moved, or that is no longer open."""

import pytest

from tests.support.project import CHANGE_B, HARMLESS, SKILL, skill
from tests.support.runner import prepare

README = {"README.md": "new\n"}
RETARGETED = {"action": "edited", "changes": {"base": {"ref": {"from": "old"}}}}


def commit_on_main(project, files, date=None):
    project.git("switch", "main")
    if date:
        project.env["GIT_COMMITTER_DATE"] = date
    return project.commit(files).git("rev-parse", "main")


@pytest.mark.parametrize(
    ("event", "checkout"), [("pull_request", True), ("pull_request", False), ("pull_request_target", True)]
)
def test_a_merge_into_the_old_base_branch_hides_no_regression(project, action, event, checkout):
    project.start().commit(CHANGE_B).git("branch", "old")
    project.commit(README)
    run = action(event, onto="old", checkout=checkout).ends("fail", "critical", "regression")
    assert run.report["base"] == run.job.base


def test_the_old_result_is_withdrawn_and_a_harmless_change_passes_again(project, github, action):
    project.start().commit(HARMLESS).git("branch", "old")
    project.commit(README)
    first = action(onto="old", payload=RETARGETED).ends("pass")
    again = action(onto="old", payload=RETARGETED, env={"GITHUB_RUN_ATTEMPT": "2"}).ends("pass")
    assert [status["state"] for status in github.statuses] == ["pending", "success", "success"]
    assert first.report["evaluated"] and first.report["head"] == again.report["head"]


def test_a_new_base_branch_that_contains_the_old_one(project, action):
    project.start().commit(README).git("branch", "old", "main")
    tip = commit_on_main(project, HARMLESS)
    assert action(onto="old", payload=RETARGETED).ends("pass").report["base"] == tip


def test_base_is_the_branch_as_it_was_at_the_event(project, action):
    project.env["GIT_COMMITTER_DATE"] = "2026-01-01T00:00:00Z"
    project.start().commit(README).git("branch", "old", "main")
    then = commit_on_main(project, {"a.txt": "a"}, "2026-02-01T00:00:00Z")
    commit_on_main(project, {"b.txt": "b"}, "2026-04-01T00:00:00Z")
    event = {"updated_at": "2026-03-01T00:00:00Z"}
    current = action(onto=then, pull=event, payload=RETARGETED).ends("pass")
    assert (current.report["base"], current.report["head"]) == (then, current.job.merge)
    assert action(onto="old", pull=event, payload=RETARGETED).ends("pass").report["base"] == then


def test_a_conflict_with_the_new_base_branch_is_an_error(project, action):
    project.start().commit(CHANGE_B).git("branch", "old")
    project.commit(README)
    commit_on_main(project, {SKILL: skill("Another rule.")})
    assert "conflict" in action(onto="old").ends("error", "error").finding("error")["fix"]


def test_a_re_run_from_before_the_change_of_base_uses_the_new_base(project, github):
    old = project.start().commit(CHANGE_B).git("rev-parse", "change")
    project.commit(README)
    job = prepare(project, github, onto=old, pull={"base": {"ref": "old", "sha": old}})
    github.pull["base"] = {"ref": "main", "sha": job.base}
    job.start().ends("fail", "critical", "regression")
    assert github.merge_box(job.head, "Agent Eval") == "failure"


@pytest.mark.parametrize("merged", [True, False])
def test_editing_a_closed_pull_request_posts_nothing(project, github, merged):
    project.start().commit(CHANGE_B)
    job = prepare(project, github, payload={"action": "edited"}, pull={"state": "closed", "merged": merged})
    job.env["GITHUB_SHA"] = job.base
    run = job.start().ends("pass")
    assert "closed or merged" in run.summary and run.outputs["evaluated"] == "false"
    assert (github.checks, github.statuses, github.comments) == ([], [], [])


def test_re_running_that_edit_after_reopening_evaluates(project, github):
    job = prepare(project.start().commit(CHANGE_B), github, pull={"state": "closed"})
    github.pull["state"] = "open"
    job.start().ends("fail", "critical", "regression")


def test_a_queued_commit_that_lands_during_the_run_does_not_change_base(project, action):
    project.env["GIT_COMMITTER_DATE"] = "2026-01-01T00:00:00Z"
    then = project.start().commit(README).git("rev-parse", "main")
    commit_on_main(project, {"a.txt": "a"}, "2026-02-01T00:00:00Z")
    event = {"updated_at": "2026-03-01T00:00:00Z"}
    run = action(onto=then, pull=event).ends("pass")
    assert (run.report["base"], run.report["head"]) == (then, run.job.merge)


def test_editing_a_closed_pull_request_that_failed_does_not_pass_its_job(project, github, action):
    project.start().commit(CHANGE_B)
    action().ends("fail", "critical", "regression")
    action(payload={"action": "edited"}, pull={"state": "closed", "merged": False}).ends("error", "error")
    assert len(github.checks) == len(github.statuses) == 1


@pytest.mark.parametrize(("state", "status"), [("open", "failure"), ("closed", "success")])
def test_a_pass_does_not_replace_another_pull_requests_failure(project, github, action, state, status):
    project.start().commit(README)
    action().ends("pass")
    earlier = github.checks[0]
    earlier |= {"conclusion": "failure", "external_id": earlier["external_id"].replace("pull-7", "pull-8")}
    github.other_pulls[8] = github.pull | {"number": 8, "state": state}
    action().ends("pass")
    assert github.statuses[-1]["state"] == status


def test_the_first_shard_withdraws_the_old_result(project, github, action):
    project.start().commit(HARMLESS)
    for number in (1, 2):
        action(payload=RETARGETED, inputs={"shard": f"{number}/2"}).ends("pass")
    assert [status["state"] for status in github.statuses] == ["pending"]
