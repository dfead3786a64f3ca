"""What a run leaves for a re-run of the same comparison, which then gives the same verdict for free."""

import base64
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any, Literal

from agent_eval.core import limits
from agent_eval.core.errors import FatalError
from agent_eval.core.finding import Finding, Part
from agent_eval.core.masking import Secrets
from agent_eval.core.results import CaseResult, ChangedFile, Measurement
from agent_eval.plan.plan import Plan
from agent_eval.run.stored.identity import RunKeys

MOST_CHARACTERS = 30_000

_NOISY_GATES = ("critical", "score", "regression", "cost", "latency", "probe")
_REUSED = "These results are from an earlier run on the same base and head. No trial was run again."
_KEPT = "An earlier run on the same base and head confirmed some of these findings, and a re-run keeps them."


class Record(Part):
    format: Literal[2]
    run: str | None
    """A digest of the files and the rules. None if the results were too large to keep."""
    measurement: Measurement
    keys: list[str | None]
    """For each finding that trials confirmed, a digest of all that it depends on."""


class Records:
    """The records of earlier runs, as far as they apply to this plan."""

    def __init__(self, plan: Plan, texts: Iterable[str]) -> None:
        self._plan = plan
        self._records = list(filter(None, map(_decoded, texts)))
        keys = RunKeys(plan)
        self._run, self._keys = keys.run, keys.verdicts

    def reusable(self, files: Sequence[ChangedFile]) -> Measurement | None:
        """That of an earlier run that had the same rules and left no error open."""
        for earlier in (record.measurement for record in self._records if record.run == self._run):
            self._plan.acceptances.apply(earlier.findings)
            if all(finding.accepted for finding in earlier.findings if finding.gate == "error"):
                covered = {file.path: file for file in earlier.files}
                return replace(
                    earlier, files=[covered.get(each.path, each) for each in files], notes=[_REUSED]
                )
        return None

    def with_confirmed(self, measurement: Measurement) -> Measurement:
        """Adds the findings that an earlier run confirmed and this one, by chance, did not."""
        for record in self._records:
            known = set(map(_subject, measurement.findings))
            for finding, key in zip(record.measurement.findings, record.keys, strict=False):
                if key and key == self._key(finding) and _subject(finding) not in known:
                    measurement = _with_finding(measurement, finding, record.measurement)
        return measurement

    def new(self, measurement: Measurement, stopped_by: FatalError | None, secrets: Secrets) -> str | None:
        """This run's record, as ASCII text. Details are left out until it is short enough."""
        if not (measurement.evaluated or measurement.probes):
            return None
        findings = [*([Finding.from_error(stopped_by)] if stopped_by else []), *measurement.findings]
        files = [file for file in measurement.files if file.behaviour]
        record = Record.model_construct(
            format=2,
            run=self._run,
            measurement=replace(measurement, findings=findings, files=files, notes=[]),
            keys=list(map(self._key, findings)),
        )
        texts = (_encoded(rest, cases, secrets) for rest, cases in _smaller_and_smaller(record))
        return next(filter(None, texts), None)

    def _key(self, finding: Finding) -> str | None:
        return self._keys.get(finding.case_key) if finding.gate in _NOISY_GATES else None


def _subject(finding: Finding) -> tuple[str, str | None, str | None]:
    return finding.kind, finding.suite, finding.probe.input if finding.probe else finding.case


def _with_finding(measurement: Measurement, finding: Finding, earlier: Measurement) -> Measurement:
    """The finding comes with the figures that it was based on."""
    cases = measurement.cases
    if own := [case for case in earlier.cases if case.key == finding.case_key]:
        cases = own + [case for case in cases if case.key != finding.case_key]
    rows = [row for row in earlier.gates if (row.gate, row.suite) == (finding.gate, finding.suite)]
    return replace(
        measurement,
        findings=[*measurement.findings, finding],
        cases=cases,
        gates=list({(row.gate, row.suite): row for row in (*measurement.gates, *rows)}.values()),
        notes=list(dict.fromkeys([*measurement.notes, _KEPT])),
    )


def _encoded(rest: Record, cases: Iterable[CaseResult], secrets: Secrets) -> str | None:
    """One line without the cases, and a line for each case. None as soon as it is too long."""
    compressor, data, size = zlib.compressobj(9), b"", 0
    for part in chain([rest], cases):
        masked = secrets.mask_all(part)
        line = (
            masked.model_dump_json(exclude_defaults=True, round_trip=True, context={"sent"}).encode() + b"\n"
        )
        data, size = data + compressor.compress(line), size + len(line)
        if size > limits.STREAM_BYTES or len(data) > MOST_CHARACTERS:
            return None
    text = base64.b64encode(data + compressor.flush()).decode()
    return text if len(text) <= MOST_CHARACTERS else None


def _decoded(text: str) -> Record | None:
    """None for a record that is damaged, or in another release's format."""
    with suppress(ValueError, zlib.error):
        decompressor = zlib.decompressobj()
        first, *lines = decompressor.decompress(base64.b64decode(text), limits.STREAM_BYTES).splitlines()
        record = Record.model_validate_json(first)
        record.measurement.cases.extend(map(CaseResult.model_validate_json, lines))
        for finding in record.measurement.findings:
            finding.accepted, finding.accepted_by = False, None
        return record if decompressor.eof else None
    return None


def _smaller_and_smaller(record: Record) -> Iterator[tuple[Record, Iterable[CaseResult]]]:
    """The record without its cases, and the cases. They are shortened only until one is too many."""
    measurement = record.measurement
    rest = record.model_copy(update={"measurement": replace(measurement, cases=[])})
    named = {finding.case_key for finding in measurement.findings}

    def shortened(*, outcomes_where_named: int, medians: bool = True) -> Iterator[CaseResult]:
        for case in measurement.cases:
            outcomes = outcomes_where_named if case.key in named else 0
            yield _shortened(case, outcomes, medians=medians)

    yield rest, measurement.cases
    yield from ((rest, shortened(outcomes_where_named=most)) for most in (10, 1, 0))
    yield rest, shortened(outcomes_where_named=0, medians=False)
    confirmed = [
        (finding, key) for finding, key in zip(measurement.findings, record.keys, strict=True) if key
    ]
    while confirmed:
        only_findings = Measurement(findings=[finding for finding, _ in confirmed], gates=measurement.gates)
        yield Record(format=2, run=None, measurement=only_findings, keys=[key for _, key in confirmed]), ()
        # Findings that cannot be accepted stay longest.
        confirmed = sorted(confirmed, key=lambda item: item[0].acceptable)[: len(confirmed) // 2]


def _shortened(case: CaseResult, outcomes: int, *, medians: bool) -> CaseResult:
    left_out = {} if medians else dict.fromkeys(("cost_usd", "tokens", "latency_ms"))
    sides: dict[str, Any] = {
        name: side.model_copy(update={"outcomes": side.outcomes[:outcomes], **left_out})
        for name, side in case.sides.items()
    }
    return case.model_copy(update=sides if outcomes else {**sides, "input": [], "answer_change": None})
