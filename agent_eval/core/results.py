"""What the stages of a run return."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from agent_eval.core.finding import Finding, Gate, Part
from agent_eval.core.transcript import Message, SentKind
from agent_eval.core.trial import CaseKey, Grade, StoredTranscript

Status = Literal["same", "improved", "regressed", "unstable", "failing", "error"]
Coverage = Literal["evaluated", "unknown", "untested", "missing"]
Unit = Literal["score", "pass_rate", "usd", "tokens", "ms", "guards"]


class GateResult(Part):
    """A row of the gate table, with its figures as text and as numbers."""

    gate: Gate
    suite: str | None = None
    state: Literal["pass", "fail", "error", "accepted", "not measured", "off"]
    base: str = ""
    head: str = ""
    limit: str = ""
    base_value: float | None = None
    head_value: float | None = None
    unit: Unit | None = None
    limits: dict[str, float] = {}
    """By their keys under `gates:`."""
    cases: list[str] = []
    """Those that fail this gate by themselves, whatever the suite's figures are."""


@dataclass(frozen=True, slots=True)
class TrialGroup:
    """The trials of a side that ended in one way. All but the counts is of one of them."""

    count: int
    distinct_answers: int
    passed: bool
    score: float
    grades: tuple[Grade, ...]
    error: str | None
    reused: bool
    transcript: StoredTranscript | None
    remembered: bool = False


@dataclass(frozen=True, slots=True)
class SideStats:
    """The fields are explained in `report.format.SideResult`."""

    trials: int = 0
    passed: int = 0
    remembered: int = 0
    errors: int = 0
    redrawn: int = 0
    redrawn_error: str | None = None
    score: float | None = None
    cost_usd: float | None = None
    tokens: float | None = None
    latency_ms: float | None = None
    outcomes: tuple[TrialGroup, ...] = ()


@dataclass(frozen=True, slots=True)
class CaseStats:
    id: str
    status: Status
    base: SideStats
    head: SideStats
    suite: str | None = None
    critical: bool = False
    added: bool = False
    known_failing: str | None = None
    input: Sequence[Message] = ()
    answer_change: float | None = None
    last_passed: str | None = None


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


class ProbedFile(Part):
    suite: str | None = None
    path: str
    most: int
    calls: int
    """Of the agent, for the first round of `most` probes."""
    drafted: int = 0
    usable: int = 0
    """Those that pass on base, and may have reached the file."""
    confirmed: int = 0
    """Those that are confirmed to fail on head."""


class ChangedPart(Part):
    """A part of a request, around the place where it differs. None on a side that does not send it."""

    kind: SentKind
    name: str
    base: str | None
    head: str | None

    @property
    def is_new_tool(self) -> bool:
        return self.kind == "tool" and self.base is None


class RequestChange(Part):
    """The first request of a case that differs between the sides."""

    suite: str | None = None
    case: str
    request: int
    """From 1."""
    new_tools: list[str]
    """Also those of later requests."""
    parts: list[ChangedPart]
    more_parts: int = 0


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
    """The cases that are skipped, as the change does not reach them."""
    calls: int
    """For the first round. Cases that look worse take more."""
    because: list[str]
    """The changed files that make it run."""
    spot_checks: list[str] = []
    """Skipped cases that get a replay or one trial on head, and run if that loads the change."""
    judge_calls: int = 0
    """For the first round, at most."""
    remembered: int = 0
    """The cases whose base is remembered, so that head runs alone."""
    likely_free: list[str] = []
    """The cases that base's recordings will probably answer. `calls` and `usd` still count them."""
    usd: float | None = None
    """This and `minutes` are for the first round, by what remembered trials took."""
    minutes: float | None = None


class HistoryPoint(Part):
    commit: str
    time: int
    """Of the commit, in seconds since 1970."""
    score: float
    cost_usd: float | None = None
    """The mean of the cases' medians."""
    cases: int
    accepted: bool = False
    """An accepted regression made this the new level."""


class SuiteHistory(Part):
    """A suite along the default branch, oldest first."""

    suite: str | None = None
    points: list[HistoryPoint]
    head: HistoryPoint | None = None
    """With base's figures for the cases that did not run."""


@dataclass(frozen=True)
class Measurement:
    """What the guards and the trials showed."""

    evaluated: bool = False
    findings: list[Finding] = field(default_factory=list)
    gates: list[GateResult] = field(default_factory=list)
    cases: list[CaseStats] = field(default_factory=list)
    sensitivity: list[Sensitivity] = field(default_factory=list)
    files: list[ChangedFile] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    history: list[SuiteHistory] = field(default_factory=list)
    priced: list[PlannedSuite] = field(default_factory=list)
    """For a plan."""
    probes: list[ProbedFile] = field(default_factory=list)
    stale: set[CaseKey] = field(default_factory=set)
    """The cases whose remembered trials disagreed with new ones of base."""
    request_changes: list[RequestChange] = field(default_factory=list)
    gained: bool = False
    """For `compare`: head is confirmed better, in a case or as a whole."""
    alpha_left: float = 0.05
    """The part of the false-alarm budget that the cases did not use."""
