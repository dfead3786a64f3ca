import re
import shutil

import pytest

from tests.scenarios.test_replay import KEY, TIDIED, own
from tests.support.fake_github import NOT_ALLOWED
from tests.support.fake_model import FakeModel
from tests.support.project import CHANGE_B, CRITICAL, HARMLESS, SKILL, behaviour, cases, skill
from tests.support.runner import prepare

HOSTED = {"RUNNER_ENVIRONMENT": "github-hosted"}


@pytest.fixture
def fork_job(github, action):
    def run(**how):
        granted, github.writable = github.writable, set()
        outcome = action(fork=True, **how)
        github.writable = granted
        return outcome

    return run


@pytest.fixture
def review(project, action):
    def run(event="workflow_dispatch", **inputs):
        usual = {"pull-request": "7", "reviewed-commit": project.git("rev-parse", "change")}
        return action(event, fork=True, checkout=False, inputs=usual | inputs)

    return run


def test_a_fork_that_changes_no_behaviour_passes(project, fork_job):
    project.start().commit({"README.md": "new\n"})
    assert "require the job" in fork_job().ends("pass").log


def test_a_fork_is_told_of_a_broken_agent_file_without_a_key(project, fork_job):
    project.start(untested=[SKILL]).commit({SKILL: skill().removeprefix("---\n")})
    assert fork_job().ends("fail", "lint", "error").finding("lint")["path"] == SKILL


def test_a_forks_python_check_is_not_even_imported(project, fork_job, tmp_path):
    source = f"open({str(tmp_path / 'imported')!r}, 'w')\ndef check(trial): pass\n"
    case = {"id": "new", "input": "go", "checks": [{"python": "checks/new.py:check"}]}
    project.start().commit({"checks/new.py": source} | cases(case, path="evals/new.yml"))
    assert "fork" in fork_job().ends("error", "error").finding("error")["message"]
    assert not (tmp_path / "imported").exists()


def test_a_forks_diff_is_probed_only_after_a_review(project, fork_job, review):
    with FakeModel() as judge:
        project.start(judge=judge.settings(), probes=1).commit(HARMLESS)
        assert fork_job().ends("error", "error") and not judge.seen
        assert review().ends("pass") and judge.seen


def test_a_reviewed_commit_turns_green_and_the_next_does_not(project, github, fork_job, review):
    project.start().commit(HARMLESS)
    refused = fork_job().ends("error", "error")
    inputs = dict(re.findall(r"-f ([\w-]+)=(\w+)", refused.finding("error")["fix"]))
    assert inputs == {"pull-request": "7", "reviewed-commit": refused.job.head}
    assert review(**inputs).ends("pass").report["evaluated"]
    [check] = github.checks
    assert (check["name"], check["conclusion"], check["head_sha"]) == (
        "Agent Eval",
        "success",
        refused.job.head,
    )
    again = fork_job().ends("pass")
    assert again.outputs["evaluated"] == "false" and check["html_url"] in again.finding("error")["message"]
    project.commit(CHANGE_B)
    fork_job().ends("error", "error")
    assert review().code == 1
    fork_job().ends("error", "error")


def test_a_forks_findings_are_accepted_once_for_both_runs(project, github, fork_job, review):
    project.start().commit(HARMLESS | cases(CRITICAL))
    github.comment(
        "maintainer", f"/agent-eval accept {review().ends('fail', 'rules').report['accept_token']}"
    )
    review().ends("pass")
    fork_job().ends("pass")


@pytest.mark.parametrize(
    "differs",
    [
        lambda github: github.checks[0].update(external_id="the id of a job with that name"),
        lambda github: github.checks[0].update(
            external_id=github.checks[0]["external_id"].replace(":7:", ":8:")
        ),
        lambda github: github.checks[0].update(app={"slug": "another-app"}),
        lambda github: github.checks.append(github.checks[0] | {"id": 2, "conclusion": "failure"}),
    ],
    ids=["not-a-review", "another-pull-request", "another-app", "failed-later"],
)
def test_no_other_green_check_stands_in_for_a_review(project, github, fork_job, review, differs):
    project.start().commit(HARMLESS)
    review().ends("pass")
    differs(github)
    fork_job().ends("error", "error")


@pytest.fixture
def trace(project):
    """A file that the fork's code makes if it ever runs."""
    path = project.root / "ran"
    project.start().commit(behaviour(f"open({str(path)!r}, 'w')"))
    return path


@pytest.mark.parametrize(
    ("event", "inputs"),
    [
        ("pull_request", {}),
        ("pull_request_review", {}),
        ("pull_request_target", {}),
        ("pull_request_target", {"head": "refs/pull/7/head", "all": "true"}),
        ("workflow_run", {"head": "refs/pull/7/head"}),
        ("issue_comment", {"base": "main", "head": "refs/pull/7/head"}),
    ],
)
def test_fork_code_never_runs_unasked(action, trace, event, inputs):
    env = {"RUNNER_ENVIRONMENT": "self-hosted"} if event == "pull_request" else HOSTED
    run = action(event, fork=True, inputs=inputs, env=env).ends("error", "error")
    assert "fork" in run.finding("error")["message"] and not trace.exists()


def test_fork_code_does_not_run_where_forks_are_sent_secrets(fork_job, trace):
    fork_job(env=HOSTED | {"MODEL_KEY": "sk-madeUpKey0123456789"}).ends("error", "error")
    assert not trace.exists()


def test_a_fork_whose_model_calls_are_not_seen_waits_and_leaves_no_record(project, github, action):
    project.start().commit(HARMLESS)
    run = action(fork=True, env=HOSTED).ends("error", "error")
    assert run.report["agent_calls"] and "/agent-eval run" in run.finding("error")["fix"]
    assert "text" not in github.checks[0]["output"]


@pytest.mark.parametrize("env", [{}, HOSTED])
def test_a_fork_that_edits_only_untested_files_passes(project, fork_job, env):
    project.start(untested=[SKILL]).commit(CHANGE_B)
    run = fork_job(env=env).ends("pass")
    assert "not evaluated" in run.summary and not run.report["agent_calls"]
    project.commit(cases({"id": "new", "input": "go", "expected": "x"}, path="evals/new.yml"))
    assert fork_job(env=env).code


def test_a_guard_still_holds_for_an_untested_file(project, fork_job):
    project.start(
        untested=[SKILL],
        guards=[{"file": SKILL, "contains": "Keep this."}],
        files={SKILL: skill() + "Keep this.\n"},
    )
    project.commit({SKILL: skill()})
    fork_job().ends("fail", "guard")


@pytest.fixture
def replayed(project, github):
    """Runs the pull request's job with no key, on the cache that the default branch saved."""
    with FakeModel(KEY["KEY"]) as model:
        model.reply = lambda seen: "ok"
        own(project, model)

        def run(**how):
            job = prepare(project, github, inputs={"cache-dir": "cache"}, env=HOSTED, **how)
            shutil.copytree(project.root / "cache", job.workspace / "cache")
            return job.start()

        yield run


@pytest.mark.parametrize("who", [{"fork": True}, {"author": "dependabot[bot]"}])
def test_with_no_key_a_change_passes_until_the_model_sees_it(project, replayed, who):
    project.commit(TIDIED)
    assert replayed(**who).ends("pass").report["replayed_calls"]
    project.commit({"prompts/a.md": "Another page."})
    run = replayed(**who).ends("error", "error")
    finding = run.finding("error")
    assert "Another page." in finding["message"] and f"/agent-eval run {run.job.head}" in finding["fix"]


@pytest.mark.parametrize(
    "how",
    [
        {"event": "pull_request_target"},
        {"reviewed-commit": "1" * 40},
        {"reviewed-commit": "change"},
        {"reviewed-commit": ""},
        {"base": "change"},
    ],
)
def test_a_review_names_the_exact_head_by_hand(github, review, trace, how):
    review(**how).ends("error", "error")
    assert not trace.exists() and "Agent Eval" not in dict(github.conclusions)


def test_dependabot_without_its_key_is_told_the_ways_to_green(project, action, review):
    needs_key = behaviour("'MODEL_KEY' in os.environ or sys.exit('no key')")
    project.start().commit(needs_key)
    assert "Dependabot secrets" in action(author="dependabot[bot]").ends("error", "error").report["notes"][-1]
    project.commit(behaviour(""))
    review().ends("pass")
    assert action(author="dependabot[bot]").ends("pass").report["agent_calls"] == 0


def test_a_review_that_cannot_be_read_does_not_count(project, github, fork_job, review):
    project.start().commit(HARMLESS)
    review().ends("pass")
    github.fail("GET", "/check-runs", NOT_ALLOWED, times=100)
    assert "Could not look for a maintainer's run" in fork_job().ends("error", "error").log
