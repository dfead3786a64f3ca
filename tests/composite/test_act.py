"""The composite action as a workflow's step."""

import pytest

from tests.composite.act import run_workflow
from tests.support.fake_github import TOKEN, FakeGitHub
from tests.support.project import CHANGE_B, CRITICAL, HARMLESS
from tests.support.runner import prepare

pytestmark = pytest.mark.install


@pytest.fixture
def github():
    with FakeGitHub() as server:
        yield server


def test_change_b_fails_the_job_and_inputs_stay_text(project, github, tmp_path):
    name = f'It\'s "$(touch {tmp_path}/ran)" `id`'
    job = prepare(project.start().commit(CHANGE_B), github)

    outcome = run_workflow(job, inputs={"check-name": name, "report-dir": "my reports"})

    assert outcome.code != 0
    assert outcome.outputs == {
        "verdict": "fail",
        "evaluated": "true",
        "report": "my reports/report.json",
        "report-dir": "my reports",
    }, outcome.log
    assert github.conclusions == [(name, "failure")]
    assert github.checks[0]["head_sha"] == job.head
    assert CRITICAL["id"] in github.posted[0]
    assert all(TOKEN in request.headers["Authorization"] for request in github.requests)
    assert not (tmp_path / "ran").exists()


def test_the_agent_and_later_steps_have_the_jobs_own_tools(project, github, tmp_path):
    toolchain = f"""
        python3 -I -m venv --without-pip {tmp_path}/venv
        echo {tmp_path}/venv/bin >>"$GITHUB_PATH"
        echo LD_LIBRARY_PATH={tmp_path}/lib >>"$GITHUB_ENV"
        echo PIP_TARGET={tmp_path}/target >>"$GITHUB_ENV"
        echo "$PATH" >{tmp_path}/before
    """
    look = 'echo "$PATH"; echo "$LD_LIBRARY_PATH"; python -c "import sys; print(sys.prefix)"'
    agent = {"type": "command", "run": f"({look}) >{tmp_path}/agent; env >{tmp_path}/env; python agent.py"}
    shadows = {f"{name}.py": "raise SystemExit(7)" for name in ("pip", "venv", "yaml", "agent_eval")}
    project.start(agent=agent, concurrency=1).commit(HARMLESS | shadows)

    outcome = run_workflow(prepare(project, github), before=toolchain, after=f"({look}) >{tmp_path}/after")

    assert outcome.outputs.get("evaluated") == "true", outcome.log
    outcome.ends("pass")
    path = f"{tmp_path}/venv/bin:{(tmp_path / 'before').read_text().strip()}"
    for seen in ("agent", "after"):
        assert (tmp_path / seen).read_text().splitlines() == [path, f"{tmp_path}/lib", f"{tmp_path}/venv"]
    assert TOKEN not in (tmp_path / "env").read_text()
    assert not (tmp_path / "target").exists()


def test_a_failed_installation_fails_the_job(project, github, tmp_path):
    job = prepare(project.start().commit(HARMLESS), github)

    outcome = run_workflow(job, before=f'echo PIP_FIND_LINKS={tmp_path} >>"$GITHUB_ENV"')

    assert outcome.code != 0 and "Nothing was evaluated. pip could not install" in outcome.log
    assert not outcome.outputs and not github.checks
