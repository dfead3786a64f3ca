"""What the plan and the gates return."""

from typing import Literal

from agent_eval.core.finding import Gate, Part
from agent_eval.core.transcript import Message
from agent_eval.core.trial import Trial

Status = Literal["same", "improved", "regressed", "unstable", "failing", "error"]
Coverage = Literal["evaluated", "unknown", "untested", "missing"]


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
