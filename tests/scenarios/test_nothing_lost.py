"""A run that is interrupted, killed or short of resources keeps what it has."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support.fake_model import FakeModel
from tests.support.project import CLI, HARMLESS, ORDINARY, SKILL, behaviour, cases


def start(project, *args):
    return subprocess.Popen([CLI, "run", *args], cwd=project.path, env=project.env, stdout=subprocess.PIPE)


def in_shell(project, script):
    argv = ["sh", "-c", script, CLI]
    return subprocess.run(argv, cwd=project.path, env=project.env, capture_output=True, text=True)


def wait_for(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.05)
    pytest.fail("It never happened.")


def hanging_after(calls, log):
    note = f"open({str(log)!r}, 'a').write(f'{{os.getpid()}}\\n')"
    return behaviour(f"{note}\nif len(open({str(log)!r}).readlines()) > {calls}: time.sleep(600)")


def lines(log):
    return log.read_text().split() if log.exists() else []


def test_an_interrupted_run_reports_its_finished_trials(project, tmp_path):
    log, report = tmp_path / "calls", tmp_path / "report.json"
    project.start(hanging_after(6, log), concurrency=1).write(HARMLESS)
    with start(project, "--json", report) as process:
        wait_for(lambda: len(lines(log)) > 6)
        process.send_signal(signal.SIGINT)
        assert b"interrupted" in process.communicate()[0]
    assert process.returncode == 2
    found = json.loads(report.read_text())["cases"]
    assert sum(case[side]["passed"] for case in found for side in ("base", "head")) == 6


def test_agents_do_not_outlive_a_killed_gate(project, tmp_path):
    log = tmp_path / "calls"
    project.start(hanging_after(0, log), concurrency=3).write(HARMLESS)
    with start(project) as process:
        wait_for(lambda: len(lines(log)) == 3)
        process.kill()

    def has_ended(pid):
        try:
            return "Z" in Path(f"/proc/{pid}/stat").read_text().split()
        except OSError:
            return True

    wait_for(lambda: all(map(has_ended, lines(log))))


def test_a_pass_stays_a_pass_when_nobody_reads_the_output(project):
    project.start(cases(ORDINARY)).write(HARMLESS)
    with start(project) as process:
        process.stdout.close()
    assert process.returncode == 0
    assert in_shell(project, '"$0" run >&- 2>&-').returncode == 0


def test_a_report_that_cannot_be_written_whole_leaves_the_old_one(project):
    project.start()
    (project.root / "out").mkdir()
    (project.root / "out/page.html").write_text("old")
    done = in_shell(project, 'ulimit -f 8; "$0" run --head HEAD --html ../out/page.html')
    assert done.returncode == 2 and "could not be written" in done.stderr
    assert {path.name: path.read_text() for path in (project.root / "out").iterdir()} == {"page.html": "old"}


def test_a_report_can_go_to_stdout_or_through_a_link(project):
    link = project.start().root / "link.md"
    link.symlink_to("real.md")
    assert '"verdict": "pass"' in project.cli("run", "--json", "/dev/stdout", "--markdown", link).stdout
    assert link.is_symlink() and "Passed" in link.read_text()


def test_a_full_disk_behind_stdout_is_a_plain_error_and_the_report_is_kept(project):
    done = in_shell(project.start(cases(ORDINARY)).write(HARMLESS), '"$0" run --json ../out.json >/dev/full')
    assert done.returncode == 2 and "Traceback" not in done.stderr
    assert "Standard output could not be written: No space left on device." in done.stderr
    assert json.loads((project.path.parent / "out.json").read_text())["verdict"] == "pass"
    assert in_shell(project, '"$0" run 2>/dev/full').returncode == 0


def test_a_cache_that_cannot_be_written_does_not_stop_the_run(project):
    run = project.start(cases(ORDINARY)).write(HARMLESS).run("--cache", f"{os.devnull}/cache").ends("pass")
    assert "could not be used" in run.report["notes"][0]


ASKS_THE_MODEL = """
import json, os, sys, urllib.request
body = json.dumps({"model": "m", "messages": [{"role": "user", "content": sys.stdin.read()}]}).encode()
headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
print(json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"])
"""
# No system has room for such a stack.
NO_THREADS = "import threading; threading.stack_size(2**60); from agent_eval.cli.main import start; start()"
SERVER = f"""
import http.server, os
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"low")
open({SKILL!r}).read()
http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
LITTLE_MEMORY, WITHOUT_THREADS = 'ulimit -v 524288 && "$0" run', f'"{sys.executable}" -c "{NO_THREADS}" run'


def run_of_kind(kind, script, project):
    with FakeModel() as model:
        model.reply = lambda seen: time.sleep(0.02) or "low"
        own = {"type": "command", "run": f"{sys.executable} -S bot.py < {SKILL}"}
        request = {"path": "/", "body": {"message": "{{input}}"}}
        agent = {
            "chat": {"type": "chat", "instructions": SKILL, **model.settings()},
            "command": {"type": "command", "run": f"cat {SKILL} >/dev/null; echo low"},
            "gateway": own | {"api": "openai", "base_url": model.settings()["base_url"]},
            "http": {"type": "http", "run": f"{sys.executable} -S server.py", "request": request},
            "fakes": {"type": "command", "run": f"cat {SKILL} >/dev/null; gh"},
        }[kind]
        fakes = {"fakes": {"commands": {"gh": [{"stdout": "low"}]}}} if kind == "fakes" else {}
        listed = [ORDINARY | fakes | {"id": f"case-{number}"} for number in range(4)]
        files = cases(*listed) | {"bot.py": ASKS_THE_MODEL, "server.py": SERVER}
        project.start(files, agent=agent, concurrency=32)
        return in_shell(project.write(HARMLESS), f"{script} --json ../report.json")


@pytest.mark.parametrize(
    ("kind", "script"),
    [
        *(
            pytest.param(kind, LITTLE_MEMORY, id=kind)
            for kind in ("chat", "command", "gateway", "http", "fakes")
        ),
        *(pytest.param(kind, WITHOUT_THREADS, id=f"{kind} without threads") for kind in ("chat", "command")),
    ],
)
def test_a_run_where_threads_are_short(kind, script, project):
    done = run_of_kind(kind, script, project)
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(json.loads((project.path.parent / "report.json").read_text())["cases"]) == 4


@pytest.mark.parametrize(
    ("kind", "user"), [("gateway", "The gateway"), ("http", "an `http` agent"), ("fakes", "with `fakes`")]
)
def test_what_cannot_work_without_a_thread_says_so(kind, user, project):
    done = run_of_kind(kind, WITHOUT_THREADS, project)
    assert done.returncode == 2
    assert f"{user} needs a thread" in done.stdout and "ulimit -v" in done.stdout
    assert "Traceback" not in done.stderr


@pytest.mark.slow
def test_fifty_suites_need_little_memory_and_few_files(project):
    with FakeModel() as model:
        model.reply = lambda seen: "low"
        agent = {"type": "chat", "instructions": SKILL, **model.settings()}
        listed = [ORDINARY | {"id": f"case-{number}"} for number in range(2)]
        suites = {f"suite-{number}": {"trials": 2} for number in range(50)}
        project.start(cases(*listed), agent=agent, suites=suites).write(HARMLESS)
        done = in_shell(project, 'ulimit -v 2000000 && ulimit -n 256 && "$0" run')
    assert done.returncode == 0, done.stdout + done.stderr


def test_errors_that_differ_only_in_an_id_are_one_finding(project):
    crashes = f"{sys.executable} -S -c 'import uuid; raise SystemExit(f\"Task {{uuid.uuid4()}} failed\")'"
    project.start(cases(ORDINARY), agent={"type": "command", "run": crashes}).write(HARMLESS)
    findings = project.run().ends("error", "error").report["findings"]
    [error] = [each for each in findings if each["kind"] == "trial-errors"]
    assert re.search(r"Task [0-9a-f-]{36} failed", error["message"])
