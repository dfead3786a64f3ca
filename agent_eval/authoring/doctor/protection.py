"""Asks GitHub whether the default branch requires the gate."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from urllib.parse import quote

from agent_eval.authoring.doctor.access import posts_no_status
from agent_eval.authoring.doctor.diagnosis import Diagnosis
from agent_eval.authoring.doctor.gates import Gate, literal, title
from agent_eval.core.errors import FatalError
from agent_eval.core.masking import Secrets
from agent_eval.github.api import Api, Refused
from agent_eval.github.events import DEFAULT_CHECK_NAME
from agent_eval.github.job import Job
from agent_eval.repo.git import Git, GitFailed

_REMOTE = re.compile(r"(?:[\w+]+://)?(?:[^/]*@)?([^/:@]+)(?::\d+(?=/))?[:/]+([\w.-]+/[\w.-]+?)(?:\.git)?/?")
_PUBLIC_HOSTS = ("github.com", "www.github.com", "ssh.github.com")
_GRANT_STATUSES = "Add `statuses: write` to the `permissions` of the gate's job."


class NotAsked(Exception):
    """Says what is needed before GitHub can be asked."""


@dataclass
class Protection:
    branch: str
    checks: set[str] = field(default_factory=set)
    workflows: set[str] = field(default_factory=set)
    """The paths of the workflows that a ruleset requires. They may be in another repository."""


def connection(git: Git, secrets: Secrets) -> Job:
    """The token goes to GITHUB_API_URL or to github.com, never to a host that only the remote names."""
    token = (os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN") or "").strip()
    if not token:
        raise NotAsked("Set GITHUB_TOKEN or GH_TOKEN.")
    secrets.add(token)
    job, remote = Job.from_environment(secrets), None
    with suppress(GitFailed):
        remote = _REMOTE.fullmatch(git.text("remote", "get-url", "origin"))
    repository = job.repository or (remote[2] if remote else None)
    if not repository:
        raise NotAsked("`origin` names no repository: set GITHUB_REPOSITORY to OWNER/NAME.")
    if not job.api_url and remote and remote[1].lower() not in _PUBLIC_HOSTS:
        raise NotAsked(f"`origin` is on `{remote[1]}`: set GITHUB_API_URL to the API that the token is for.")
    return replace(job, repository=repository, api_url=job.api_url or "https://api.github.com", token=token)


def read_protection(job: Job) -> Protection:
    api = Api(job)
    match api.get(api.repo_path):
        case {"default_branch": str(default_branch)}:
            found = Protection(default_branch)
        case _:
            raise FatalError(f"The answer from `{job.api_url}` names no default branch.")
    branch = quote(found.branch, safe="")
    # The branch shows its classic protection to any reader. `/protection` is for admins only.
    match api.get(f"{api.repo_path}/branches/{branch}"):
        case {"protection": {"required_status_checks": {"contexts": list(contexts)} as required}}:
            found.checks.update(contexts if required.get("enforcement_level") != "off" else ())
    try:
        for rule in api.pages(f"{api.repo_path}/rules/branches/{branch}"):
            match rule:
                case {"parameters": {"required_status_checks": list(checks)}}:
                    found.checks.update(check["context"] for check in checks)
                case {"parameters": {"workflows": list(workflows)}}:
                    found.workflows.update(workflow["path"] for workflow in workflows)
    except Refused as refusal:
        # An older server has no rulesets, and neither has a private repository on the free plan.
        if refusal.status != 404 and "upgrade" not in refusal.cause.lower():
            raise
    return found


def check_required(gates: Sequence[Gate], protection: Protection, diagnosis: Diagnosis) -> None:
    branch = f"`{protection.branch}`"
    for gate in gates:
        job_name = " / ".join(map(title, gate.jobs))
        if required := _required_as(gate, job_name, protection):
            diagnosis.notes.append(f"{branch} requires `{required}`.")
            if gate.check_name in protection.checks and posts_no_status(gate):
                diagnosis.findings.append(gate.step.flaw("no-status", _no_status(gate), _GRANT_STATUSES))
        elif literal(job_name + gate.input("check-name")) is None:
            diagnosis.notes.append(f"Not checked: whether {branch} requires `{job_name}`, whose name varies.")
        else:
            name = gate.check_name or job_name
            cause = f"{branch} does not require `{name}`, so a pull request can merge while the gate is red."
            fix = f"In the repository's settings, add `{name}` to a ruleset's required status checks."
            diagnosis.findings.append(gate.step.flaw("not-required", cause, fix))


def status_notes(gates: Sequence[Gate]) -> list[str]:
    """For when it is not known what the branch requires."""
    return [f"{_no_status(gate)} {_GRANT_STATUSES}" for gate in gates if posts_no_status(gate)]


def _no_status(gate: Gate) -> str:
    return (
        f"The gate may not post a commit status, so a required `{gate.check_name or DEFAULT_CHECK_NAME}` "
        "can go missing after a second run on one commit."
    )


def _required_as(gate: Gate, job_name: str, protection: Protection) -> str | None:
    if (path := gate.jobs[0].workflow.path) in protection.workflows:
        return path
    # A wrapper around the action does not show the check run's name.
    check_name = None if gate.script else gate.check_name or DEFAULT_CHECK_NAME
    for check in sorted(protection.checks):
        if check in (check_name, job_name) or check.startswith((f"{job_name} (", f"{job_name} / ")):
            return check
    return None
