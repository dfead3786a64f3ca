"""What the gate's step has to be given: the token's permissions, and the model keys."""

import re
from collections.abc import Iterator

from agent_eval.agents.programs.program import ProgramSettings
from agent_eval.authoring.doctor.diagnosis import Flaw
from agent_eval.authoring.doctor.gates import Block, Gate, block, mapping, whole
from agent_eval.config.loading import Rules
from agent_eval.config.settings import SuiteConfig
from agent_eval.config.workflows import steps
from agent_eval.core.text import names
from agent_eval.models.settings import ModelSettings

_LEVELS = {"read": 1, "write": 2}
_JOB_TOKEN = re.compile(r"^$|github\.token|secrets\.github_token", re.IGNORECASE)
_KEY_NAME = re.compile(r"(KEY|TOKEN|SECRET)$")
_EXPORTS_SECRETS = re.compile(r"secret|vault|credential|auth|login|env", re.IGNORECASE)


def permission_flaws(gate: Gate) -> Iterator[Flaw]:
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
        yield owner.flaw("permission", cause, "Add what is missing here.", "permissions")
    elif missing:
        cause = "The job has no `permissions`, and a repository's default token may only read."
        fix = f"Give it {names([f'{scope}: {level}' for scope, level in needed.items()])}."
        yield block(gate.jobs[0]).flaw("permission", cause, fix)


def posts_no_status(gate: Gate) -> bool:
    """That matters only where a branch requires the check's name, and not the job."""
    return _uses_job_token(gate) and _level(_permissions(gate)[1], "statuses") < _LEVELS["write"]


def _uses_job_token(gate: Gate) -> bool:
    return gate.is_action and bool(_JOB_TOKEN.search(gate.input("github-token")))


def _permissions(gate: Gate) -> tuple[Block | None, object]:
    owners = (owner for job in reversed(gate.jobs) for owner in (block(job), whole(job.workflow)))
    owner = next((owner for owner in owners if "permissions" in owner.keys), None)
    return owner, owner.keys["permissions"] if owner else "read-all"


def _needed(gate: Gate) -> dict[str, str]:
    if gate.is_shard:
        return {"contents": "read"}
    # Accept commands are read even where no comment is written.
    comments = gate.input("comment", "true").lower() == "true"
    return {"contents": "read", "checks": "write", "pull-requests": "write" if comments else "read"}


def _level(granted: object, scope: str) -> int:
    level = granted.removesuffix("-all") if isinstance(granted, str) else mapping(granted).get(scope)
    return _LEVELS.get(str(level), 0)


def key_flaws(gate: Gate, rules: Rules) -> Iterator[Flaw]:
    if not (gate.is_action or gate.script):
        return
    for suite in rules.suites.values():
        for user, choices in needed_keys(suite.config):
            if choices and not any(_may_be_set(gate, name) for name in choices):
                cause = f"The {user} needs `{choices[0]}`, which this step is not given."
                fix = f"Add `{choices[0]}: ${{{{ secrets.{choices[0]} }}}}` to the step's `env`."
                yield gate.step.flaw("key", cause, fix)


def needed_keys(config: SuiteConfig) -> Iterator[tuple[str, list[str]]]:
    """Who needs a key, and the variables of which one must hold it."""
    for user, settings in (("agent", config.agent), ("judge", config.judge)):
        if isinstance(settings, ModelSettings):
            yield from ((user, [name]) for name in settings.required_variables())
        elif isinstance(settings, ProgramSettings):
            yield user, settings.key_names
        elif settings:
            yield user, [name for name in settings.secret_names() if _KEY_NAME.search(name)]


def usual_keys(config: SuiteConfig) -> Iterator[str]:
    """What a new workflow passes. Of a program's ways to sign in, that is the first."""
    for user, choices in needed_keys(config):
        yield from choices[:1] if isinstance(getattr(config, user), ProgramSettings) else choices


def _may_be_set(gate: Gate, name: str) -> bool:
    job = gate.jobs[-1]
    for env in (keys.get("env") for keys in (gate.step.keys, job.keys, job.workflow.data)):
        if isinstance(env, str) or mapping(env).get(name):
            return True
    return name in gate.script or any(
        "GITHUB_ENV" in str(step.get("run")) or _EXPORTS_SECRETS.search(str(step.get("uses")))
        for step in steps(job.keys)[: int(gate.step.location[-1])]
    )
