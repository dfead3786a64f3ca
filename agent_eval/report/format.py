"""Report format 1, which feeds every output. A field may be added here, and never removed or renamed.

A report holds no transcript in memory: each is loaded when it is shown or written.
"""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema, computed_field, field_serializer
from pydantic_core.core_schema import no_info_plain_validator_function

from agent_eval.core.finding import Finding, Part
from agent_eval.core.results import (
    ChangedFile,
    GateResult,
    PermissionChange,
    PlannedSuite,
    ProbedFile,
    RequestChange,
    Sensitivity,
    Status,
    SuiteHistory,
)
from agent_eval.core.transcript import CallOutcome, Event, Message, Unobserved, Usage, WrittenFile
from agent_eval.core.trial import Grade, StoredTranscript
from agent_eval.run.stored.shards import Shard

Verdict = Literal["pass", "fail", "error"]
EXIT_CODES: dict[Verdict, int] = {"pass": 0, "fail": 1, "error": 2}
_INDENT = "  "
# The model's schema is then built only for a report that has such a part.
_OWN_SCHEMA = GetPydanticSchema(lambda model, _: no_info_plain_validator_function(model.model_validate))


class _Copied(Part):
    """Takes the fields that it names from a stage's value, so that no other reaches the report."""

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
    @field_serializer("transcript", return_type=Any)
    def _whole(self, stored: StoredTranscript | None) -> WholeTranscript | None:
        return WholeTranscript.model_validate(stored.load()) if stored else None


class Example(TrialResult):
    transcript: StoredTranscript | None = Field(default=None, exclude=True)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def trace(self) -> Trace | None:
        if self.transcript is None or self.error is not None:
            return None
        return Trace.model_validate(self.transcript.load())


class SideResult(_Copied):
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

    @computed_field  # type: ignore[prop-decorator]
    @property
    def example(self) -> Example | None:
        """The trial that best shows how this side differs from the other."""
        return Example.model_validate(self.outcomes[0]) if self.outcomes else None


class CaseResult(_Copied):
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


class Report(Part):
    large_fields: ClassVar = ("cases", "shard")

    format: Literal[1] = 1
    mode: Literal["run", "plan", "shard", "remember", "compare"] = "run"
    """The `pass` of a plan or a shard only means that the diff alone shows no finding."""
    difference: Literal["better", "worse", "none"] | None = None
    """The result of `compare`. None if an error left it open."""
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
    sensitivity: list[Sensitivity] = []
    files: list[ChangedFile] = []
    probes: list[ProbedFile] = []
    request_changes: list[RequestChange] = []
    permissions: list[PermissionChange] = []
    watched: list[str] = []
    """The `paths` patterns that the change was checked against."""
    suites: list[PlannedSuite] = []
    history: list[SuiteHistory] = []
    notes: list[str] = []
    """Remarks that do not affect the verdict."""
    manual_url: str | None = None
    """The address of this version's `docs` folder, where it is known."""
    agent_calls: int = 0
    """The trials that ran."""
    model_calls: int = 0
    """Those that were paid for. Recordings answered the `replayed_calls`."""
    replayed_calls: int = 0
    reused_trials: int = 0
    """From the cache. The calls and the spend leave them out."""
    spend_usd: float | None = None
    duration_s: float = 0
    cases: list[Annotated[CaseResult, _OWN_SCHEMA]] = []
    shard: Annotated[Shard, _OWN_SCHEMA] | None = None
    """What a shard hands to `merge`."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Verdict:
        gates = {finding.gate for finding in self.findings if not finding.accepted}
        if not gates:
            return "pass"
        return "error" if gates == {"error"} else "fail"


def json_chunks(model: BaseModel) -> Iterator[str]:
    """JSON in pieces. The fields that a model names in `large_fields` come last, one item at a time."""
    yield from _chunks(model, "\n")
    yield "\n"


def _chunks(value: BaseModel | list[BaseModel] | None, newline: str) -> Iterator[str]:
    inner = newline + _INDENT
    if value is None:
        yield "null"
    elif isinstance(value, list):
        yield "["
        for index, item in enumerate(value):
            yield f",{inner}" if index else inner
            yield from _chunks(item, inner)
        yield f"{newline}]" if value else "]"
    else:
        large = getattr(value, "large_fields", ())
        text = value.model_dump_json(indent=len(_INDENT), exclude=set(large))
        yield text.removesuffix("\n}").replace("\n", newline)
        for name in large:
            yield f',{inner}"{name}": '
            yield from _chunks(getattr(value, name), inner)
        yield f"{newline}}}"
