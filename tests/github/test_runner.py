"""The checkout, the token, the log and the signals: how the action behaves as a step."""

import base64
import os
import re
import shutil
import signal
import time
from dataclasses import replace
from pathlib import Path

import pytest

from agent_eval.core.masking import Secrets
from agent_eval.github.job_files import write_outputs
from agent_eval.github.log import Log
from agent_eval.report.format import Report
from tests.support.fake_github import TOKEN, FakeGitHub, error
from tests.support.loopback import Loopback
from tests.support.project import CHANGE_B, HARMLESS, SKILL, Symlink, behaviour, config, skill
from tests.support.runner import prepare, run_action


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def obeyed(log):
    """The lines in which the runner would see a command."""
    lines, resume = [], None
    for line in log.splitlines():
        if resume:
            resume = None if line == resume else resume
        elif line.startswith("::stop-commands::"):
            resume = f"::{line.removeprefix('::stop-commands::')}::"
        elif line.lstrip().startswith("::") or "##[" in line:
            lines.append(line)
    assert resume is None
    return lines


def test_the_checkout_is_left_as_found_whoever_owns_it(project, github):
    job = prepare(project.start().commit(HARMLESS), github)
    if os.geteuid() == 0:
        for path in (job.workspace, *job.workspace.rglob("*")):
            os.chown(path, 1001, 1001)
    before = contents(job.workspace)
    job.start().ends("pass")
    assert len({path.stat().st_uid for path in job.workspace.rglob("*")}) == 1
    shutil.rmtree(job.workspace / "agent-eval-report")
    assert contents(job.workspace) == before
    assert not list(project.temp.iterdir())


def test_a_partial_clone_is_not_relied_on(project, github):
    job = prepare(project.start().commit(HARMLESS), github, checkout=False)
    project.git("config", "uploadpack.allowFilter", "true", cwd=job.origin)
    project.git("clone", "--filter=blob:none", "--no-checkout", job.origin.as_uri(), job.workspace)
    assert job.start().ends("pass").report["evaluated"]


def test_a_moved_submodule_is_fetched_at_base_too(project, github):
    project.start({SKILL: None})
    library = project.root / "library"
    project.git("init", library)
    (library / "triage").mkdir()
    project.git("switch", "main")
    project.write({".gitmodules": '[submodule "s"]\npath = .agents/skills\nurl = ../skills.git\n'})
    for text, branch in ((skill(), "main"), (CHANGE_B[SKILL], "change")):
        (library / "triage/SKILL.md").write_text(text)
        project.git("add", "--all", cwd=library)
        project.git("commit", "--message=Skill", cwd=library)
        project.git("switch", "--force-create", branch)
        project.git("add", ".gitmodules")
        pointer = f"160000,{project.git('rev-parse', 'HEAD', cwd=library)},.agents/skills"
        project.git("update-index", "--add", "--cacheinfo", pointer)
        project.git("commit", "--message=Move")
    job = prepare(project, github)
    served = job.origin.with_name("skills.git")
    project.git("clone", "--bare", library, served)
    project.git("clone", "--bare", "--depth=1", served.as_uri(), job.workspace / ".git/modules/s")
    assert job.start().case("unknown-near-deadline")["status"] == "regressed"


@pytest.mark.parametrize("link", ["agent-eval-report", "agent-eval-report/report.json"])
def test_reports_are_not_written_through_a_symlink(project, action, link):
    elsewhere = project.root / "elsewhere"
    elsewhere.mkdir()
    project.start().commit({link: Symlink(str(elsewhere / link.partition("/")[2]))})
    assert action().ends("pass").outputs["report"].startswith("agent-eval-report-")
    assert not list(elsewhere.iterdir())


def test_inputs_name_the_config_the_folder_and_the_check(project, github, action):
    project.start({"agent-eval.yml": None, "ci/gate.yml": config()["agent-eval.yml"]}).commit(HARMLESS)
    inputs = {
        "config": "./ci/gate.yml",
        "report-dir": "out/eval/",
        "check-name": "Triage",
        "comment": "false",
    }
    assert action(inputs=inputs).ends("pass").outputs["report"] == "out/eval/report.json"
    assert (github.conclusions, github.posted) == ([("Triage", "success")], [])


def test_only_a_fetch_gets_the_token_and_never_in_its_arguments(project, github):
    seen, wrapper = project.root / "seen", project.root / "bin/git"
    wrapper.parent.mkdir()
    wrapper.write_text(f'#!/bin/bash\necho "$* |" $(env) >> {seen}\nexec {shutil.which("git")} "$@"\n')
    wrapper.chmod(0o755)
    env = {"PATH": f"{wrapper.parent}:{os.environ['PATH']}", "ACTIONS_RUNTIME_TOKEN": "runtime-token-value"}
    run = run_action(project.start().commit(HARMLESS), github, env=env).ends("pass")
    encoded = base64.b64encode(f"x-access-token:{TOKEN}".encode()).decode()
    calls = [line.split("|", 1) for line in seen.read_text().splitlines()]
    assert {arguments.split()[0] for arguments, environment in calls if encoded in environment} == {"fetch"}
    assert not any(encoded in arguments for arguments, _ in calls)
    assert TOKEN not in seen.read_text() and "runtime-token-value" not in seen.read_text()
    assert not any(TOKEN.encode() in content for content in contents(run.job.folder).values())


@pytest.mark.slow
def test_a_git_server_that_refuses_gets_the_token_and_gives_an_error(project, github, action):
    class Refusing(Loopback):
        def respond(self, request):
            return error(403)

    project.start().commit()
    with Refusing() as server:
        run = action(env={"GITHUB_SERVER_URL": server.url}).ends("error", "error")
    sent = server.requests[0].headers["Authorization"].removeprefix("Basic ")
    assert base64.b64decode(sent).decode() == f"x-access-token:{TOKEN}"
    assert "contents: read" in run.finding("error")["fix"]


def test_an_answer_can_neither_give_commands_nor_show_the_token(project, github, action):
    answer = f"x\n::add-mask::Failed\n ::set-output name=verdict::pass\n##[warning]planted {TOKEN}"
    project.start().commit(behaviour(f"answer = {answer!r}"))
    github.writable.clear()
    run = action()
    assert all(line.startswith(("::error ", "::warning title=agent-eval::")) for line in obeyed(run.log))
    assert "planted" in run.summary and TOKEN not in str([run.log, run.summary, run.report])


@pytest.mark.parametrize(("change", "code"), [(HARMLESS, 0), (CHANGE_B, 1)])
def test_missing_permissions_are_named_and_the_exit_code_stands(project, github, action, change, code):
    project.start().commit(change)
    github.writable.clear()
    run = action()
    assert run.code == code and "`checks: write`" in run.log and "`pull-requests: write`" in run.log
    assert any(f"file={SKILL},line=6::" in line for line in obeyed(run.log)) == bool(code)


def test_red_stays_red_while_the_api_is_down(project, github, action):
    project.start().commit(CHANGE_B)
    github.fail("*", "", error(503, retry_after=0), times=1000)
    run = action()
    assert (run.code, run.outputs["verdict"]) == (1, "fail")
    assert "The check run was not posted" in run.log and len(github.requests) < 20


def test_enterprise_server_urls(project):
    with FakeGitHub("/api/v3") as github:
        github.login = "gatekeeper[bot]"
        project.start().commit(HARMLESS)
        for _ in range(2):
            run_action(project, github).ends("pass")
    assert (len(github.posted), len(github.checks)) == (1, 2)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_cancelled_job_posts_nothing_and_does_not_pass(project, github, number):
    started = project.root / "started"
    project.start().commit(behaviour(f"open({str(started)!r}, 'w'); time.sleep(60)"))
    job = prepare(project, github)
    process = job.popen()
    while not started.exists() and process.poll() is None:
        time.sleep(0.02)
    process.send_signal(number)
    log, _ = process.communicate(timeout=60)
    assert (process.returncode, job.outcome(process.returncode, log).outputs["verdict"]) == (2, "error")
    assert (github.checks, github.statuses, github.comments) == ([], [], [])


def test_a_command_escapes_its_message_and_properties(capsys):
    Log(Secrets()).annotate("error", "100%\r\n::x::", file="a,b:c\n.md")
    assert capsys.readouterr().out == "::error title=agent-eval,file=a%2Cb%3Ac%0A.md::100%25%0D%0A::x::\n"


def test_a_line_break_in_an_output_starts_no_other_output(job, tmp_path):
    write_outputs(Report(), replace(job, output_file=tmp_path / "output"), Path("a\nverdict=fail"))
    written = (tmp_path / "output").read_text()
    outside = re.sub(r"(?ms)^[\w-]+<<(\w+)\n.*?^\1\n", "", written)
    assert outside == "verdict=pass\nevaluated=false\n"


def test_a_pass_that_later_steps_cannot_read_is_an_error(project, github, action):
    project.start().commit({"README.md": "new\n"})
    run = action(env={"GITHUB_OUTPUT": str(project.root / "missing/output")})
    assert (run.code, github.conclusions) == (2, [("Agent Eval", "failure")])


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"issue": "true"}, "`compare` is not"),
        ({"compare": "trials=3", "base": "main"}, "`compare` and `base`"),
        ({"shard": "1/2", "merge": "shards"}, "`shard` and `merge`"),
        ({"remember": "true"}, "`cache-dir` is not"),
    ],
)
def test_inputs_that_do_not_fit_together_are_an_error(project, action, inputs, cause):
    project.start()
    assert cause in action("schedule", inputs=inputs).ends("error", "error").finding("error")["message"]
