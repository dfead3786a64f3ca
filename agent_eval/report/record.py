"""What a run leaves for a re-run of the same comparison, which then gives the same verdict for free."""

import base64
import hashlib
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Literal

from agent_eval.config.policies import meaning
from agent_eval.core import limits
from agent_eval.core.finding import Finding, Part
from agent_eval.core.results import CaseResult
from agent_eval.plan.plan import Plan
from agent_eval.report.format import Report
from agent_eval.run.store import files_digest

MOST_CHARACTERS = 30_000

_NOISY_GATES = ("critical", "score", "regression", "cost", "latency")
_REUSED = "These results are from an earlier run on the same base and head. No model was called."
_KEPT = "An earlier run on the same base and head confirmed some of these findings, and a re-run keeps them."


class Record(Part):
    format: Literal[1] = 1
    run: str | None
    """A digest of the files and the rules. None if the results were too large to keep."""
    report: Report
    """What the trials showed, before any acceptance."""
    keys: list[str | None]
    """For each finding that trials confirmed, a digest of all that it depends on."""


class Records:
    """The records of earlier runs, as far as they apply to this plan."""

    def __init__(self, plan: Plan, texts: Iterable[str]) -> None:
        self._plan = plan
        self._records = list(filter(None, map(_decoded, texts)))
        files = [files_digest(tree, tree.entries) for tree in plan.sides]
        self._keys: dict[tuple[str | None, str | None], str] = {}
        for selection in plan.selections:
            suite = selection.suite
            shared = _digest(files, suite.name, suite.agents, suite.config.judge, suite.config.gates)
            cases = {(suite.name, each.case.id): _digest(shared, each) for each in suite.cases}
            self._keys |= cases | {(suite.name, None): _digest(shared, list(cases.values()))}
        planned = [
            (self._keys[each.suite.name, None], each.suite.config, [entry.case.id for entry in each.cases])
            for each in plan.selections
        ]
        self._run = _digest(planned)

    def reuse(self, report: Report) -> bool:
        """Fills the report from an earlier run that had the same rules and left no error open."""
        for earlier in (record.report for record in self._records if record.run == self._run):
            self._plan.acceptances.apply(earlier.findings)
            if all(finding.accepted for finding in earlier.findings if finding.gate == "error"):
                report.findings += earlier.findings
                report.evaluated, report.sensitivity = earlier.evaluated, earlier.sensitivity
                report.gates, report.cases = earlier.gates, earlier.cases
                rows = {row.path: row for row in earlier.files}
                report.files = [rows.get(row.path, row) for row in report.files]
                report.notes.append(_REUSED)
                return True
        return False

    def keep_confirmed(self, report: Report) -> None:
        """Adds the findings that an earlier run confirmed and this one, by chance, did not."""
        for record in self._records:
            known = set(map(_subject, report.findings))
            for finding, key in zip(record.report.findings, record.keys, strict=False):
                if key and key == self._key(finding) and _subject(finding) not in known:
                    _keep(finding, record.report, report)

    def record(self, report: Report) -> Record:
        """`report` has no gate row yet that needs no trial."""
        planned = set(map(id, self._plan.findings))
        findings = [finding for finding in report.findings if id(finding) not in planned]
        measured = Report(
            evaluated=report.evaluated,
            findings=findings,
            gates=[row.model_copy() for row in report.gates],
            cases=report.cases,
            sensitivity=report.sensitivity,
            files=[row for row in report.files if row.behaviour],
        )
        return Record(run=self._run, report=measured, keys=list(map(self._key, findings)))

    def _key(self, finding: Finding) -> str | None:
        return self._keys.get((finding.suite, finding.case)) if finding.gate in _NOISY_GATES else None


def _subject(finding: Finding) -> tuple[str, str | None, str | None]:
    return finding.gate, finding.suite, finding.case


def _keep(finding: Finding, earlier: Report, report: Report) -> None:
    """The finding comes with the figures that it was based on."""
    report.findings.append(finding)
    for case in (case for case in earlier.cases if (case.suite, case.id) == (finding.suite, finding.case)):
        report.cases = [case, *(c for c in report.cases if (c.suite, c.id) != (case.suite, case.id))]
    rows = {(row.gate, row.suite): row for row in report.gates}
    rows |= {
        (row.gate, row.suite): row
        for row in earlier.gates
        if (row.gate, row.suite) == (finding.gate, finding.suite)
    }
    report.gates = list(rows.values())
    if _KEPT not in report.notes:
        report.notes.append(_KEPT)


def encoded(record: Record) -> str | None:
    """ASCII text. Details are left out until it is short enough."""
    for smaller in _smaller_and_smaller(record):
        data = smaller.model_dump_json(exclude_defaults=True, round_trip=True).encode()
        if len(data) > limits.STREAM_BYTES:
            continue
        if len(text := base64.b64encode(zlib.compress(data, 9)).decode()) <= MOST_CHARACTERS:
            return text
    return None


def _smaller_and_smaller(record: Record) -> Iterator[Record]:
    report = record.report
    named = {(finding.suite, finding.case) for finding in report.findings}

    def without(fields: Sequence[str], *, everywhere: bool) -> Record:
        cases = [
            _without(case, fields) if everywhere or (case.suite, case.id) not in named else case
            for case in report.cases
        ]
        return record.model_copy(update={"report": report.model_copy(update={"cases": cases})})

    yield record
    yield without(["example"], everywhere=False)
    yield without(["example"], everywhere=True)
    yield without(["example", "cost_usd", "tokens", "latency_ms"], everywhere=True)
    confirmed = [(finding, key) for finding, key in zip(report.findings, record.keys, strict=True) if key]
    while confirmed:
        findings = [finding for finding, _ in confirmed]
        yield Record(
            run=None, report=Report(findings=findings, gates=report.gates), keys=[key for _, key in confirmed]
        )
        # Findings that cannot be accepted stay longest.
        confirmed = sorted(confirmed, key=lambda item: item[0].acceptable)[: len(confirmed) // 2]


def _without(case: CaseResult, fields: Sequence[str]) -> CaseResult:
    base, head = (side.model_copy(update=dict.fromkeys(fields)) for side in (case.base, case.head))
    return case.model_copy(update={"base": base, "head": head, "input": []})


def _decoded(text: str) -> Record | None:
    """None for a record that is damaged, or in another release's format."""
    with suppress(ValueError, zlib.error):
        data = zlib.decompressobj().decompress(base64.b64decode(text), limits.STREAM_BYTES)
        record = Record.model_validate_json(data)
        for finding in record.report.findings:
            finding.accepted, finding.accepted_by = False, None
        return record
    return None


def _digest(*parts: object) -> str:
    return hashlib.sha256(meaning(parts).encode()).hexdigest()[:24]
