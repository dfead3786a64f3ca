"""Runs a prepared job through act, which plays the runner, with the composite action as one of its steps."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import yaml

from tests.support.fake_github import TOKEN
from tests.support.project import ROOT

ACTION = "owner/agent-eval"
OPTIONS = (
    *("--platform=ubuntu-latest=-self-hosted", "--container-daemon-socket=-", "--pull=false"),
    *("--action-offline-mode", "--no-cache-server"),
    *("--cache-server-addr=127.0.0.1", "--artifact-server-addr=127.0.0.1"),
)


def run_workflow(job, *, before="true", after="true", inputs=None):
    """`before` and `after` are the shell text of the steps around the action."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Run `make test-runner`."
    cache = Path(os.environ["AGENT_EVAL_DEV_CACHE"])
    action = job.folder / "action"
    for name in ("agent_eval", "runner"):
        shutil.copytree(ROOT / name, action / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("entrypoint.py", "requirements.txt"):
        shutil.copy(ROOT / name, action)
    # The wheels were fetched for the Python that runs these tests.
    python = "$RUNNER_TOOL_CACHE/Python/3.13.0/x64/bin"
    set_up = f'mkdir -p "{python}"; ln -s {Path(sys.executable).resolve()} "{python}/python3"'
    keep = f'echo "$OUTPUTS" >{job.folder}/outputs.json; cp -R . {job.workspace}'
    steps = [
        {"run": set_up},
        {"run": f"cp -R {job.workspace}/. .; rm -rf {job.workspace}"},
        {"run": before},
        {"id": "gate", "uses": f"{ACTION}/runner@v1", "with": inputs or {}},
        {"if": "always()", "run": keep, "env": {"OUTPUTS": "${{ toJSON(steps.gate.outputs) }}"}},
        {"if": "always()", "run": after},
    ]
    workflow = job.folder / "workflow.yml"
    workflow.write_text(
        yaml.safe_dump({"on": "pull_request", "jobs": {"gate": {"runs-on": "ubuntu-latest", "steps": steps}}})
    )
    names = ("GITHUB_API_URL", "GITHUB_SERVER_URL", "GITHUB_REPOSITORY", "GITHUB_REF")
    variables = {name: job.env[name] for name in names} | {
        "SHA_REF": job.merge,
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": cache / "wheels",
    }
    done = subprocess.run(
        [
            *(os.environ["ACT"], "pull_request", *OPTIONS, f"--workflows={workflow}"),
            f"--eventpath={job.env['GITHUB_EVENT_PATH']}",
            f"--local-repository={job.env['GITHUB_SERVER_URL']}/{ACTION}@v1={action}",
            f"--secret=GITHUB_TOKEN={TOKEN}",
            *(f"--env={name}={value}" for name, value in variables.items()),
        ],
        cwd=job.folder,
        env=job.machine_env | {"ACT_DISABLE_VERSION_CHECK": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
    )
    assert (job.folder / "outputs.json").exists(), done.stdout
    outputs = json.loads((job.folder / "outputs.json").read_text())
    (job.folder / "output").write_text("".join(f"{k}={v}\n" for k, v in outputs.items() if v))
    return job.outcome(done.returncode, done.stdout)
