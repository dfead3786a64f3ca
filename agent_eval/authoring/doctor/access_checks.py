"""Checks the gate's permissions and model keys, and that the default branch requires the gate."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from agent_eval.agents.agent import AgentSettings
from agent_eval.authoring.doctor.gate_steps import (
    GateStep,
    WorkflowPart,
    job_part,
    literal,
    mapping,
    title,
    workflow_part,
)
from agent_eval.authoring.doctor.results import DoctorResult, SetupFinding
from agent_eval.config.loading import Rules
from agent_eval.config.settings import SuiteConfig
from agent_eval.config.workflows import steps
from agent_eval.core.errors import FatalError
from agent_eval.core.masking import Secrets
from agent_eval.core.text import names
from agent_eval.github.api import GitHubApi
from agent_eval.github.events import DEFAULT_CHECK_NAME
from agent_eval.github.job import Job
from agent_eval.github.requester import Refused
from agent_eval.models.settings import ModelSettings
from agent_eval.repo.git import Git, GitFailed

_LEVELS = {"read": 1, "write": 2}
_JOB_TOKEN = re.compile(r"^$|github\.token|secrets\.github_token", re.IGNORECASE)
_EXPORTS_SECRETS = re.compile(r"secret|vault|credential|auth|login|env", re.IGNORECASE)

_REMOTE = re.compile(r"(?:[\w+]+://)?(?:[^/]*@)?([^/:@]+)(?::\d+(?=/))?[:/]+([\w.-]+/[\w.-]+?)(?:\.git)?/?")
_PUBLIC_HOSTS = ("github.com", "www.github.com", "ssh.github.com")
_GRANT_STATUSES = "Add `statuses: write` to the `permissions` of the gate's job."


def permission_findings(gate: GateStep) -> Iterator[SetupFinding]:
    if not _uses_job_token(gate):
        return
    needed = _needed(gate)
    owner, granted = _permissions(gate)
    missing = [
        f"{scope}: {level}" for scope, level in needed.items() if _level(granted, scope) < _LEVELS[level]
    ]
    if missing and owner:
        replaces = " A job's `permissions` replace the workflow's." if owner.location else ""
        cause = f"The gate's token lacks {names(missing)}.{replaces}"
        yield owner.finding("permission", cause, "Add what is missing here.", "permissions")
    elif missing:
        cause = "The job has no `permissions`, and a repository's default token may only read."
        fix = f"Give it {names([f'{scope}: {level}' for scope, level in needed.items()])}."
        yield job_part(gate.jobs[0]).finding("permission", cause, fix)


def posts_no_status(gate: GateStep) -> bool:
    """That matters only where a branch requires the check's name, and not the job."""
    return _uses_job_token(gate) and _level(_permissions(gate)[1], "statuses") < _LEVELS["write"]


def _uses_job_token(gate: GateStep) -> bool:
    return gate.is_action and bool(_JOB_TOKEN.search(gate.input("github-token")))


def _permissions(gate: GateStep) -> tuple[WorkflowPart | None, object]:
    owners = (owner for job in reversed(gate.jobs) for owner in (job_part(job), workflow_part(job.workflow)))
    owner = next((owner for owner in owners if "permissions" in owner.keys), None)
    return owner, owner.keys["permissions"] if owner else "read-all"


def _needed(gate: GateStep) -> dict[str, str]:
    if gate.is_shard:
        return {"contents": "read"}
    # Accept commands are read even where no comment is written.
    comments = gate.input("comment", "true").lower() == "true"
    return {"contents": "read", "checks": "write", "pull-requests": "write" if comments else "read"}


def _level(granted: object, scope: str) -> int:
    level = granted.removesuffix("-all") if isinstance(granted, str) else mapping(granted).get(scope)
    return _LEVELS.get(str(level), 0)


def key_findings(gate: GateStep, rules: Rules) -> Iterator[SetupFinding]:
    if not (gate.is_action or gate.script):
        return
    for suite in rules.suites.values():
        for user, choices in needed_keys(suite.config):
            if choices and not any(_may_be_set(gate, name) for name in choices):
                cause = f"The {user} needs `{choices[0]}`, which this step is not given."
                fix = f"Add `{choices[0]}: ${{{{ secrets.{choices[0]} }}}}` to the step's `env`."
                if user == "judge" and _agent_can_judge(gate, suite.config):
                    judge = f"`judge: {{type: {suite.config.agent.type}}}`"
                    fix += f" Or use {judge}, which signs in as the agent does."
                yield gate.step.finding("key", cause, fix)


def _agent_can_judge(gate: GateStep, config: SuiteConfig) -> bool:
    """A program can sign in with a subscription or a cloud account, which a judge with `api` cannot."""
    agent = config.agent
    if not agent.can_judge or not isinstance(config.judge, ModelSettings):
        return False
    return any(_may_be_set(gate, name) for choices in agent.needed_keys() for name in choices)


def needed_keys(config: SuiteConfig) -> Iterator[tuple[str, list[str]]]:
    """Who needs a key, and the variables of which one must hold it."""
    for user, settings in (("agent", config.agent), ("judge", config.judge)):
        if isinstance(settings, AgentSettings):
            yield from ((user, choices) for choices in settings.needed_keys())
        elif settings:
            yield from ((user, [name]) for name in settings.required_variables())


def usual_keys(config: SuiteConfig) -> Iterator[str]:
    """What a new workflow passes."""
    for settings in filter(None, (config.agent, config.judge)):
        yield from (
            settings.usual_keys() if isinstance(settings, AgentSettings) else settings.required_variables()
        )


def _may_be_set(gate: GateStep, name: str) -> bool:
    job = gate.jobs[-1]
    for env in (keys.get("env") for keys in (gate.step.keys, job.keys, job.workflow.data)):
        if isinstance(env, str) or mapping(env).get(name):
            return True
    return name in gate.script or any(
        "GITHUB_ENV" in str(step.get("run")) or _EXPORTS_SECRETS.search(str(step.get("uses")))
        for step in steps(job.keys)[: int(gate.step.location[-1])]
    )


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


def check_required(gates: Sequence[GateStep], protection: Protection, result: DoctorResult) -> None:
    branch = f"`{protection.branch}`"
    for gate in gates:
        job_name = " / ".join(map(title, gate.jobs))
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


def status_notes(gates: Sequence[GateStep]) -> list[str]:
    """For when it is not known what the branch requires."""
    return [f"{_no_status(gate)} {_GRANT_STATUSES}" for gate in gates if posts_no_status(gate)]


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
