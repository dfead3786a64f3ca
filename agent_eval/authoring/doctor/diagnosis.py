"""What doctor finds."""

from dataclasses import dataclass, field

from agent_eval.core.errors import FatalError


@dataclass(frozen=True)
class Flaw:
    kind: str
    cause: str
    fix: str | None
    path: str | None = None
    line: int | None = None

    @classmethod
    def of(cls, kind: str, problem: FatalError) -> "Flaw":
        return cls(kind, problem.cause, problem.fix, problem.path, problem.line)


@dataclass
class Diagnosis:
    findings: list[Flaw] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What could not be known, and what GitHub confirmed."""
    errors: list[str] = field(default_factory=list)
    """What was to be looked at, and could not be."""

    @property
    def exit_code(self) -> int:
        if self.errors:
            return 2
        return 1 if self.findings else 0
