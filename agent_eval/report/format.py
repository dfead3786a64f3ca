"""The one object that feeds every output. As JSON it is report format 1."""

from typing import Literal

from pydantic import Field, computed_field

from agent_eval.core import limits
from agent_eval.core.finding import Finding, Part
from agent_eval.core.results import (
    CaseResult,
    ChangedFile,
    GateResult,
    PermissionChange,
    PlannedSuite,
    Sensitivity,
    SideResult,  # noqa: F401
)
from agent_eval.core.trial import Pair

Verdict = Literal["pass", "fail", "error"]
EXIT_CODES: dict[Verdict, int] = {"pass": 0, "fail": 1, "error": 2}


class ShardCase(Part):
    suite: str | None
    id: str
    pairs: list[Pair]
    complete: bool = True
    """False if it has errors that no redraw could replace."""


class Shard(Part):
    """What one shard hands to the merge."""

    number: int = Field(ge=1, le=limits.SHARDS)
    of: int = Field(ge=1, le=limits.SHARDS)
    run: str
    """A digest of both sides' files and the planned cases."""
    cases: list[ShardCase]


class Report(Part):
    format: Literal[1] = 1
    mode: Literal["run", "plan", "shard"] = "run"
    evaluated: bool = False
    base: str | None = None
    head: str | None = None
    working_tree: bool = False
    """Head is the working tree, on top of that commit."""
    changed: list[str] = []
    """The changed behaviour files. `files` has every changed file."""
    findings: list[Finding] = []
    accept_token: str | None = None
    gates: list[GateResult] = []
    cases: list[CaseResult] = []
    sensitivity: list[Sensitivity] = []
    files: list[ChangedFile] = []
    permissions: list[PermissionChange] = []
    watched: list[str] = []
    """The `paths` patterns that the change was checked against."""
    suites: list[PlannedSuite] = []
    notes: list[str] = []
    agent_calls: int = 0
    reused_trials: int = 0
    spend_usd: float | None = None
    duration_s: float = 0
    shard: Shard | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Verdict:
        gates = {finding.gate for finding in self.findings if not finding.accepted}
        if not gates:
            return "pass"
        return "error" if gates == {"error"} else "fail"
