"""What `mutate` found, as it is shown and saved."""

from typing import Literal

from pydantic import BaseModel

from agent_eval.authoring.mutate.mutants import Kind, Mutant

Status = Literal["case", "guard", "unprotected", "unknown"]


class MutantResult(BaseModel):
    path: str
    line: int
    kind: Kind
    text: str
    rule: str
    by_judge: bool = False
    status: Status = "unknown"
    caught_by: list[str] = []
    suite: str | None = None
    """Of the case that caught it."""
    guards: list[str] = []
    unsteady: list[str] = []
    """Cases that failed on it, but not every time."""
    errors: list[str] = []

    @classmethod
    def of(cls, mutant: Mutant) -> "MutantResult":
        return cls(
            path=mutant.path,
            line=mutant.rule.line,
            kind=mutant.kind,
            text=mutant.text,
            rule=mutant.rule.text,
            by_judge=mutant.by_judge,
        )


class Mutation(BaseModel):
    format: Literal[1] = 1
    mutants: list[MutantResult]
    notes: list[str] = []
    stopped: str | None = None
    """Why the run ended early."""
    agent_calls: int = 0
    spend_usd: float | None = None

    @property
    def is_complete(self) -> bool:
        return not self.stopped and all(mutant.status != "unknown" for mutant in self.mutants)
