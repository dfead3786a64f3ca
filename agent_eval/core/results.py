"""What the stages of a run return. Each `Part` is also a part of the JSON report."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from pydantic import (
    ConfigDict,
    Field,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    computed_field,
    field_serializer,
)

from agent_eval.core.finding import Finding, Gate, Part
from agent_eval.core.text import case_name
from agent_eval.core.transcript import CallOutcome, Event, Message, SentKind, Unobserved, Usage, WrittenFile
from agent_eval.core.trial import CaseKey, Grade, SideName, StoredTranscript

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


class _Copied(Part):
    """Takes the fields that it names from a trial or a transcript, so that no other reaches the report."""

    model_config = ConfigDict(from_attributes=True)


class TraceCall(_Copied):
    name: str
    args: dict[str, Any]
    outcome: CallOutcome


class Trace(_Copied):
    """A short form of a transcript."""

    answer: str
    latency_ms: float
    usage: Usage
    tool_calls: list[TraceCall] | None
    skills: list[str] | None
    files_read: list[str] | None
    gave_up: str | None


class WholeTranscript(_Copied):
    events: tuple[Event, ...]
    unobserved: tuple[Unobserved, ...]
    latency_ms: float
    reported_usage: Usage | None
    files_read: list[str] | None
    files_written: tuple[WrittenFile, ...] | None
    more_files_written: int
    gave_up: str | None


class TrialResult(_Copied):
    passed: bool = False
    score: float = 0
    grades: tuple[Grade, ...] = ()
    error: str | None = None
    reused: bool = False
    remembered: bool = False


class Outcome(TrialResult):
    """One way in which a side's trials ended, with the first trial that ended so."""

    count: int = 1
    distinct_answers: int = 1
    """More than 1 only in the report of an earlier release, which merged passing answers."""
    transcript: StoredTranscript | None = None
    """An errored trial has what it got."""

    # With its real type here, that schema would be built for a report without cases too.
    @field_serializer("transcript", mode="wrap", return_type=Any)
    def _whole(
        self, stored: StoredTranscript | None, plain: SerializerFunctionWrapHandler, info: SerializationInfo
    ) -> Any:
        """The record for a re-run asks for a round trip, and gets the fields that a report leaves out too."""
        if stored is None or info.round_trip:
            return plain(stored)
        return WholeTranscript.model_validate(stored.load())


class Example(TrialResult):
    transcript: StoredTranscript | None = Field(default=None, exclude=True)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def trace(self) -> Trace | None:
        if self.transcript is None or self.error is not None:
            return None
        return Trace.model_validate(self.transcript.load())


class SideResult(Part):
    large_fields: ClassVar = ("outcomes",)

    trials: int = 0
    """Errored trials included."""
    passed: int = 0
    remembered: int = 0
    """How many of `trials` are from earlier runs of base: all of them, or none."""
    errors: int = 0
    redrawn: int = 0
    """The errors that were made up for by drawing again. `redrawn_error` is the first of them."""
    redrawn_error: str | None = None
    score: float | None = None
    cost_usd: float | None = None
    """This, `tokens` and `latency_ms` are medians."""
    tokens: float | None = None
    latency_ms: float | None = None
    outcomes: list[Outcome] = []
    """That of `example` first, and then the most frequent. Their counts add up to `trials`."""

    @property
    def completed(self) -> int:
        return self.trials - self.errors

    @computed_field  # type: ignore[prop-decorator]
    @property
    def example(self) -> Example | None:
        """The trial that best shows how this side differs from the other."""
        return Example.model_validate(self.outcomes[0]) if self.outcomes else None


class CaseResult(Part):
    large_fields: ClassVar = ("base", "head")

    id: str
    suite: str | None = None
    critical: bool = False
    added: bool = False
    known_failing: str | None = None
    input: list[Message] = []
    status: Status
    """`failing` means on both sides."""
    answer_change: float | None = None
    """Set if head still passes, and its answers differ from base's by more than base's differ from each
    other. From 0 (nearly the same words) to 1 (no word in common). The two examples show the change."""
    last_passed: str | None = None
    """For a case that fails on both sides: the last commit of the default branch at which it passed."""
    base: SideResult
    head: SideResult

    @property
    def key(self) -> CaseKey:
        return CaseKey(self.suite, self.id)

    @property
    def name(self) -> str:
        return case_name(self.suite, self.id)

    @property
    def sides(self) -> dict[SideName, SideResult]:
        return {"base": self.base, "head": self.head}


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
    cases: list[CaseResult] = field(default_factory=list)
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
