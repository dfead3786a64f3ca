"""Checks that the workflows always run the gate with what it needs, and that its failure fails the job."""

import re
from collections.abc import Iterator, Mapping, Sequence

from agent_eval.agents.agent import AgentSettings
from agent_eval.authoring.doctor.gate_steps import PULL_EVENTS, GateStep, WorkflowPart, mapping, words
from agent_eval.authoring.doctor.results import SetupFinding
from agent_eval.config.loading import Rules
from agent_eval.config.settings import SuiteConfig
from agent_eval.config.workflows import FOLDER, steps
from agent_eval.core import limits
from agent_eval.core.text import names
from agent_eval.models.settings import ModelSettings

_DEFAULT_TYPES = ("opened", "synchronize", "reopened")
_NEEDED_TYPES = (*_DEFAULT_TYPES, "edited")
_WAITS = "a required check then waits forever."
_STALE_RESULT = "a pull request keeps its green result when its base branch is changed."
# In a branch filter, `?`, `+` and `[]` mean what they do in a regex.
_FILTER_PART = re.compile(r"\*\*|\[[\w-]+\]|\\.|.")
_AS_REGEX = {"**": ".*", "*": "[^/]*", "?": "?", "+": "+"}

_ALWAYS = {"always()", "!cancelled()", "success()||failure()", "failure()||success()"}
_TRUE_STATUS = re.compile(r"always\(\)|success\(\)|!cancelled\(\)")
_INNERMOST_GROUP = re.compile(r"(?<!\w)\(([^()]*)\)")
_EVENT_TEST = re.compile(r"github\.event_name(==|!=)'(\w+)'")
_COMMAND = r"\bagent-eval\s+(?:run|merge)\b(?:[^\n;&|]|(?<=>)&|&(?=>))*"
_EXIT_CODE_IGNORED = re.compile(_COMMAND + r"(?:\|[^|\n;]+)*\|\|\s*(true|:|exit 0)(?![^\s;])")
_PIPED = re.compile(_COMMAND + r"\|(?!\|)")

_JOB_TOKEN = re.compile(r"^$|github\.token|secrets\.github_token", re.IGNORECASE)
_EXPORTS_SECRETS = re.compile(r"secret|vault|credential|auth|login|env", re.IGNORECASE)


def no_gate(gates: Sequence[GateStep]) -> SetupFinding:
    cause = "No workflow runs the gate on whole pull requests, so nothing stops a change."
    if not gates:
        return SetupFinding("no-gate", cause, "Add one with `agent-eval init`.", FOLDER)
    fix = "Run it on `pull_request`, in a step without `base`, `head`, `shard`, `--case` or `--tag`."
    return gates[0].jobs[0].root.finding("no-gate", cause, fix, "on")


def workflow_notes(gates: Sequence[GateStep]) -> list[str]:
    return list(dict.fromkeys(note for gate in gates for note in _notes(gate)))


def _notes(gate: GateStep) -> Iterator[str]:
    if str(gate.step.keys.get("uses")).startswith("OWNER/"):
        own = gate.step.workflow.path
        yield f"`{own}` cannot run until the placeholder `OWNER` is the action's real owner."
    path = gate.jobs[0].workflow.path
    mode = next((owner.keys["cache-mode"] for owner in gate.owners if "cache-mode" in owner.keys), None)
    # Not a finding, as Enterprise Server lacks the key.
    if gate.input("pull-request") and mode not in ("none", "read"):
        yield (
            f"In `{path}`, a reviewed fork's code can write the default branch's cache. "
            "Add `cache-mode: read` to the job, except on Enterprise Server."
        )
    groups = (mapping(owner.keys.get("concurrency")) for owner in gate.owners)
    cancels = (str(group.get("cancel-in-progress", False)) for group in groups)
    on_edits = "edited" in words(mapping(gate.events.get("pull_request")).get("types"))
    if on_edits and any(when.lower() != "false" and "github.event." not in when for when in cancels):
        yield (
            f"In `{path}`, an edit of the description cancels the evaluation under way. "
            "Set `cancel-in-progress` as in the workflow that `init` writes."
        )


def workflow_findings(
    gates: Sequence[GateStep],
    jobs: Sequence[WorkflowPart],
    rules: Mapping[str, Rules],
    default_branches: Sequence[str],
) -> Iterator[SetupFinding]:
    for gate in gates:
        if gate.decides:
            yield from _event_findings(gate, gates, default_branches)
            yield from _skip_findings(gate)
            yield from _jobs_with_the_check_name(gate, jobs)
        if gate.on_pull_requests or gate.input("pull-request"):
            yield from _permission_findings(gate)
        if gate.config and gate.config in rules:
            yield from _key_findings(gate, rules[gate.config])
        elif gate.config and gate.input("config") and not gate.tree.file(gate.config):
            cause = f"`config` names `{gate.config}`, which is no file in the repository."
            fix = "Write it from the repository's root."
            yield gate.step.finding("config-input", cause, fix, "with", "config")


def _jobs_with_the_check_name(gate: GateStep, jobs: Sequence[WorkflowPart]) -> Iterator[SetupFinding]:
    for job in jobs:
        # GitHub adds to the name of a matrix job, and of one that calls a workflow.
        renamed = "matrix" in mapping(job.keys.get("strategy")) or "uses" in job.keys
        if job.title == gate.check_name and not renamed:
            cause = f"This job is named `{job.title}`, like the gate's check run, and can be taken for it."
            yield job.finding("job-name", cause, "Give the job another name.", "name")


def _event_findings(
    gate: GateStep, others: Sequence[GateStep], default_branches: Sequence[str]
) -> Iterator[SetupFinding]:
    """`default_branches` are the branches that may be the default one."""
    workflow = gate.jobs[0].root
    if "pull_request_target" in gate.events:
        cause = "`pull_request_target` gives a fork's pull request the secrets, so the gate refuses its code."
        fix = "Use `pull_request`, and evaluate forks with the workflow for commands."
        yield workflow.finding("pull-request-target", cause, fix, "on", "pull_request_target")
    for name in PULL_EVENTS:
        if name in gate.events:
            event = WorkflowPart(workflow.workflow, ("on", name), mapping(gate.events[name]))
            yield from _filter_findings(event, default_branches)
    if not any("merge_group" in other.events and other.config == gate.config for other in others):
        cause = f"The gate does not run in a merge queue; {_WAITS}"
        yield workflow.finding("no-merge-group", cause, "Add `merge_group:` under `on`.", "on")


def _filter_findings(event: WorkflowPart, branches: Sequence[str]) -> Iterator[SetupFinding]:
    filters = event.keys
    for key in ("paths", "paths-ignore"):
        if key in filters:
            cause = f"`{key}` skips the workflow for some pull requests; {_WAITS}"
            fix = f"Remove `{key}`. The gate calls no model when no behaviour file changed."
            yield event.finding("path-filter", cause, fix, key)
    for key, wanted in (("branches", True), ("branches-ignore", False)):
        if key in filters and branches and all(selects(words(filters[key]), b) != wanted for b in branches):
            cause = f"`{key}` leaves out pull requests into `{branches[0]}`, the default branch."
            yield event.finding("branch-filter", cause, f"Remove `{key}`.", key)
    types = words(filters.get("types")) or _DEFAULT_TYPES
    if missing := [kind for kind in _NEEDED_TYPES if kind not in types]:
        effect = _STALE_RESULT if missing == ["edited"] else "some commits are never evaluated."
        cause = f"The gate does not run on {names(missing)}, so {effect}"
        fix = f"Under the event, set `types: [{', '.join(_NEEDED_TYPES)}]`."
        yield event.finding("event-types", cause, fix, "types")


def selects(patterns: Sequence[str], branch: str) -> bool:
    """The last pattern that matches decides."""
    for pattern in reversed(patterns):
        parts = _FILTER_PART.findall(pattern.removeprefix("!"))
        regex = "".join(_AS_REGEX.get(part) or (part if part[1:] else re.escape(part)) for part in parts)
        try:
            if re.fullmatch(regex, branch):
                return not pattern.startswith("!")
        except re.error:
            continue  # GitHub refuses such a pattern too.
    return False


def _skip_findings(gate: GateStep) -> Iterator[SetupFinding]:
    events = [event for event in (*PULL_EVENTS, "merge_group") if event in gate.events]
    for job in gate.jobs:
        yield from _of_job(job, events)
    if "steps" in gate.step.location:
        yield from _of_step(gate.step, events)
        yield from _of_script(gate)


def _of_job(job: WorkflowPart, events: list[str]) -> Iterator[SetupFinding]:
    if not _always_holds(job, events):
        cause = "This `if` can skip the gate's job, and GitHub counts a skipped job as passed."
        yield job.finding("job-if", cause, "Remove it.", "if")
    if job.keys.get("needs") and _ALWAYS.isdisjoint([_condition(job), *_condition(job).split("&&")]):
        cause = "If a job in `needs` fails, the gate's job is skipped, and GitHub counts that as passed."
        yield job.finding("needs", cause, "Remove `needs`, or add `if: always()`.", "needs")
    if _continues_on_error(job):
        cause = "With `continue-on-error`, jobs that need this one see a failed gate as a success."
        yield job.finding("continue-on-error", cause, "Remove it.", "continue-on-error")


def _of_step(step: WorkflowPart, events: list[str]) -> Iterator[SetupFinding]:
    if not _always_holds(step, events):
        cause = "This `if` can skip the gate's step, and the job then passes unevaluated."
        yield step.finding("step-if", cause, "Remove it.", "if")
    if _continues_on_error(step):
        cause = "With `continue-on-error`, the job passes when the gate fails."
        yield step.finding("continue-on-error", cause, "Remove it.", "continue-on-error")


def _of_script(gate: GateStep) -> Iterator[SetupFinding]:
    if ignored := _EXIT_CODE_IGNORED.search(gate.script):
        cause = f"With `|| {ignored[1]}`, the job passes when the gate fails."
        yield gate.step.finding("exit-code-lost", cause, "Remove it.", "run")
    elif _PIPED.search(gate.script) and not _may_see_pipe_fail(gate):
        cause = "The default shell gives a pipe the exit code of its last command, not the gate's."
        yield gate.step.finding("exit-code-lost", cause, "Add `shell: bash`, which sets `pipefail`.", "run")


def _may_see_pipe_fail(gate: GateStep) -> bool:
    if "pipefail" in gate.script or "PIPESTATUS" in gate.script:
        return True
    job = gate.jobs[-1]
    defaults = (mapping(owner.keys.get("defaults")).get("run") for owner in (job, job.root))
    return any("shell" in mapping(keys) for keys in (gate.step.keys, *defaults))


def _condition(owner: WorkflowPart, key: str = "if") -> str:
    return re.sub(r"\s|\$\{\{|\}\}", "", str(owner.keys.get(key) or "")).lower()


def _continues_on_error(owner: WorkflowPart) -> bool:
    return _condition(owner, "continue-on-error") not in ("", "false")


def _always_holds(owner: WorkflowPart, events: list[str]) -> bool:
    """Understands status functions and tests of the event's name. Anything else may be false."""
    condition = _condition(owner)
    return not condition or all(_holds(condition, event) for event in events)


def _holds(condition: str, event: str) -> bool:
    def reduced(group: re.Match[str]) -> str:
        return str(_holds(group[1], event)).lower()

    condition = _TRUE_STATUS.sub("true", condition)
    for _ in range(limits.NESTING):
        condition = _INNERMOST_GROUP.sub(reduced, condition)
    options = (option.split("&&") for option in condition.split("||"))
    return any(all(_term_holds(term, event) for term in terms) for terms in options)


def _term_holds(term: str, event: str) -> bool:
    if test := _EVENT_TEST.fullmatch(term):
        return (test[2] == event) == (test[1] == "==")
    return term == "true"


def _permission_findings(gate: GateStep) -> Iterator[SetupFinding]:
    if not _uses_job_token(gate):
        return
    needed, owner = _needed_permissions(gate), _owner_of_permissions(gate)
    missing = [permission for permission in needed if not _has(gate, permission)]
    if missing and owner:
        replaces = " A job's `permissions` replace the workflow's." if owner.location else ""
        cause = f"The gate's token lacks {names(missing)}.{replaces}"
        yield owner.finding("permission", cause, "Add what is missing here.", "permissions")
    elif missing:
        cause = "The job has no `permissions`, and a repository's default token may only read."
        fix = f"Give it {names(needed)}."
        yield gate.jobs[0].finding("permission", cause, fix)


def posts_no_status(gate: GateStep) -> bool:
    """That matters only where a branch requires the check's name, and not the job."""
    return _uses_job_token(gate) and not _has(gate, "statuses: write")


def _uses_job_token(gate: GateStep) -> bool:
    return gate.is_action and bool(_JOB_TOKEN.search(gate.input("github-token")))


def _owner_of_permissions(gate: GateStep) -> WorkflowPart | None:
    return next((owner for owner in gate.owners if "permissions" in owner.keys), None)


def _needed_permissions(gate: GateStep) -> list[str]:
    if gate.is_shard:
        return ["contents: read"]
    # Accept commands are read even where no comment is written.
    comments = gate.input("comment", "true").lower() == "true"
    return ["contents: read", "checks: write", "pull-requests: write" if comments else "pull-requests: read"]


def _has(gate: GateStep, permission: str) -> bool:
    scope, needed = permission.split(": ")
    owner = _owner_of_permissions(gate)
    granted = owner.keys["permissions"] if owner else "read-all"
    level = granted.removesuffix("-all") if isinstance(granted, str) else mapping(granted).get(scope)
    return level in (needed, "write")


def _key_findings(gate: GateStep, rules: Rules) -> Iterator[SetupFinding]:
    if not (gate.is_action or gate.script):
        return
    for suite in rules.suites.values():
        for user, choices in _needed_keys(suite.config):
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


def _needed_keys(config: SuiteConfig) -> Iterator[tuple[str, list[str]]]:
    """Who needs a key, and the variables of which one must hold it."""
    for user, settings in (("agent", config.agent), ("judge", config.judge)):
        if isinstance(settings, AgentSettings):
            yield from ((user, choices) for choices in settings.needed_keys())
        elif settings:
            yield from ((user, [name]) for name in settings.required_variables())


def _may_be_set(gate: GateStep, name: str) -> bool:
    job = gate.jobs[-1]
    for env in (part.keys.get("env") for part in (gate.step, job, job.root)):
        if isinstance(env, str) or mapping(env).get(name):
            return True
    return name in gate.script or any(
        "GITHUB_ENV" in str(step.get("run")) or _EXPORTS_SECRETS.search(str(step.get("uses")))
        for step in steps(job.keys)[: int(gate.step.location[-1])]
    )
