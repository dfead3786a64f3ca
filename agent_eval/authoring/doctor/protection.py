"""Asks GitHub whether the default branch requires the gate."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from agent_eval.authoring.doctor.gate_steps import GateStep, literal
from agent_eval.authoring.doctor.results import DoctorResult
from agent_eval.authoring.doctor.workflow_checks import posts_no_status
from agent_eval.core.errors import FatalError
from agent_eval.core.masking import Secrets
from agent_eval.github.api import GitHubApi
from agent_eval.github.events import DEFAULT_CHECK_NAME
from agent_eval.github.job import Job
from agent_eval.github.requester import Refused
from agent_eval.repo.git import Git, GitFailed

_REMOTE = re.compile(r"(?:[\w+]+://)?(?:[^/]*@)?([^/:@]+)(?::\d+(?=/))?[:/]+([\w.-]+/[\w.-]+?)(?:\.git)?/?")
_PUBLIC_HOSTS = ("github.com", "www.github.com", "ssh.github.com")
_NOT_CHECKED = "Not checked: whether the default branch requires the gate."
_GRANT_STATUSES = "Add `statuses: write` to the `permissions` of the gate's job."


class _NotAsked(Exception):
    """Says what is needed before GitHub can be asked."""


@dataclass
class Protection:
    branch: str
    checks: set[str] = field(default_factory=set)
    workflows: set[str] = field(default_factory=set)
    """The paths of the workflows that a ruleset requires. They may be in another repository."""


def ask_for_protection(git: Git, secrets: Secrets, result: DoctorResult) -> Protection | None:
    try:
        return _read_protection(_connection(git, secrets))
    except _NotAsked as needed:
        result.notes.append(f"{_NOT_CHECKED} {needed}")
    except FatalError as problem:
        fix = "The token must be able to read the repository's metadata and contents."
        result.errors.append(f"{_NOT_CHECKED} {problem.cause} {fix}")
    return None


def _connection(git: Git, secrets: Secrets) -> Job:
    """The token goes to GITHUB_API_URL or to github.com, never to a host that only the remote names."""
    token = (os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN") or "").strip()
    if not token:
        raise _NotAsked("Set GITHUB_TOKEN or GH_TOKEN.")
    secrets.add(token)
    job, remote = Job.from_environment(secrets), None
    with suppress(GitFailed):
        remote = _REMOTE.fullmatch(git.text("remote", "get-url", "origin"))
    repository = job.repository or (remote[2] if remote else None)
    if not repository:
        raise _NotAsked("`origin` names no repository: set GITHUB_REPOSITORY to OWNER/NAME.")
    if not job.api_url and remote and remote[1].lower() not in _PUBLIC_HOSTS:
        raise _NotAsked(f"`origin` is on `{remote[1]}`: set GITHUB_API_URL to the API that the token is for.")
    return replace(job, repository=repository, api_url=job.api_url or "https://api.github.com", token=token)


def _read_protection(job: Job) -> Protection:
    api = GitHubApi(job)
    match api.patiently(api.repo.complete).raw_data:
        case {"default_branch": str(default_branch)}:
            found = Protection(default_branch)
        case _:
            raise FatalError(f"The answer from `{job.api_url}` names no default branch.")
    # The branch shows its classic protection to any reader. `/protection` is for admins only.
    match api.patiently(partial(api.repo.get_branch, found.branch)).raw_data:
        case {"protection": {"required_status_checks": {"contexts": list(contexts)} as required}}:
            if required.get("enforcement_level") != "off":
                found.checks.update(contexts)
    try:
        for rule in api.branch_rules(found.branch):
            match rule.parameters:
                case {"required_status_checks": list(checks)}:
                    found.checks.update(check["context"] for check in checks)
                case {"workflows": list(workflows)}:
                    found.workflows.update(workflow["path"] for workflow in workflows)
    except Refused as refusal:
        # An older server has no rulesets, and neither has a private repository on the free plan.
        if refusal.status != 404 and "upgrade" not in refusal.cause.lower():
            raise
    return found


def check_required(gates: Sequence[GateStep], protection: Protection | None, result: DoctorResult) -> None:
    if not protection:
        result.notes += [f"{_no_status(gate)} {_GRANT_STATUSES}" for gate in gates if posts_no_status(gate)]
        return
    branch = f"`{protection.branch}`"
    for gate in gates:
        job_name = " / ".join(job.title for job in gate.jobs)
        if required := _required_as(gate, job_name, protection):
            result.notes.append(f"{branch} requires `{required}`.")
            if gate.check_name in protection.checks and posts_no_status(gate):
                result.findings.append(gate.step.finding("no-status", _no_status(gate), _GRANT_STATUSES))
        elif literal(job_name + gate.input("check-name")) is None:
            result.notes.append(f"Not checked: whether {branch} requires `{job_name}`, whose name varies.")
        else:
            name = gate.check_name or job_name
            cause = f"{branch} does not require `{name}`, so a pull request can merge while the gate is red."
            fix = f"In the repository's settings, add `{name}` to a ruleset's required status checks."
            result.findings.append(gate.step.finding("not-required", cause, fix))


def _no_status(gate: GateStep) -> str:
    return (
        f"The gate may not post a commit status, so a required `{gate.check_name or DEFAULT_CHECK_NAME}` "
        "can go missing after a second run on one commit."
    )


def _required_as(gate: GateStep, job_name: str, protection: Protection) -> str | None:
    if (path := gate.jobs[0].workflow.path) in protection.workflows:
        return path
    # A wrapper around the action does not show the check run's name.
    check_name = None if gate.script else gate.check_name or DEFAULT_CHECK_NAME
    for check in sorted(protection.checks):
        if check in (check_name, job_name) or check.startswith((f"{job_name} (", f"{job_name} / ")):
            return check
    return None
