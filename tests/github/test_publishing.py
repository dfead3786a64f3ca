"""The comment and the check run, against a GitHub that is busy, slow or failing."""

import time

import pytest

from agent_eval.core.errors import FatalError
from agent_eval.core.finding import Finding
from agent_eval.core.masking import Secrets
from agent_eval.github import check_run, comment
from agent_eval.github.events import Target
from agent_eval.github.log import Log
from agent_eval.github.payloads import PullRequest
from agent_eval.github.publishing import Publisher
from agent_eval.report.format import Report
from tests.support.fake_github import NOT_ALLOWED, REPOSITORY, SECONDARY_LIMIT, FakeGitHub, error
from tests.support.loopback import Request, Response

RED = Report(changed=["AGENTS.md"], findings=[Finding(gate="guard", message="It is gone.", path="AGENTS.md")])
UNTOUCHED = Report()
RUN_URL = "https://github.example/acme/agents/actions/runs/1"


@pytest.fixture
def post_comment(github, api):
    pull = PullRequest.model_validate(github.pull)
    return lambda report, name="Agent Eval": comment.post(
        report, pull, check_name=name, run_url=RUN_URL, api=api
    )


@pytest.fixture
def post_check(job, api):
    target = Target("a" * 40, "b" * 40, "Agent Eval")
    return lambda report: check_run.post(report, target, record=None, job=job, api=api)


@pytest.fixture
def publish(github, job, api):
    pull = PullRequest.model_validate(github.pull)
    target = Target("a" * 40, "b" * 40, "Agent Eval", pull=pull, required=True)
    return lambda report: Publisher(job, target, api, Log(Secrets())).publish(report, None, comments=True)


@pytest.mark.parametrize("login", ["github-actions[bot]", "gatekeeper[bot]", "a-person"])
def test_only_the_tokens_own_marked_comment_is_updated(github, post_comment, login):
    github.login = login
    for number in range(200):
        github.comment("visitor", f"Remark {number}")
    post_comment(RED)
    [first] = github.posted
    others = [github.comment(name, first) for name in ("visitor", "other[bot]")]
    others.append(github.comment(login, f"As it said:\n{first}"))
    post_comment(UNTOUCHED)
    assert "Passed" in github.posted[0] and len(github.posted) == 2
    assert all(other["body"].endswith(first) for other in others)


def test_no_comment_is_started_when_no_behaviour_changed(github, post_comment):
    post_comment(UNTOUCHED)
    assert github.comments == []


def test_each_gate_keeps_its_own_comment(github, post_comment):
    for name in ("Eval", "Eval --> 2", "Eval", "Eval --> 2"):
        post_comment(RED, name)
    assert [body.split("\n")[0].count("-->") for body in github.posted] == [1, 1]


def test_an_older_run_leaves_the_newer_commits_comment(github, post_comment):
    post_comment(RED)
    before = github.posted
    github.pull["head"]["sha"] = "c" * 40
    post_comment(UNTOUCHED)
    assert github.posted == before


@pytest.mark.parametrize("after_writing", [True, False])
@pytest.mark.parametrize("response", [error(502), None, Response(b'{"cut')], ids=["502", "dropped", "cut"])
def test_a_retried_post_posts_once(github, post_comment, post_check, response, after_writing):
    post_check(UNTOUCHED)
    for path in ("/comments", "/check-runs"):
        github.fail("POST", path, response, after_writing=after_writing)
    post_comment(RED)
    post_check(RED)
    assert len(github.posted) == 1
    assert [check["conclusion"] for check in github.checks] == ["success", "failure"]


@pytest.mark.parametrize("look_up", [error(502), NOT_ALLOWED])
def test_a_post_of_unknown_fate_is_not_repeated_blind(github, post_check, look_up):
    github.fail("POST", "/check-runs", error(502), after_writing=True)
    github.fail("GET", "/check-runs", look_up, times=100)
    with pytest.raises(FatalError, match=str(look_up.status)):
        post_check(RED)
    assert len(github.checks) == 1


def test_a_short_rate_limit_is_waited_out_and_a_long_one_is_not(github, post_check, waits):
    github.fail("POST", "/check-runs", error(403, "You have exceeded a secondary rate limit", retry_after=60))
    post_check(RED)
    github.fail("POST", "/check-runs", error(429, retry_after=3600))
    with pytest.raises(FatalError, match="429"):
        post_check(RED)
    assert (waits, len(github.checks)) == ([60], 1)


@pytest.mark.parametrize("limit", [SECONDARY_LIMIT, error(429)])
def test_a_limit_that_names_no_time_is_given_a_minute_and_then_two(github, post_check, waits, limit):
    github.fail("POST", "/check-runs", limit, times=2)
    post_check(RED)
    assert (waits, len(github.checks)) == ([60, 120], 1)


def test_a_lasting_limit_costs_three_minutes_in_all(github, publish, waits):
    github.fail("POST", "", SECONDARY_LIMIT, times=100)
    publish(RED)
    assert sum(waits) == 180 and not github.checks


def test_a_used_up_hourly_limit_is_waited_out_if_it_resets_soon(github, post_check, waits, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1000)
    limit = error(403, "API rate limit exceeded", x_ratelimit_remaining=0, x_ratelimit_reset=1100)
    github.fail("POST", "/check-runs", limit)
    post_check(RED)
    assert (waits, len(github.checks)) == ([101], 1)


@pytest.mark.parametrize(
    ("report", "state"),
    [
        (UNTOUCHED, "success"),
        (RED, "failure"),
        (Report(findings=[Finding(gate="error", message="\N{FIRE} " + "あ" * 500)]), "error"),
    ],
)
def test_the_required_check_is_still_there_after_a_second_run(github, publish, report, state):
    publish(RED)
    publish(report)
    assert github.merge_box("a" * 40, "Agent Eval", workflow_runs=2) == state


def test_a_workflow_without_the_statuses_permission_keeps_its_check_run(github, publish, capsys):
    github.writable.remove("statuses")
    publish(UNTOUCHED)
    assert github.merge_box("a" * 40, "Agent Eval") == "success"
    assert "`statuses: write`" in capsys.readouterr().out


def test_a_result_against_the_old_base_branch_is_not_posted(github, publish):
    github.pull["base"]["ref"] = "release"
    publish(RED)
    assert (github.checks, github.statuses, github.comments) == ([], [], [])


def test_a_renamed_repository_gets_each_write_once(github, publish):
    github.renamed = True
    publish(RED)
    publish(UNTOUCHED)
    assert [check["conclusion"] for check in github.checks] == ["failure", "success"]
    assert [status["state"] for status in github.statuses] == ["failure", "success"]
    [posted] = github.posted
    assert "Passed" in posted


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_a_write_that_is_redirected_in_a_circle_is_not_taken_for_done(github, post_check, status):
    moved = error(status, "Moved", location=f"{github.url}/repositories/1/check-runs")
    github.fail("POST", "/check-runs", moved, times=100)
    with pytest.raises(FatalError, match="redirected"):
        post_check(RED)
    assert len(github.requests) <= 2


def test_a_listing_takes_one_request_a_page_and_resumes_after_a_failure(github, api):
    for number in range(200):
        github.comment("visitor", f"Remark {number}")
    first_page = github._page(
        github.comments,
        Request("GET", f"/repos/{REPOSITORY}/issues/7/comments", {"per_page": 100}, None, None),
    )
    github.fail("GET", "/comments", first_page)
    github.fail("GET", "/comments", error(502))
    assert [each.body for each in api.comments(7)] == [each["body"] for each in github.comments]
    assert [request.query.get("page") for request in github.requests] == [None, "2", "2"]


def test_publishing_makes_no_needless_request(github, publish):
    publish(RED)
    assert [(request.method, request.path.split("/")[4]) for request in github.requests] == [
        ("GET", "pulls"),
        ("POST", "check-runs"),
        ("POST", "statuses"),
        ("GET", "issues"),
        ("GET", "pulls"),
        ("POST", "issues"),
    ]


@pytest.mark.parametrize("body", [b"", b"<html>Sign in</html>", {"message": "Hello"}, [1], 1])
def test_an_answer_that_is_no_list_of_comments_starts_no_second_comment(github, post_comment, body):
    post_comment(RED)
    github.fail("GET", "/comments", Response(body), times=3)
    with pytest.raises(FatalError):
        post_comment(RED)
    assert len(github.posted) == 1


@pytest.mark.parametrize("status", [301, 307])
def test_a_move_is_followed_only_on_the_same_server(github, post_check, tmp_path, monkeypatch, status):
    (tmp_path / "netrc").write_text("default login someone password something")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    path = f"/repos/{REPOSITORY}/check-runs"
    github.fail("POST", "/check-runs", error(status, "Moved", location=github.api_url + path + "?moved=1"))
    post_check(RED)
    assert len(github.checks) == 1
    with FakeGitHub() as other, pytest.raises(FatalError, match="redirected"):
        github.fail("POST", "/check-runs", error(status, "Moved", location=other.api_url + path))
        post_check(RED)
    assert not other.requests


def test_a_page_from_a_proxy_is_not_taken_for_done(github, post_check):
    github.fail("POST", "/check-runs", Response(b"<html>Sign in</html>"))
    post_check(RED)
    assert len(github.checks) == 1


def test_a_huge_report_fits_every_limit(github, post_comment, post_check):
    findings = [
        Finding(gate="critical", case="件" * 300 + str(n), message="あ" * 30_000, path="AGENTS.md")
        for n in range(120)
    ]
    report = Report(findings=findings)
    post_comment(report)
    post_check(report)
    assert len(github.posted) == 1 and len(github.checks[0]["output"]["annotations"]) == 50
