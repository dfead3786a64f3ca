"""Whether the workflows run the gate, and run it soundly."""

from collections.abc import Iterator, Mapping, Sequence

from agent_eval.authoring.doctor.access import key_flaws, permission_flaws
from agent_eval.authoring.doctor.diagnosis import Flaw
from agent_eval.authoring.doctor.events import event_flaws
from agent_eval.authoring.doctor.gates import Gate, block, mapping, title, whole
from agent_eval.authoring.doctor.skips import skip_flaws
from agent_eval.config.loading import Rules
from agent_eval.config.workflows import FOLDER, GateJob


def no_gate(gates: Sequence[Gate]) -> Flaw:
    cause = "No workflow runs the gate on whole pull requests, so nothing stops a change."
    if not gates:
        return Flaw("no-gate", cause, "Add one with `agent-eval init`.", FOLDER)
    fix = "Run it on `pull_request`, in a step without `base`, `head`, `shard`, `--case` or `--tag`."
    return whole(gates[0].jobs[0].workflow).flaw("no-gate", cause, fix, "on")


def placeholder_notes(gates: Sequence[Gate]) -> list[str]:
    steps = (gate.step for gate in gates if str(gate.step.keys.get("uses")).startswith("OWNER/"))
    paths = dict.fromkeys(step.workflow.path for step in steps)
    return [
        f"`{path}` cannot run until the placeholder `OWNER` is the action's real owner." for path in paths
    ]


def workflow_flaws(
    gates: Sequence[Gate],
    jobs: Sequence[GateJob],
    rules: Mapping[str, Rules],
    default_branches: Sequence[str],
) -> Iterator[Flaw]:
    for gate in gates:
        if gate.decides:
            yield from event_flaws(gate, gates, default_branches)
            yield from skip_flaws(gate)
            yield from _namesakes(gate, jobs)
        if gate.on_pull_requests or gate.input("reviewed-commit"):
            yield from permission_flaws(gate)
        if gate.config and gate.config in rules:
            yield from key_flaws(gate, rules[gate.config])
        elif gate.config and gate.input("config") and not gate.tree.file(gate.config):
            cause = f"`config` names `{gate.config}`, which is no file in the repository."
            yield gate.step.flaw(
                "config-input", cause, "Write it from the repository's root.", "with", "config"
            )


def _namesakes(gate: Gate, jobs: Sequence[GateJob]) -> Iterator[Flaw]:
    for job in jobs:
        # GitHub adds to the name of a matrix job, and of one that calls a workflow.
        renamed = "matrix" in mapping(job.keys.get("strategy")) or "uses" in job.keys
        if title(job) == gate.check_name and not renamed:
            cause = f"This job is named `{title(job)}`, like the gate's check run, and can be taken for it."
            yield block(job).flaw("job-name", cause, "Give the job another name.", "name")
