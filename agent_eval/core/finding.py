"""A reason why a pull request may not merge."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, model_validator

from agent_eval.core.errors import FatalError

Gate = Literal[
    "guard", "critical", "score", "regression", "cost", "latency", "probe",
    "rules", "lint", "coverage", "permissions", "error",
]  # fmt: skip


class Part(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Culprit(Part):
    path: str
    line: int | None
    diff: str | None = None
    what: str | None = None
    """In place of `diff`, for something other than one hunk."""


class Blame(Part):
    culprits: list[Culprit] = []
    """Empty where it is undetermined."""
    evidence: str
    calls: int


class Probe(Part):
    """A case that the judge drafted from the change, and what each side answered."""

    rule: str | None = None
    """Base's words that it tests, if the judge quoted them correctly."""
    input: str
    base_answer: str | None = None
    head_answer: str | None = None
    reason: str | None = None
    """Why head's answer failed."""
    case: str
    """As YAML, for a case file."""
    stated: bool = False
    """The judge found that the pull request says that it makes this change."""
    stated_reason: str | None = None
    intent_key: str | None = None
    """A digest of the words that the judge was asked about."""


class Finding(Part):
    gate: Gate
    kind: str
    """A stable name, such as `more-errors`. Tokens, code and the manual go by it, never by the message."""
    message: str
    suite: str | None = None
    case: str | None = None
    path: str | None = None
    line: int | None = None
    diff: str | None = None
    """For a finding about a case: the changed lines that `path` and `line` point at."""
    cause: str | None = None
    """For an error that ended trials: the line of its text that names the exception."""
    fix: str | None = None
    before: str | None = None
    """For a weakened rule: what base says, beside what head says in `after`."""
    after: str | None = None
    blame: Blame | None = None
    probe: Probe | None = None
    acceptable: bool = False
    """Whether the token can clear it. Once `accepted`, it does not count in the verdict."""
    accepted: bool = False
    accepted_by: str | None = None

    @property
    def case_key(self) -> tuple[str | None, str | None]:
        """Equal to the `key` of the case that it is about."""
        return self.suite, self.case

    @model_validator(mode="before")
    @classmethod
    def _with_a_kind(cls, data: Any) -> Any:
        """A stored report may have none."""
        return {"kind": data.get("gate"), **data} if isinstance(data, dict) else data

    @classmethod
    def from_error(cls, error: FatalError) -> "Finding":
        return cls(
            gate="error",
            kind=error.kind,
            message=error.cause,
            fix=error.fix,
            path=error.path,
            line=error.line,
        )
