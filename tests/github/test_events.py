"""What is compared on each event, and under which name the result is posted."""

import pytest

from tests.support.project import CHANGE_B, HARMLESS, SKILL
from tests.support.runner import prepare

ZEROS, GONE = "0" * 40, "1" * 40


def stopped(run):
    return (run.code, run.report["verdict"]) == (1, "fail") and "critical" in run.gates


@pytest.mark.parametrize("checkout", [True, False])
def test_change_b_gets_a_comment_a_red_check_and_outputs(project, github, action, checkout):
    project.start().commit(CHANGE_B)
    run = action(checkout=checkout)
    assert stopped(run), run.log
    [comment], [check] = github.posted, github.checks
    assert all("unknown-near-deadline" in text for text in (comment, run.summary, check["output"]["summary"]))
    assert (check["name"], check["conclusion"], check["head_sha"]) == ("Agent Eval", "failure", run.job.head)
    note = check["output"]["annotations"][0]
    assert (note["path"], note["start_line"]) == (SKILL, 6)
    assert run.outputs == {
        "verdict": "fail",
        "evaluated": "true",
        "report": "agent-eval-report/report.json",
        "report-dir": "agent-eval-report",
    }


def test_base_is_the_first_parent_though_the_payload_lags(project, github, action):
    project.start().commit({"README.md": "new\n"}).git("switch", "main")
    project.commit(HARMLESS)
    run = action().ends("pass")
    assert (run.report["base"], run.report["head"]) == (run.job.base, run.job.merge)
    assert (run.outputs["evaluated"], github.posted) == ("false", [])
    assert github.conclusions == [("Agent Eval", "success")]


def test_a_merge_of_another_head_is_an_error(project, github):
    job = prepare(project.start().commit(), github)
    job.env["GITHUB_SHA"] = job.base
    assert "no merge of" in job.start().ends("error", "error").finding("error")["message"]
    assert github.conclusions == [("Agent Eval", "failure")]


@pytest.mark.parametrize(
    ("event", "payload", "name"),
    [
        ("pull_request_target", {}, "Agent Eval"),
        ("merge_group", {}, "Agent Eval"),
        ("push", {}, "Agent Eval (push)"),
        ("push", {"before": ZEROS}, "Agent Eval (push)"),
        ("push", {"before": GONE, "forced": True}, "Agent Eval (push)"),
        ("workflow_dispatch", {}, "Agent Eval (workflow_dispatch)"),
    ],
)
def test_other_events_find_their_base(project, github, action, event, payload, name):
    project.start().commit(CHANGE_B).commit({"README.md": "later\n"})
    run = action(event, payload=payload)
    assert stopped(run), run.log
    assert (run.report["base"], github.conclusions) == (run.job.base, [(name, "failure")])


@pytest.mark.parametrize("event", ["schedule", "release"])
def test_no_base_is_an_error_unless_all_is_set(project, github, action, event):
    project.start()
    assert "`all: true`" in action(event).ends("error", "error").finding("error")["fix"]
    assert action(event, inputs={"all": "True"}).ends("pass").report["evaluated"]
    assert github.conclusions == [(f"Agent Eval ({event})", result) for result in ("failure", "success")]


def test_a_new_branch_that_main_contains_has_no_base(project, action):
    project.start()
    action("push", payload={"before": ZEROS}).ends("error", "error")


def test_a_narrowed_run_does_not_take_the_required_name(project, github, action):
    project.start().commit(CHANGE_B)
    action(inputs={"base": "origin/change"}).ends("pass")
    assert github.conclusions == [("Agent Eval (pull_request)", "success")]


def test_base_and_head_may_be_commits_made_in_the_checkout(project, github):
    job = prepare(project.start(), github, "schedule", inputs={"base": "HEAD~1", "head": "HEAD"})
    (job.workspace / SKILL).write_text(CHANGE_B[SKILL])
    project.git("commit", "--all", "--message=B", cwd=job.workspace)
    assert stopped(job.start())


@pytest.mark.parametrize(
    ("inputs", "named"),
    [
        ({"all": "yes"}, "`all`"),
        ({"comment": "0"}, "`comment`"),
        ({"report-dir": "../outside"}, "`report-dir`"),
        ({"config": "/etc/agent-eval.yml"}, "`config`"),
        ({"base": "no-such-branch"}, "`no-such-branch`"),
        ({"head": "--upload-pack=false"}, "--upload-pack"),
    ],
)
def test_a_bad_input_is_published_like_any_error(project, github, action, inputs, named):
    project.start().commit()
    run = action(inputs=inputs).ends("error", "error")
    assert named in run.finding("error")["message"]
    assert run.summary and run.outputs["verdict"] == "error"
    assert [(check["conclusion"], check["head_sha"]) for check in github.checks] == [
        ("failure", run.job.head)
    ]


@pytest.mark.parametrize("content", [None, "{", "{}", '{"pull_request": {"number": 7}}'])
def test_an_unusable_payload_is_published_like_any_error(project, github, content):
    job = prepare(project.start().commit(), github)
    payload = job.folder / "event.json"
    payload.unlink() if content is None else payload.write_text(content)
    assert "payload" in job.start().ends("error", "error").summary
    assert github.conclusions == [("Agent Eval (pull_request)", "failure")]
