import shutil

import pytest

from tests.support.project import CHANGE_B, HARMLESS, ORDINARY, SKILL, behaviour, cases, skill
from tests.support.runner import prepare

CACHE = ".agent-eval-cache"
INPUTS = {"cache-dir": CACHE, "remember": "true"}


def start(project, github, saved=None, *, push=False, **how):
    """With the folder that an earlier job saved. A push is that of `change`, as the new `main`."""
    job = prepare(project, github, "push" if push else "pull_request", inputs=INPUTS, **how)
    if push:
        project.git("push", job.origin, "change:main")
        project.git("branch", "--force", "main", "change")
        job.env["GITHUB_REF"] = "refs/heads/main"
    if saved:
        shutil.copytree(saved.job.workspace / CACHE, job.workspace / CACHE)
    return job.start()


def test_a_push_to_the_default_branch_fills_the_memory_and_posts_nothing(project, github):
    filled = start(project.start().commit(HARMLESS), github, push=True).ends("pass")
    assert (filled.report["mode"], filled.report["agent_calls"], github.conclusions) == ("remember", 7, [])
    assert start(project.commit({SKILL: skill()}), github, filled).ends("pass").report["agent_calls"] == 9
    start(project.commit(CHANGE_B), github, filled).ends("fail", "critical", "regression")


def test_a_push_to_another_branch_is_still_judged(project, action):
    project.start().commit(CHANGE_B)
    action("push", inputs=INPUTS).ends("fail", "critical", "regression")


@pytest.mark.slow
def test_a_decline_is_confirmed_against_a_fetched_commit_and_its_acceptance_reaches_the_branch(
    project, github
):
    def failing_two(remark):
        return behaviour(f"if text.strip() in '01': answer = 'no' # {remark}")

    project.start(cases(*(ORDINARY | {"id": f"c{n}", "input": str(n)} for n in range(5))))
    saved = start(project.commit(HARMLESS), github, push=True)
    saved = start(project.commit(failing_two("unreviewed")), github, saved, push=True).ends("pass")
    assert "under the best level" in saved.report["notes"][0]
    run = start(project.commit(failing_two("next")), github, saved).ends("fail", "regression")
    github.comment("maintainer", f"/agent-eval accept {run.report['accept_token']}")
    # The same push also holds the next merge.
    project.commit(failing_two("queued behind it"))
    saved = start(project, github, saved, push=True, pull={"merged_at": "2026-01-01T00:00:00Z"}).ends("pass")
    start(project.commit(failing_two("later")), github, saved).ends("pass")
