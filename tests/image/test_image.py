"""The action inside its own image, on a shallow checkout that another user owns."""

import pytest
import yaml

from tests.image.engines import must
from tests.support.project import CHANGE_B, CRITICAL, HARMLESS, ROOT, SKILL
from tests.support.runner import prepare

pytestmark = pytest.mark.image

AGENT = {"type": "command", "run": "python agent.py"}


def contents(workspace):
    """Everything but the report folder, .git included."""
    return {
        path: (path.stat().st_mode, path.read_bytes() if path.is_file() else None)
        for path in workspace.rglob("*")
        if not path.is_relative_to(workspace / "agent-eval-report")
    }


def test_change_b_gets_a_red_check_and_a_comment(image, project, github):
    guard = {"file": SKILL, "contains": "answer medium"}
    job = prepare(project.start(agent=AGENT, guards=[guard]).commit(CHANGE_B), github)
    found = contents(job.workspace)

    outcome = image.start(job)

    assert (outcome.code, outcome.outputs.get("verdict")) == (1, "fail"), outcome.log
    assert "guard" not in outcome.gates
    assert outcome.finding("critical")["case"] == CRITICAL["id"]
    assert github.conclusions == [("Agent Eval", "failure")]
    assert github.checks[0]["head_sha"] == job.head
    [comment] = github.posted
    assert CRITICAL["id"] in comment and SKILL in comment
    assert contents(job.workspace) == found
    assert (job.workspace / ".git/shallow").exists()
    assert 0 not in {path.stat().st_uid for path in found}


def test_a_harmless_edit_is_green_and_its_modules_are_not_imported(image, project, github):
    shadows = {f"{name}.py": "raise SystemExit(7)" for name in ("yaml", "pydantic", "agent_eval")}
    job = prepare(project.start(agent=AGENT).commit(HARMLESS | shadows), github)
    found = contents(job.workspace)

    outcome = image.start(job).ends("pass")

    assert outcome.outputs["evaluated"] == "true"
    assert github.conclusions == [("Agent Eval", "success")]
    assert contents(job.workspace) == found


def test_a_script_sees_the_end_of_a_daemon_that_it_started(image, project, github):
    daemon = "pid=$(sleep 0.2 >/dev/null 2>&1 & echo $!); while kill -0 $pid 2>/dev/null; do sleep 0.1; done"
    agent = AGENT | {"run": f"{daemon}; python agent.py"}
    job = prepare(project.start(agent=agent, timeout_s=20).commit(HARMLESS), github)

    assert image.start(job).ends("pass").outputs["evaluated"] == "true"


def test_what_every_run_imports_is_compiled(image):
    compiled = image.shell("find /usr /opt -name 'Requester.*.pyc' -o -name 'publishing.*.pyc'")
    assert "/github/__pycache__/Requester." in compiled and "/github/__pycache__/publishing." in compiled


def test_the_pins_leave_no_dependency_out(image):
    assert "No broken requirements" in image.shell("pip check")


@pytest.mark.parametrize(("step", "verdict"), [("red", "fail"), ("green", "pass")])
def test_our_own_workflow_goes_red_and_green(step, verdict, image, project, github):
    steps = yaml.safe_load((ROOT / ".github/workflows/ci.yml").read_text())["jobs"]["action"]["steps"]
    inputs = next(each["with"] for each in steps if each.get("id") == step)
    github.writable = set()
    job = prepare(project.start().commit(), github, inputs=inputs)
    must("env", "--chdir", job.workspace, ROOT / ".github/example-branches.sh")

    outcome = image.start(job)

    assert (outcome.outputs.get("verdict"), outcome.outputs.get("evaluated")) == (verdict, "true"), (
        outcome.log
    )
    assert (outcome.code == 0) == (verdict == "pass")
