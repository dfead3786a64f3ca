"""The workflow jobs that run the gate. They are part of its rules."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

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
_SETTINGS_FOR_ALL_JOBS = ("on", "env", "permissions", "defaults")
_USES_THE_GATE = re.compile(r"uses:.*agent-eval(?![a-z])", re.IGNORECASE)
_NAMED_FOR_THE_GATE = re.compile(r"(.*/)?agent[- _]eval(\.ya?ml)?", re.IGNORECASE)
_RUNS_THE_GATE = re.compile(r"\bagent-eval\s+(run|merge)\b")


@dataclass(frozen=True)
class GateJob:
    workflow: Document
    name: str
    wrappers: tuple[Any, ...] = ()
    """The repository's own actions through which it runs the gate."""
    others: tuple[int, ...] = ()
    """The places of the steps that are known not to run the gate."""

    @property
    def keys(self) -> dict[str, Any]:
        job: dict[str, Any] = self.workflow.data["jobs"][self.name]
        return job

    @property
    def meaning(self) -> str:
        """The job and what its workflow sets for it. Layout, the names of steps and the versions of other
        actions play no part."""
        outer = {key: self.workflow.data[key] for key in _SETTINGS_FOR_ALL_JOBS if key in self.workflow.data}
        listed = [{key: value for key, value in step.items() if key != "name"} for step in steps(self.keys)]
        for step in (listed[place] for place in self.others if "uses" in listed[place]):
            step["uses"] = str(step["uses"]).partition("@")[0]
        job = self.keys | {"steps": listed}
        events = {event: _in_order(filters) for event, filters in triggers(self.workflow).items()}
        data = outer | {"on": events, "jobs": {self.name: job}}
        data |= {"local actions": list(self.wrappers)} if self.wrappers else {}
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


def _wrappers(job: dict[str, Any], tree: Tree) -> Iterator[Any]:
    for step in steps(job):
        if (local := _local_file(step, tree)) and runs_the_gate(step, tree):
            with suppress(FatalError):
                yield read_yaml(local, read_rules_file(tree, local)).data


def workflow_paths(tree: Tree) -> list[str]:
    return [path for path in tree.under(FOLDER) if re.fullmatch(rf"{FOLDER}/[^/]+\.ya?ml", path)]


def jobs_of(workflow: Document) -> dict[str, dict[str, Any]]:
    listed = workflow.data.get("jobs") if isinstance(workflow.data, dict) else None
    if not isinstance(listed, dict):
        return {}
    return {name: job for name, job in listed.items() if isinstance(job, dict)}


def gate_jobs(tree: Tree, running: RunningJob | None) -> Iterator[GateJob]:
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
        for name in sorted(names):
            is_gate = [runs_the_gate(step, tree) for step in steps(jobs[name])]
            # Where no step is known to run the gate, any may but GitHub's own.
            others = tuple(
                place
                for place, step in enumerate(steps(jobs[name]))
                if not is_gate[place] and (any(is_gate) or str(step.get("uses")).startswith("actions/"))
            )
            yield GateJob(workflow, name, tuple(_wrappers(jobs[name], tree)), others)


def edited_jobs(sides: Sides, running: RunningJob | None) -> list[Finding]:
    base, head = (
        {path: entry for path, entry in tree.entries.items() if path.endswith((".yml", ".yaml"))}
        for tree in sides
    )
    if base == head:
        return []
    now = list(gate_jobs(sides.head, running))
    findings = []
    for job in gate_jobs(sides.base, running):
        if job.meaning not in (other.meaning for other in now):
            same_name = [other for other in now if other.name == job.name]
            after = min(same_name, key=lambda other: other.workflow.path != job.workflow.path, default=None)
            verb = "alters" if after else "removes"
            findings.append(
                Finding(
                    gate="rules",
                    kind="job-changed",
                    message=f"This change {verb} `{job.name}`, the gate's own job.",
                    path=(after or job).workflow.path,
                    line=after.workflow.line(("jobs", job.name)) if after else None,
                    before=job.meaning,
                    after=after.meaning if after else None,
                    acceptable=True,
                )
            )
    return findings
