"""Repositories for agent-eval to be timed on, through the command line and the action."""

import json
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

from benchmarks import loopback_model
from benchmarks.loopback_model import LoopbackModel
from benchmarks.stopwatch import Timing, timed
from tests.support import runner
from tests.support.fake_github import FakeGitHub
from tests.support.project import CLI, Project

CONCURRENCY = 32
PROMPT = "prompts/system.md"
NEW_PROMPT = {PROMPT: "Answer in one word, please.\n"}


def pull_request(scratch: Path, model: LoopbackModel, cases: int, change: Mapping[str, str]) -> Project:
    """A chat agent at the default two trials, so that each case takes four calls."""
    listed = "".join(f"- id: c{n}\n  input: Question {n}\n  expected: ok\n" for n in range(cases))
    agent = {"api": "openai", "model": loopback_model.NAME, "base_url": model.url, "instructions": [PROMPT]}
    base = dict.fromkeys(change, "Before.\n") | {PROMPT: "Answer in one word.\n", "evals/cases.yml": listed}
    project = Project(Path(tempfile.mkdtemp(dir=scratch)))
    return project.start(base, agent={"type": "chat", **agent}, concurrency=CONCURRENCY).commit(change)


def command_line(project: Project) -> Timing:
    return timed([CLI, "run", "--json", project.root / "report.json"], project.path, project.env)


def report_of(project: Project) -> dict:
    return json.loads((project.root / "report.json").read_text())


def action(project: Project, *, exit_code: int = 0) -> Callable[[], Timing]:
    """After a shallow checkout, so the time includes fetching base and publishing."""

    def run() -> Timing:
        with FakeGitHub() as github:
            job = runner.prepare(project, github)
            timing = timed(runner.ENTRY, job.workspace, job.machine_env | job.env, exit_code=exit_code)
            if not any(request.path.endswith("/check-runs") for request in github.requests):
                raise SystemExit("The action posted no check run.")
        return timing

    return run
