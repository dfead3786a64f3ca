"""The scheduled comparison, and its one issue."""

from agent_eval.github.comment import keep_issue
from agent_eval.report.format import Report
from tests.support.fake_github import error

WORSE = {"compare": "agent.run=echo low\n", "issue": "true"}


def test_the_schedule_opens_an_issue_and_posts_nothing_else(project, github, action):
    project.start().commit({"notes.txt": "A"})
    assert action("schedule", inputs=WORSE).report["difference"] == "worse"
    [opened] = github.issues
    assert "Worse: 1 regressed" in opened["body"] and not (github.checks or github.statuses)


def test_a_pull_request_another_branch_and_an_error_leave_the_issues_alone(project, github, action):
    project.start().commit({"notes.txt": "A"})
    assert action(inputs=WORSE).report["verdict"] == "error"
    assert action("workflow_dispatch", inputs=WORSE).report["verdict"] == "fail"
    assert action("schedule", inputs=WORSE | {"compare": "agent.rnu=x"}).report["verdict"] == "error"
    assert not (github.issues or github.statuses)


def test_one_issue_is_open_while_head_is_worse(github, job, api):
    def states_after(difference, note=""):
        keep_issue(Report(mode="compare", difference=difference, notes=[note]), job, api)
        return [each["state"] for each in github.issues]

    assert states_after("none") == []
    github.fail("POST", "/issues", error(502), after_writing=True)
    assert states_after("worse") == states_after("worse", "Second week") == ["open"]
    assert "Second week" in github.issues[0]["body"]
    assert states_after("none") == ["closed"]
    assert states_after("worse") == ["open"]
