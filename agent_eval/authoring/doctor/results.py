"""What `doctor` found, as JSON and in the terminal."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

from rich.text import Text

from agent_eval.core import text
from agent_eval.core.errors import FatalError
from agent_eval.report import files
from agent_eval.report.console import print_lines, sentence


@dataclass(frozen=True)
class SetupFinding:
    kind: str
    cause: str
    fix: str | None
    path: str | None = None
    line: int | None = None

    @classmethod
    def of(cls, kind: str, problem: FatalError) -> "SetupFinding":
        return cls(kind, problem.cause, problem.fix, problem.path, problem.line)


@dataclass
class DoctorResult:
    findings: list[SetupFinding] = field(default_factory=list)
    lint: list[SetupFinding] = field(default_factory=list)
    """Agent files that are broken already. They block no pull request, so the exit code leaves them out."""
    notes: list[str] = field(default_factory=list)
    """What could not be known, and what GitHub confirmed."""
    errors: list[str] = field(default_factory=list)
    """What was to be looked at, and could not be."""

    @property
    def exit_code(self) -> int:
        if self.errors:
            return 2
        return 1 if self.findings else 0


def write_json(result: DoctorResult, path: Path) -> None:
    files.save(json.dumps({"format": 1, **asdict(result)}, indent=2) + "\n", path)


def show(result: DoctorResult) -> None:
    print_lines(_lines(result))


def _lines(result: DoctorResult) -> Iterator[Text]:
    for index, finding in enumerate([*result.lint, *result.findings]):
        colour = "yellow" if index < len(result.lint) else "red"
        place = text.place(finding.path or "", finding.line)
        yield Text.assemble((text.one_line(place), "bold"), "  ", (finding.kind, colour))
        yield from (Text("  ") + sentence(line) for line in finding.cause.split("\n"))
        if finding.fix:
            yield Text("  Fix: ") + sentence(finding.fix)
        yield Text()
    if result.lint:
        faults = text.count(len(result.lint), "old fault")
        yield Text(f"Agent files have {faults}. The gate blocks only new ones.")
    yield from map(sentence, [*result.notes, *result.errors])
    found = text.count(len(result.findings), "finding") if result.findings else "No findings"
    unfinished = ", but some checks could not be done" if result.errors else ""
    yield Text(f"{found}{unfinished}.", ("bold green", "bold red", "bold yellow")[result.exit_code])
