"""Each place where a workflow runs the gate, with the jobs that lead to it."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from agent_eval.authoring.doctor.results import SetupFinding
from agent_eval.config.case_files import read_rules_file
from agent_eval.config.workflows import jobs_of, runs_the_gate, steps, triggers, workflow_paths
from agent_eval.core.errors import FatalError
from agent_eval.core.options import DEFAULT_CONFIG
from agent_eval.core.schema import as_list
from agent_eval.github.events import DEFAULT_CHECK_NAME
from agent_eval.repo.readers.document import Document
from agent_eval.repo.readers.yaml_reader import read_yaml
from agent_eval.repo.tree import Tree

PULL_EVENTS = ("pull_request", "pull_request_target")


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def words(value: Any) -> list[str]:
    return [str(word) for word in as_list(value) if word is not None]


def literal(value: Any) -> str | None:
    """None for an expression, whose value only a run knows."""
    return None if "${{" in str(value) else str(value)


@dataclass(frozen=True)
class WorkflowPart:
    """A workflow, a job, a step or an event."""

    workflow: Document
    location: tuple[str | int, ...]
    keys: dict[str, Any]

    def finding(self, kind: str, cause: str, fix: str, *at: str) -> SetupFinding:
        return SetupFinding(kind, cause, fix, self.workflow.path, self.workflow.line((*self.location, *at)))

    @property
    def root(self) -> "WorkflowPart":
        return WorkflowPart(self.workflow, (), self.workflow.data)

    @property
    def title(self) -> str:
        return str(self.keys.get("name") or self.location[-1])


@dataclass(frozen=True)
class GateStep:
    tree: Tree
    jobs: tuple[WorkflowPart, ...]
    """From the job that an event starts, through reusable workflows, to the one that holds the step."""
    step: WorkflowPart
    """The job itself, where it calls another repository's workflow."""

    @property
    def owners(self) -> list[WorkflowPart]:
        """The jobs and workflows around the step, from the innermost, whose keys win."""
        return [owner for job in reversed(self.jobs) for owner in (job, job.root)]

    @property
    def events(self) -> dict[str, Any]:
        return triggers(self.jobs[0].workflow)

    @property
    def script(self) -> str:
        """The step's commands, without comments and line continuations."""
        return re.sub(r"(?m)^\s*#.*$", "", str(self.step.keys.get("run") or "")).replace("\\\n", " ")

    @property
    def is_action(self) -> bool:
        """False for the command line, and for a wrapper, whose inputs are its own."""
        uses = str(self.step.keys.get("uses") or "")
        if uses.startswith("./"):
            return "reviewed-commit:" in (self.tree.text(f"{uses}/action.yml") or "")
        return bool(uses) and "steps" in self.step.location

    def input(self, name: str, default: str = "") -> str:
        given = {key.lower(): value for key, value in mapping(self.step.keys.get("with")).items()}
        return str(given.get(name) or default)

    @property
    def is_shard(self) -> bool:
        return bool(self.input("shard")) or "--shard" in self.script

    @property
    def on_pull_requests(self) -> bool:
        return any(event in self.events for event in PULL_EVENTS)

    @property
    def decides(self) -> bool:
        """Whether it gives the verdict on a whole pull request."""
        narrowed = self.is_action and (self.input("base") or self.input("head"))
        some_cases = re.search(r"--(case|tag)\b", self.script)
        return self.on_pull_requests and not (self.is_shard or narrowed or some_cases)

    @property
    def check_name(self) -> str | None:
        return literal(self.input("check-name", DEFAULT_CHECK_NAME)) if self.is_action else None

    @property
    def config(self) -> str | None:
        """None where the workflow does not show it."""
        if self.is_action:
            path = literal(self.input("config", DEFAULT_CONFIG))
            return path and posixpath.normpath(path)
        if not self.script:
            return None
        named = re.search(r"""--config[=\s]+["']?([^\s"']+)""", self.script)
        # A script may change folder, or write the file first.
        return self.tree.file(named[1]) if named else DEFAULT_CONFIG


class Workflows:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self.jobs: list[WorkflowPart] = []
        self.unreadable: list[SetupFinding] = []
        for path in workflow_paths(tree):
            self._read(path)
        self.gates = [
            GateStep(tree, chain, step)
            for job in self.jobs
            for step in self._gate_steps(job)
            for chain in self._chains((job,))
        ]

    def _read(self, path: str) -> None:
        try:
            workflow = read_yaml(path, read_rules_file(self._tree, path))
        except FatalError as problem:
            if "agent-eval" in (self._tree.text(path) or "").lower():
                self.unreadable.append(SetupFinding.of("invalid-workflow", problem))
            return
        self.jobs += [WorkflowPart(workflow, ("jobs", name), job) for name, job in jobs_of(workflow).items()]

    def _gate_steps(self, job: WorkflowPart) -> Iterator[WorkflowPart]:
        if runs_the_gate(job.keys, self._tree) and not str(job.keys.get("uses")).startswith("./"):
            yield job
        for index, step in enumerate(steps(job.keys)):
            if runs_the_gate(step, self._tree) and "rerun" not in mapping(step.get("with")):
                yield WorkflowPart(job.workflow, (*job.location, "steps", index), step)

    def _chains(self, chain: tuple[WorkflowPart, ...]) -> Iterator[tuple[WorkflowPart, ...]]:
        yield chain
        entered = {job.workflow.path for job in chain}
        for job in self.jobs:
            if job.keys.get("uses") == f"./{chain[0].workflow.path}" and job.workflow.path not in entered:
                yield from self._chains((job, *chain))
