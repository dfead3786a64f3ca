"""One graded run of one case on one side. Memory holds a summary of it, and a file its transcript."""

import hashlib
import json
import os
import pickle
import tempfile
import threading
import zlib
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any, Literal, NamedTuple

from pydantic import GetCoreSchemaHandler, TypeAdapter
from pydantic_core import CoreSchema, core_schema

from agent_eval.core.transcript import BrokenPlugin, MessageEvent, Reads, ToolCall, Transcript, Usage

SideName = Literal["base", "head"]
_BLOCK_BYTES = 1 << 20
_SMALL_BYTES = 4096
_SHARED_FIELDS = (
    "skills",
    "files_read",
    "reads",
    "names_only",
    "broken_plugins",
    "offered_tools",
    "exercised",
)
_as_json = json.JSONEncoder(sort_keys=True, default=str).encode


class CaseKey(NamedTuple):
    suite: str | None
    id: str


@dataclass(frozen=True, slots=True)
class Grade:
    check: str
    passed: bool
    reason: str
    added: bool = False
    """The pull request adds this check to a case that base already has."""


@dataclass(frozen=True, slots=True, order=True)
class Exercised:
    """Something that took place in a trial, and without which a check could pass untested."""

    kind: Literal["reply", "model call", "offer", "fake offer", "run", "fake", "result", "any result"]
    name: str = ""


@dataclass(frozen=True, slots=True)
class TrialSummary:
    """What statistics, coverage and the grouping of outcomes need. The fields are those of `Transcript`."""

    latency_ms: float = 0
    usage: Usage = field(default_factory=Usage)
    answer_digest: str = ""
    """The same for answers that differ only in the space around them."""
    events_digest: str = ""
    skills: tuple[str, ...] | None = None
    gave_up: str | None = None
    files_read: tuple[str, ...] | None = None
    reads: Reads | None = None
    names_only: tuple[str, ...] = ()
    broken_plugins: tuple[BrokenPlugin, ...] = ()
    unmatched_call: str | None = None
    """The start of the first call for which a fake had no answer."""
    missed_step: bool = field(default=False, kw_only=True)
    offered_tools: tuple[str, ...] | None = None
    sent_digest: str = ""
    """Empty if no request was seen."""
    exercised: tuple[Exercised, ...] = ()

    def __post_init__(self) -> None:
        # Most trials list the same files, so they share one copy.
        for name in _SHARED_FIELDS:
            object.__setattr__(self, name, _shared(getattr(self, name)))

    @staticmethod
    def of(transcript: Transcript, exercised: tuple[Exercised, ...] = ()) -> "TrialSummary":
        unmatched = (
            f"{call.name} {call.args.get('command', '')}".strip()[:80]
            for call in transcript.seen_calls
            if call.fake == "unmatched"
        )
        return TrialSummary(
            transcript.latency_ms,
            transcript.usage,
            _digest(transcript.answer.strip()),
            events_digest(transcript),
            transcript.skills,
            transcript.gave_up,
            transcript.files_read,
            transcript.reads,
            transcript.names_only,
            transcript.broken_plugins,
            next(unmatched, None),
            transcript.offered_tools,
            _digest([(part.name, part.text) for part in transcript.sent]) if transcript.sent else "",
            exercised,
            missed_step=transcript.missed_step,
        )


def events_digest(transcript: Transcript) -> str:
    """Of all that was said, called, returned and written, without ids, times and costs."""
    parts: list[object] = [transcript.files_written]
    for event in transcript.events:
        if isinstance(event, MessageEvent):
            parts.append(event.text.strip())
        elif isinstance(event, ToolCall):
            parts.append(
                (event.name, event.args, event.unreadable, event.outcome, event.result, event.is_error)
            )
    return _digest(parts)


@lru_cache(maxsize=1024, typed=True)
def _shared(value: object) -> object:
    return value


def _digest(data: object) -> str:
    return hashlib.sha256(_as_json(data).encode()).hexdigest()[:16]


class StoredTranscript:
    """A transcript in a temporary file. The file has no name, so it lasts exactly as long as the process.

    As JSON this is the whole transcript: write and read many trials one at a time."""

    __slots__ = ("_file", "_is_compressed", "_offset", "_size")

    def __init__(self, transcript: Transcript) -> None:
        data = pickle.dumps(transcript)
        self._is_compressed = len(data) > _SMALL_BYTES
        if self._is_compressed:
            data = zlib.compress(data, 1)
        self._file, self._size = _temporary_file(os.getpid()), len(data)
        self._offset = self._file.append(data)

    def load(self) -> Transcript:
        data = self._file.read(self._offset, self._size)
        transcript: Transcript = pickle.loads(zlib.decompress(data) if self._is_compressed else data)
        return transcript

    def __eq__(self, other: object) -> bool:
        return isinstance(other, StoredTranscript) and (self is other or self.load() == other.load())

    def __hash__(self) -> int:
        return hash(self.load().answer)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(
            lambda value: value if isinstance(value, cls) else cls(_adapter().validate_python(value)),
            serialization=core_schema.plain_serializer_function_ser_schema(cls._as_data, info_arg=True),
        )

    def _as_data(self, info: core_schema.SerializationInfo[Any]) -> Any:
        """The context may name fields to leave out."""
        return _adapter().dump_python(
            self.load(), exclude=info.context, exclude_defaults=info.exclude_defaults
        )


@cache
def _adapter() -> TypeAdapter[Transcript]:
    """Built when first needed: a run without trials would spend a twentieth of its time on it."""
    return TypeAdapter(Transcript)


class _TemporaryFile:
    """Writes in large blocks, as a system call for each trial would make the threads wait for each other."""

    def __init__(self) -> None:
        with tempfile.TemporaryFile(prefix="agent-eval-") as file:
            self._descriptor = os.dup(file.fileno())
        self._lock, self._written, self._pending = threading.Lock(), 0, bytearray()

    def append(self, data: bytes) -> int:
        """Returns the offset."""
        with self._lock:
            offset = self._written + len(self._pending)
            self._pending += data
            if len(self._pending) > _BLOCK_BYTES:
                done = 0
                while done < len(self._pending):
                    done += os.pwrite(self._descriptor, self._pending[done:], self._written + done)
                self._written, self._pending = self._written + done, bytearray()
            return offset

    def read(self, offset: int, size: int) -> bytes:
        with self._lock:
            if (start := offset - self._written) >= 0:
                return bytes(self._pending[start : start + size])
        return os.pread(self._descriptor, size, offset)


@cache
def _temporary_file(process: int) -> _TemporaryFile:
    """A forked process gets its own."""
    return _TemporaryFile()


@dataclass(frozen=True, slots=True)
class Trial:
    """Either `error` is set and the trial is neither a pass nor a failure, or it has a `summary`."""

    passed: bool = False
    score: float = 0
    """The weighted mean of the checks, from 0 to 1. Added checks stay out, so they cannot dilute it."""
    grades: tuple[Grade, ...] = ()
    summary: TrialSummary | None = None
    transcript: StoredTranscript | None = None
    """Whole and masked. An errored trial has what it got."""
    error: str | None = None
    reused: bool = False
    remembered: bool = False
    """Of base, from an earlier run. It may steer, and no finding may rest on it."""
    replayed: bool = False
    """Some of its replies came from a recording. It only screens, and its time is not compared."""
    went_live: bool = False
    """It ran on a recording, and sent a request that the recording does not hold."""
    unchanged: bool = False
    """It ran on a recording from start to end, and ended as the recorded trial did."""
    recording: str | None = None
    """The key of its own recording. Only base's trials have one."""

    @staticmethod
    def of(
        transcript: Transcript,
        passed: bool = False,
        score: float = 0,
        grades: tuple[Grade, ...] = (),
        exercised: tuple[Exercised, ...] = (),
    ) -> "Trial":
        return Trial(
            passed, score, grades, TrialSummary.of(transcript, exercised), StoredTranscript(transcript)
        )


NOT_RUN = Trial(error="The run stopped before this trial.")


class Pair(NamedTuple):
    base: Trial
    head: Trial
