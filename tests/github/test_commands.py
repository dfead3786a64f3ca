"""The two jobs of the workflow for commands."""

import pytest

from agent_eval.core.errors import FatalError
from agent_eval.github import commands
from tests.support.project import CRITICAL, HARMLESS, behaviour, cases
from tests.support.runner import FORK

RERUN = {"rerun": "agent-eval.yml"}


@pytest.fixture
def react(github, action):
    """Runs a job of the workflow for the newest comment by a person."""

    def run(**inputs):
        comment = next(each for each in reversed(github.comments) if each["user"]["type"] == "User")
        how = {"payload": {"comment": comment}, "inputs": {"pull-request": "7"} | inputs}
        return action("issue_comment", fork=True, checkout=False, **how)

    return run


def add_run(github, sha, **fields):
    usual = {"path": ".github/workflows/agent-eval.yml", "event": "pull_request", "status": "completed"}
    branch = {"head_sha": sha, "head_branch": "change", "head_repository": FORK, "pull_requests": []}
    github.runs.append({"id": len(github.runs) + 1} | usual | branch | fields)
    return github.runs[-1]


def test_a_comment_evaluates_a_fork_and_an_accept_comment_needs_no_more(project, github, action, react):
    head = project.start().commit(HARMLESS | cases(CRITICAL)).git("rev-parse", "change")
    github.comment("maintainer", f"Looks safe.\r\n\r\n/agent-eval run {head.upper()}")
    token = react().ends("fail", "rules").report["accept_token"]
    assert "did not pass" in action(fork=True).ends("error", "error").finding("error")["message"]
    github.comment("maintainer", f"/agent-eval accept {token}")
    react().ends("pass")
    action(fork=True).ends("pass")


@pytest.mark.parametrize(
    ("login", "body", "code"),
    [
        ("author", "/agent-eval run {head}", 0),
        ("maintainer", "> /agent-eval run {head}", 0),
        ("maintainer", "/agent-eval accept abc", 0),
        ("maintainer", "/agent-eval run {head:.12}", 2),
        ("maintainer", "/agent-eval run {old}", 2),
    ],
)
def test_only_the_commit_that_a_maintainer_names_runs(project, github, react, login, body, code):
    trace = project.root / "ran"
    old = project.start().commit(HARMLESS).git("rev-parse", "change")
    github.comment("maintainer", f"/agent-eval run {old}")
    head = project.commit(behaviour(f"open({str(trace)!r}, 'w')")).git("rev-parse", "change")
    github.comment(login, body.format(head=head, old=old))
    assert react(**{"reviewed-commit": head}).code == code
    assert not trace.exists() and not github.checks
    assert ["Nothing was run" in reply for reply in github.posted] == [True] * bool(code)


def test_an_edited_command_runs_nothing(project, github, react):
    head = project.start().commit(HARMLESS).git("rev-parse", "change")
    github.edit(github.comment("maintainer", "Thanks"), f"/agent-eval run {head}")
    assert react().code == 0 and not github.checks


def test_an_accept_comment_reruns_the_newest_run_of_the_gate_alone(project, github, react):
    head = project.start().commit(HARMLESS).git("rev-parse", "change")
    add_run(github, head)
    newest = add_run(github, head)
    add_run(github, head, path=".github/workflows/ci.yml")
    add_run(github, head, event="push")
    add_run(github, head, head_repository={"full_name": "other/agents"})
    github.comment("maintainer", "/agent-eval accept abc")
    assert react(**RERUN).code == 2 and "actions: write" in github.posted[0]
    github.writable.add("actions")
    assert react(**RERUN).code == 0
    github.comment("author", "/agent-eval accept abc")
    assert react(**RERUN).code == 0
    assert github.reruns == [newest["id"]] and not github.checks


def test_a_run_under_way_is_waited_for(github, api, monkeypatch):
    pull = api.pull_request(7)
    fields = {"head_branch": "main", "head_repository": github.pull["head"]["repo"]}
    run = add_run(github, pull.head.sha, status="in_progress", **fields)
    monkeypatch.setattr(commands.time, "sleep", lambda seconds: run.update(status="completed"))
    assert commands._finished_run("agent-eval.yml", pull, api).status == "completed"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"head_branch": "another"}, "has no run"),
        ({"pull_requests": [{"number": 8}]}, "has no run"),
        ({"pull_requests": None, "conclusion": "action_required"}, "waits for approval"),
        ({"status": "in_progress"}, "still running"),
    ],
)
def test_a_run_that_cannot_be_repeated_is_an_error(github, api, monkeypatch, fields, cause):
    pull = api.pull_request(7)
    own = {"head_branch": "main", "head_repository": github.pull["head"]["repo"]}
    add_run(github, pull.head.sha, **own | fields)
    monkeypatch.setattr(commands, "_POLLS", 2)
    with pytest.raises(FatalError, match=cause):
        commands._finished_run("agent-eval.yml", pull, api)
