"""Checks that the workflows always run the gate, and that its failure fails the job."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from agent_eval.authoring.doctor.access_checks import key_findings, permission_findings
from agent_eval.authoring.doctor.gate_steps import (
    PULL_EVENTS,
    GateStep,
    WorkflowPart,
    job_part,
    mapping,
    title,
    words,
    workflow_part,
)
from agent_eval.authoring.doctor.results import SetupFinding
from agent_eval.config.loading import Rules
from agent_eval.config.workflows import FOLDER, GateJob
from agent_eval.core import limits
from agent_eval.core.text import names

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


def no_gate(gates: Sequence[GateStep]) -> SetupFinding:
    cause = "No workflow runs the gate on whole pull requests, so nothing stops a change."
    if not gates:
        return SetupFinding("no-gate", cause, "Add one with `agent-eval init`.", FOLDER)
    fix = "Run it on `pull_request`, in a step without `base`, `head`, `shard`, `--case` or `--tag`."
    return workflow_part(gates[0].jobs[0].workflow).finding("no-gate", cause, fix, "on")


def workflow_notes(gates: Sequence[GateStep]) -> list[str]:
    return list(dict.fromkeys(note for gate in gates for note in _notes(gate)))


def _notes(gate: GateStep) -> Iterator[str]:
    if str(gate.step.keys.get("uses")).startswith("OWNER/"):
        own = gate.step.workflow.path
        yield f"`{own}` cannot run until the placeholder `OWNER` is the action's real owner."
    path = gate.jobs[0].workflow.path
    # From the outermost to the innermost, whose keys win.
    owners = [keys for job in gate.jobs for keys in (job.workflow.data, job.keys)]
    modes = [keys["cache-mode"] for keys in owners if "cache-mode" in keys]
    # Not a finding, as Enterprise Server lacks the key.
    if gate.input("pull-request") and modes[-1:] not in (["none"], ["read"]):
        yield (
            f"In `{path}`, a reviewed fork's code can write the default branch's cache. "
            "Add `cache-mode: read` to the job, except on Enterprise Server."
        )
    cancels = (str(mapping(keys.get("concurrency")).get("cancel-in-progress", False)) for keys in owners)
    on_edits = "edited" in words(mapping(gate.events.get("pull_request")).get("types"))
    if on_edits and any(when.lower() != "false" and "github.event." not in when for when in cancels):
        yield (
            f"In `{path}`, an edit of the description cancels the evaluation under way. "
            "Set `cancel-in-progress` as in the workflow that `init` writes."
        )


def workflow_findings(
    gates: Sequence[GateStep],
    jobs: Sequence[GateJob],
    rules: Mapping[str, Rules],
    default_branches: Sequence[str],
) -> Iterator[SetupFinding]:
    for gate in gates:
        if gate.decides:
            yield from event_findings(gate, gates, default_branches)
            yield from skip_findings(gate)
            yield from _jobs_with_the_check_name(gate, jobs)
        if gate.on_pull_requests or gate.input("pull-request"):
            yield from permission_findings(gate)
        if gate.config and gate.config in rules:
            yield from key_findings(gate, rules[gate.config])
        elif gate.config and gate.input("config") and not gate.tree.file(gate.config):
            cause = f"`config` names `{gate.config}`, which is no file in the repository."
            yield gate.step.finding(
                "config-input", cause, "Write it from the repository's root.", "with", "config"
            )


def _jobs_with_the_check_name(gate: GateStep, jobs: Sequence[GateJob]) -> Iterator[SetupFinding]:
    for job in jobs:
        # GitHub adds to the name of a matrix job, and of one that calls a workflow.
        renamed = "matrix" in mapping(job.keys.get("strategy")) or "uses" in job.keys
        if title(job) == gate.check_name and not renamed:
            cause = f"This job is named `{title(job)}`, like the gate's check run, and can be taken for it."
            yield job_part(job).finding("job-name", cause, "Give the job another name.", "name")


def event_findings(
    gate: GateStep, others: Sequence[GateStep], default_branches: Sequence[str]
) -> Iterator[SetupFinding]:
    """`default_branches` are the branches that may be the default one."""
    workflow = workflow_part(gate.jobs[0].workflow)
    if "pull_request_target" in gate.events:
        cause = "`pull_request_target` gives a fork's pull request the secrets, so the gate refuses its code."
        fix = "Use `pull_request`, and evaluate forks with the workflow for commands."
        yield workflow.finding("pull-request-target", cause, fix, "on", "pull_request_target")
    for event in (event for event in PULL_EVENTS if event in gate.events):
        for kind, key, cause, fix in _filter_findings(mapping(gate.events.get(event)), default_branches):
            yield workflow.finding(kind, cause, fix, "on", event, key)
    if not any("merge_group" in other.events and other.config == gate.config for other in others):
        cause = f"The gate does not run in a merge queue; {_WAITS}"
        yield workflow.finding("no-merge-group", cause, "Add `merge_group:` under `on`.", "on")


def _filter_findings(filters: dict[str, Any], branches: Sequence[str]) -> Iterator[tuple[str, str, str, str]]:
    for key in ("paths", "paths-ignore"):
        if key in filters:
            fix = f"Remove `{key}`. The gate calls no model when no behaviour file changed."
            yield "path-filter", key, f"`{key}` skips the workflow for some pull requests; {_WAITS}", fix
    for key, wanted in (("branches", True), ("branches-ignore", False)):
        if key in filters and branches and all(selects(words(filters[key]), b) != wanted for b in branches):
            cause = f"`{key}` leaves out pull requests into `{branches[0]}`, the default branch."
            yield "branch-filter", key, cause, f"Remove `{key}`."
    types = words(filters.get("types")) or _DEFAULT_TYPES
    if missing := [kind for kind in _NEEDED_TYPES if kind not in types]:
        effect = _STALE_RESULT if missing == ["edited"] else "some commits are never evaluated."
        cause = f"The gate does not run on {names(missing)}, so {effect}"
        yield "event-types", "types", cause, f"Under the event, set `types: [{', '.join(_NEEDED_TYPES)}]`."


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


def skip_findings(gate: GateStep) -> Iterator[SetupFinding]:
    events = [event for event in (*PULL_EVENTS, "merge_group") if event in gate.events]
    for job in map(job_part, gate.jobs):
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
    defaults = (
        mapping(outer.keys.get("defaults")).get("run") for outer in (job, workflow_part(job.workflow))
    )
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
