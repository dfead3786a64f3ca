"""What the action knows of the job that it runs in."""

import pytest

from tests.support.fake_github import REPOSITORY, TOKEN, error
from tests.support.project import CHANGE_B, COMMAND_AGENT, CRITICAL, HARMLESS, behaviour, cases

PATH = ".github/workflows/checks.yml"
WORKFLOW = "name: Checks\non: pull_request\njobs:\n  gate:\n    steps:\n      - uses: acme/a-copy@v1\n"


@pytest.mark.parametrize(
    "env", [{"GITHUB_WORKFLOW_REF": f"{REPOSITORY}/{PATH}@refs/pull/7/merge"}, {"GITHUB_WORKFLOW": "Checks"}]
)
def test_an_edit_of_the_running_job_is_a_finding_whatever_the_action_is_called(project, action, env):
    project.start({PATH: WORKFLOW}).commit({PATH: WORKFLOW + "        continue-on-error: true\n"})
    action(env=env | {"GITHUB_JOB": "gate"}).ends("fail", "rules")


def test_the_token_reaches_no_agent_under_another_name(project, action):
    project.start(behaviour("assert 'ALIAS' not in os.environ"), agent=COMMAND_AGENT | {"env": "ALIAS"})
    project.commit(HARMLESS)
    action(env={"ALIAS": TOKEN}).ends("pass")


@pytest.mark.parametrize("change", [CHANGE_B | cases(CRITICAL), {".mcp.json": '{"mcpServers": {"a": {}}}'}])
def test_a_forks_findings_wait_for_the_maintainers_run(project, action, change):
    project.start().commit(change)
    assert "reviewed-commit=" in action(fork=True).ends("error", "error").summary


def test_the_check_run_goes_on_the_commit_that_was_evaluated(project, github, action):
    project.start().commit(HARMLESS)
    outcome = action("schedule", inputs={"base": "main", "head": "change"}).ends("pass")
    assert github.checks[0]["head_sha"] == outcome.job.head


def test_reads_that_fail_cost_only_what_needed_them(project, github, action):
    project.start().commit(cases(CRITICAL))
    command = f"/agent-eval accept {action(inputs={'comment': 'false'}).report['accept_token']}"
    github.comment("visitor", command)
    github.comment("maintainer", command)
    for path in ("/visitor/permission", "/pulls/7"):
        github.fail("GET", path, error(500, **{"retry-after": "0"}), times=9)
    action().ends("pass")
    assert len(github.posted) == 1
