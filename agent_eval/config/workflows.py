"""The workflow jobs that run the gate. They are part of its rules."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import yaml

from agent_eval.config.case_files import read_rules_file
from agent_eval.core.errors import FatalError
from agent_eval.core.finding import Finding
from agent_eval.core.options import RunningJob
from agent_eval.core.schema import as_list, with_json_literals, without_block_ends
from agent_eval.repo.readers.document import Document
from agent_eval.repo.readers.yaml_reader import read_yaml
from agent_eval.repo.tree import Sides, Tree

FOLDER = ".github/workflows"
_SETTINGS_FOR_ALL_JOBS = ("env", "permissions", "defaults")
_USES_THE_GATE = re.compile(r"uses:.*agent-eval(?![a-z])", re.IGNORECASE)
_NAMED_FOR_THE_GATE = re.compile(r"(.*/)?agent[- _]eval(\.ya?ml)?", re.IGNORECASE)
_RUNS_THE_GATE = re.compile(r"\bagent-eval\s+(run|merge)\b")


class GateJob(NamedTuple):
    workflow: Document
    name: str

    @property
    def keys(self) -> dict[str, Any]:
        job: dict[str, Any] = self.workflow.data["jobs"][self.name]
        return job

    def meaning(self, tree: Tree) -> str:
        """The job, what its workflow sets for it, and the repository's own actions through which it runs the
        gate. Layout, the names of steps and the versions of other actions play no part. Nor does the job's
        time limit, as a job that reaches it does not pass."""
        listed = [{key: value for key, value in step.items() if key != "name"} for step in steps(self.keys)]
        gates = [step for step in listed if runs_the_gate(step, tree)]
        for step in listed:
            # Where no step is known to run the gate, any may but GitHub's own.
            if "uses" in step and step not in gates and (gates or str(step["uses"]).startswith("actions/")):
                step["uses"] = str(step["uses"]).partition("@")[0]
        data = {key: self.workflow.data[key] for key in _SETTINGS_FOR_ALL_JOBS if key in self.workflow.data}
        data["on"] = {event: _in_order(filters) for event, filters in triggers(self.workflow).items()}
        keys = {key: value for key, value in self.keys.items() if key != "timeout-minutes"}
        data["jobs"] = {self.name: keys | {"steps": listed}}
        if wrappers := list(_local_actions(gates, tree)):
            data["local actions"] = wrappers
        return yaml.safe_dump(with_json_literals(without_block_ends(data)), allow_unicode=True)


def _in_order(filters: Any) -> Any:
    if isinstance(filters, dict) and isinstance(types := filters.get("types"), list):
        return filters | {"types": sorted(map(str, types))}
    return filters


def triggers(workflow: Document) -> dict[str, Any]:
    events = workflow.data.get("on") or {}
    if isinstance(events, dict):
        return {event: filters or {} for event, filters in events.items()}
    return {str(event): {} for event in as_list(events)}


def steps(job: dict[str, Any]) -> list[dict[str, Any]]:
    listed = job.get("steps")
    return [step for step in listed if isinstance(step, dict)] if isinstance(listed, list) else []


def runs_the_gate(step: dict[str, Any], tree: Tree) -> bool:
    """A step, or a job that calls another workflow."""
    if local := _local_file(step, tree):
        text = tree.text(local) or ""
        return bool(_USES_THE_GATE.search(text) or _RUNS_THE_GATE.search(text) or "reviewed-commit:" in text)
    return bool(
        _USES_THE_GATE.search(f"uses: {step.get('uses')}") or _RUNS_THE_GATE.search(str(step.get("run")))
    )


def _local_file(step: dict[str, Any], tree: Tree) -> str | None:
    uses = str(step.get("uses"))
    names = (uses, f"{uses}/action.yml", f"{uses}/action.yaml") if uses.startswith("./") else ()
    return next(filter(None, map(tree.file, names)), None)


def _local_actions(used: list[dict[str, Any]], tree: Tree) -> Iterator[Any]:
    for step in used:
        if local := _local_file(step, tree):
            with suppress(FatalError):
                yield read_yaml(local, read_rules_file(tree, local)).data


def workflow_paths(tree: Tree) -> list[str]:
    return [path for path in tree.under(FOLDER) if re.fullmatch(rf"{FOLDER}/[^/]+\.ya?ml", path)]


def jobs_of(workflow: Document) -> dict[str, dict[str, Any]]:
    listed = workflow.data.get("jobs") if isinstance(workflow.data, dict) else None
    if not isinstance(listed, dict):
        return {}
    return {name: job for name, job in listed.items() if isinstance(job, dict)}


def _gate_jobs(tree: Tree, running: RunningJob | None) -> Iterator[GateJob]:
    for path in workflow_paths(tree):
        try:
            workflow = read_yaml(path, read_rules_file(tree, path))
        except FatalError:
            continue  # GitHub runs no job of a workflow that it cannot read.
        if not (jobs := jobs_of(workflow)):
            continue
        names = {
            name for name, job in jobs.items() if any(runs_the_gate(s, tree) for s in (job, *steps(job)))
        }
        # A copy of the action can have any name.
        titles = (path, str(workflow.data.get("name")))
        if running and running.workflow in titles and running.job in jobs:
            names.add(running.job)
        elif not names and any(_NAMED_FOR_THE_GATE.fullmatch(title) for title in titles):
            names = set(jobs)
        yield from (GateJob(workflow, name) for name in sorted(names))


def edited_jobs(sides: Sides, running: RunningJob | None) -> list[Finding]:
    base, head = (
        {path: entry for path, entry in tree.entries.items() if path.endswith((".yml", ".yaml"))}
        for tree in sides
    )
    if base == head:
        return []
    now = list(_gate_jobs(sides.head, running))
    meanings = {job.meaning(sides.head) for job in now}
    findings = []
    for job in _gate_jobs(sides.base, running):
        if (before := job.meaning(sides.base)) in meanings:
            continue
        same_name = [other for other in now if other.name == job.name]
        after = min(same_name, key=lambda other: other.workflow.path != job.workflow.path, default=None)
        findings.append(
            Finding(
                gate="rules",
                kind="job-changed",
                message=f"This change {'alters' if after else 'removes'} `{job.name}`, the gate's own job.",
                path=(after or job).workflow.path,
                line=after.workflow.line(("jobs", job.name)) if after else None,
                before=before,
                after=after.meaning(sides.head) if after else None,
                acceptable=True,
            )
        )
    return findings
