"""Settings that let the gate's job pass although the gate did not run, or failed."""

import re
from collections.abc import Iterator

from agent_eval.authoring.doctor.diagnosis import Flaw
from agent_eval.authoring.doctor.gates import PULL_EVENTS, Block, Gate, block, mapping, whole
from agent_eval.core import limits

_ALWAYS = {"always()", "!cancelled()", "success()||failure()", "failure()||success()"}
_TRUE_STATUS = re.compile(r"always\(\)|success\(\)|!cancelled\(\)")
_INNERMOST_GROUP = re.compile(r"(?<!\w)\(([^()]*)\)")
_EVENT_TEST = re.compile(r"github\.event_name(==|!=)'(\w+)'")
_COMMAND = r"\bagent-eval\s+(?:run|merge)\b(?:[^\n;&|]|(?<=>)&|&(?=>))*"
_SWALLOWED = re.compile(_COMMAND + r"(?:\|[^|\n;]+)*\|\|\s*(true|:|exit 0)(?![^\s;])")
_PIPED = re.compile(_COMMAND + r"\|(?!\|)")


def skip_flaws(gate: Gate) -> Iterator[Flaw]:
    events = [event for event in (*PULL_EVENTS, "merge_group") if event in gate.events]
    for job in map(block, gate.jobs):
        yield from _of_job(job, events)
    if "steps" in gate.step.location:
        yield from _of_step(gate.step, events)
        yield from _of_script(gate)


def _of_job(job: Block, events: list[str]) -> Iterator[Flaw]:
    if not _always_holds(job, events):
        cause = "This `if` can skip the gate's job, and GitHub counts a skipped job as passed."
        yield job.flaw("job-if", cause, "Remove it.", "if")
    if job.keys.get("needs") and _ALWAYS.isdisjoint([_condition(job), *_condition(job).split("&&")]):
        cause = "If a job in `needs` fails, the gate's job is skipped, and GitHub counts that as passed."
        yield job.flaw("needs", cause, "Remove `needs`, or add `if: always()`.", "needs")
    if _forgives(job):
        cause = "With `continue-on-error`, jobs that need this one see a failed gate as a success."
        yield job.flaw("continue-on-error", cause, "Remove it.", "continue-on-error")


def _of_step(step: Block, events: list[str]) -> Iterator[Flaw]:
    if not _always_holds(step, events):
        cause = "This `if` can skip the gate's step, and the job then passes unevaluated."
        yield step.flaw("step-if", cause, "Remove it.", "if")
    if _forgives(step):
        cause = "With `continue-on-error`, the job passes when the gate fails."
        yield step.flaw("continue-on-error", cause, "Remove it.", "continue-on-error")


def _of_script(gate: Gate) -> Iterator[Flaw]:
    if swallowed := _SWALLOWED.search(gate.script):
        cause = f"With `|| {swallowed[1]}`, the job passes when the gate fails."
        yield gate.step.flaw("exit-code-lost", cause, "Remove it.", "run")
    elif _PIPED.search(gate.script) and not _may_see_pipe_fail(gate):
        cause = "The default shell gives a pipe the exit code of its last command, not the gate's."
        yield gate.step.flaw("exit-code-lost", cause, "Add `shell: bash`, which sets `pipefail`.", "run")


def _may_see_pipe_fail(gate: Gate) -> bool:
    if "pipefail" in gate.script or "PIPESTATUS" in gate.script:
        return True
    job = gate.jobs[-1]
    defaults = (mapping(outer.keys.get("defaults")).get("run") for outer in (job, whole(job.workflow)))
    return any("shell" in mapping(keys) for keys in (gate.step.keys, *defaults))


def _condition(owner: Block, key: str = "if") -> str:
    return re.sub(r"\s|\$\{\{|\}\}", "", str(owner.keys.get(key) or "")).lower()


def _forgives(owner: Block) -> bool:
    return _condition(owner, "continue-on-error") not in ("", "false")


def _always_holds(owner: Block, events: list[str]) -> bool:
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
