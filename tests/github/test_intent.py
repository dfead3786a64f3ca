"""What the action takes as a pull request's intent."""

import json

import pytest

from tests.scenarios.test_probes import PROBE, stating
from tests.support.fake_model import FakeModel
from tests.support.project import CHANGE_B, ORDINARY, cases


@pytest.fixture
def asked(project):
    with FakeModel() as judge:
        judge.reply = lambda seen: json.dumps(PROBE)
        project.start(cases(ORDINARY), judge=judge.settings(), probes=1)
        project.write(CHANGE_B).git("commit", "--all", "--message=First")
        project.git("commit", "--allow-empty", "--message=Second")
        project.git("switch", "main")
        project.git("commit", "--allow-empty", "--message=Another change, about a deadline")
        yield stating(judge, lambda data: "deadline" in data["intent"])


def test_editing_the_description_lets_a_change_through_without_a_trial(action, asked, github):
    before = {"title": "Tidy up", "body": None}
    assert [action(pull=before).report["verdict"] for _ in range(2)] == ["fail", "fail"]
    assert [each["intent"].split() for each in asked] == [["Tidy", "up", "First", "Second"]]
    # A re-run gets the first attempt's payload.
    stale = {"pull_request": dict(github.pull)}
    report = action(pull=before | {"body": "Low near a deadline."}, payload=stale).report
    assert (report["verdict"], report["agent_calls"]) == ("pass", 0)
    assert "Stated changes" in github.posted[-1]
    assert action(pull=before).report["verdict"] == "fail"


def test_the_merge_queue_reads_the_pull_request_too(action, asked):
    assert action("merge_group", pull={"title": "Low near a deadline"}).report["verdict"] == "pass"
