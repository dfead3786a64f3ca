"""Starts the action as GitHub's runner does. `prepare` makes the job's folder, and `Job.start` runs it."""

import json
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import yaml

from tests.support.fake_github import NUMBER, REPOSITORY, TOKEN
from tests.support.processes import run_product
from tests.support.project import ROOT, CliResult

ENTRY = (sys.executable, "-I", str(ROOT / "entrypoint.py"))
HOME_REPOSITORY = {"full_name": REPOSITORY, "default_branch": "main"}
FORK = {"full_name": "stranger/agents"}


@dataclass
class JobOutcome(CliResult):
    outputs: dict
    summary: str
    job: "Job"


@dataclass
class Job:
    folder: Path
    """Holds everything that the job reads and writes, the git server included."""
    env: dict
    """What the runner adds to the image's environment."""
    machine_env: dict
    base: str
    head: str
    merge: str

    @property
    def workspace(self):
        return self.folder / "workspace"

    @property
    def origin(self):
        return self.folder / "server" / f"{REPOSITORY}.git"

    def popen(self, command=ENTRY):
        return subprocess.Popen(
            command,
            cwd=self.workspace,
            env=self.machine_env | self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def start(self, command=ENTRY):
        done = run_product(
            command, cwd=self.workspace, env=self.machine_env | self.env, fork=command == ENTRY
        )
        return self.outcome(done.returncode, done.stdout)

    def outcome(self, code, log):
        """Reads what a finished job left behind."""
        outputs = dict(re.findall(r"^([\w-]+)=(.*)$", (self.folder / "output").read_text(), re.MULTILINE))
        report = json.loads((self.workspace / outputs["report"]).read_text()) if "report" in outputs else {}
        return JobOutcome(code, log, report, outputs, (self.folder / "summary").read_text(), self)


def prepare(
    project,
    github,
    event="pull_request",
    *,
    payload=None,
    inputs=None,
    env=None,
    checkout=True,
    fork=False,
    author="author",
    onto="main",
    pull=None,
):
    """Pull request 7 merges the project's branch `change` into `main`. Other events are on `change`.

    `onto` is the merge commit's first parent: an old base branch, or the entry ahead in the merge queue.
    """
    base, head = project.git("rev-parse", "main", "change").split()
    tree = project.git("merge-tree", "--write-tree", onto, head)
    merge = project.git("commit-tree", tree, "-p", onto, "-p", head, "-m", "Merge")
    job = Job(Path(tempfile.mkdtemp(prefix="job", dir=project.root)), {}, project.env, base, head, merge)
    project.git("init", "--bare", "--template=", "--initial-branch=main", job.origin)
    pull_refs = (f"{head}:refs/pull/{NUMBER}/head", f"{merge}:refs/pull/{NUMBER}/merge")
    project.git("push", job.origin, "main", "change", *pull_refs)
    github.pull = {
        "number": NUMBER,
        "user": {"login": author},
        # GitHub's `base.sha` can lag behind the branch.
        "base": {"sha": project.git("merge-base", base, head), "ref": "main", "repo": HOME_REPOSITORY},
        "head": {"sha": head, "ref": "change", "repo": FORK if fork else HOME_REPOSITORY},
    } | (pull or {})
    sha, ref, usual = _event(event, job, github.pull, project.git("rev-parse", onto))
    job.workspace.mkdir()
    if checkout:
        project.git("init", "--template=", job.workspace)
        project.git("fetch", "--depth=1", job.origin.as_uri(), f"{sha}:refs/remotes/job", cwd=job.workspace)
        project.git("checkout", "--detach", sha, cwd=job.workspace)
    (job.folder / "event.json").write_text(
        json.dumps({"repository": HOME_REPOSITORY} | usual | (payload or {}))
    )
    for name in ("output", "summary"):
        (job.folder / name).touch()
    job.env = {
        "GITHUB_ACTIONS": "true",
        "GITHUB_API_URL": github.api_url,
        "GITHUB_EVENT_NAME": event,
        "GITHUB_EVENT_PATH": str(job.folder / "event.json"),
        "GITHUB_OUTPUT": str(job.folder / "output"),
        "GITHUB_REF": ref,
        "GITHUB_REPOSITORY": REPOSITORY,
        "GITHUB_RUN_ID": "1",
        "GITHUB_SERVER_URL": (job.folder / "server").as_uri(),
        "GITHUB_SHA": sha,
        "GITHUB_STEP_SUMMARY": str(job.folder / "summary"),
        "GITHUB_WORKSPACE": str(job.workspace),
        **_input_variables(inputs or {}),
        **(env or {}),
    }
    return job


def run_action(*args, **how):
    return prepare(*args, **how).start()


def _event(name, job, pull, parent):
    match name:
        case "pull_request" | "pull_request_review":
            return job.merge, f"refs/pull/{NUMBER}/merge", {"pull_request": pull}
        case "pull_request_target":
            return job.base, "refs/heads/main", {"pull_request": pull}
        case "merge_group":
            ref = f"refs/heads/gh-readonly-queue/main/pr-{NUMBER}-{parent}"
            group = {
                "base_sha": parent,
                "base_ref": "refs/heads/main",
                "head_sha": job.merge,
                "head_ref": ref,
            }
            return job.merge, ref, {name: group}
        case "push":
            return job.head, "refs/heads/change", {"before": job.base, "after": job.head}
        case "workflow_dispatch":
            return job.head, "refs/heads/change", {}
        case "workflow_run":
            return job.base, "refs/heads/main", {name: {"head_repository": pull["head"]["repo"]}}
        case "issue_comment":
            return job.base, "refs/heads/main", {"issue": {"number": NUMBER, "pull_request": {"url": ""}}}
    return job.base, "refs/heads/main", {}


@cache
def _declared_inputs():
    return yaml.safe_load((ROOT / "action.yml").read_text())["inputs"]


def _input_variables(given):
    declared = _declared_inputs()
    assert given.keys() <= declared.keys()
    values = {name: spec["default"] for name, spec in declared.items()} | {"github-token": TOKEN} | given
    return {f"INPUT_{name.upper()}": value for name, value in values.items()}
