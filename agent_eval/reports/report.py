"""The one object that feeds every output. As JSON it is report format 1."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, computed_field

from agent_eval import limits
from agent_eval.errors import Problem
from agent_eval.trace import Message
from agent_eval.trials.trial import Pair, Trial

Verdict = Literal["pass", "fail", "error"]
Gate = Literal[
    "guard", "critical", "score", "regression", "cost", "latency", "rules", "coverage", "permissions", "error"
]
Status = Literal["same", "improved", "regressed", "unstable", "failing", "error"]
Coverage = Literal["evaluated", "unknown", "untested", "missing"]

EXIT_CODES: dict[Verdict, int] = {"pass": 0, "fail": 1, "error": 2}


class Part(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Culprit(Part):
    path: str
    line: int | None
    diff: str | None = None
    what: str | None = None
    """In place of `diff`, for something other than one hunk."""


class Blame(Part):
    culprits: list[Culprit] = []
    """Empty where it is undetermined."""
    evidence: str
    calls: int


class Finding(Part):
    gate: Gate
    message: str
    suite: str | None = None
    case: str | None = None
    path: str | None = None
    line: int | None = None
    fix: str | None = None
    before: str | None = None
    """For a weakened rule: what base says, beside what head says in `after`."""
    after: str | None = None
    blame: Blame | None = None
    acceptable: bool = False
    accepted: bool = False
    accepted_by: str | None = None

    @classmethod
    def from_problem(cls, problem: Problem) -> "Finding":
        return cls(gate="error", message=problem.cause, fix=problem.fix, path=problem.path, line=problem.line)


class GateResult(Part):
    """A row of the gate table, with its figures ready to show."""

    gate: Gate
    suite: str | None = None
    state: Literal["pass", "fail", "error", "accepted", "not measured", "off"]
    base: str = ""
    head: str = ""
    limit: str = ""


class SideResult(Part):
    trials: int = 0
    """Errored trials included."""
    passed: int = 0
    errors: int = 0
    redrawn: int = 0
    """The errors that were made up for by drawing again. `redrawn_error` is the first of them."""
    redrawn_error: str | None = None
    score: float | None = None
    cost_usd: float | None = None
    """This, `tokens` and `latency_ms` are medians."""
    tokens: float | None = None
    latency_ms: float | None = None
    example: Trial | None = None
    """The trial that best shows how this side differs from the other."""


class CaseResult(Part):
    id: str
    suite: str | None = None
    critical: bool = False
    added: bool = False
    known_failing: str | None = None
    input: list[Message] = []
    status: Status
    base: SideResult
    head: SideResult


class Sensitivity(Part):
    """The smallest drops in score that the run would more often than not have confirmed."""

    suite: str | None = None
    case_drop: float | None
    suite_drop: float | None


class ChangedFile(Part):
    path: str
    change: Literal["added", "edited", "deleted"]
    behaviour: bool
    why: str
    """Why it counts as behaviour, or does not."""
    coverage: Coverage | None = None


class PermissionChange(Part):
    path: str
    line: int | None = None
    words: str
    """Such as: now allowed: `Bash(*)`."""
    widens: bool


class PlannedSuite(Part):
    name: str | None
    cases: list[str]
    resting: list[str]
    calls: int
    """For screening. Suspects take more."""
    because: list[str]
    """The changed files that make it run."""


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
