"""Report format 1, which feeds every output. Its parts are in `core/results.py` and `core/finding.py`.
A field may be added, and never removed or renamed.

A report holds no transcript in memory: each is loaded when it is shown or written.
"""

from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal

from pydantic import BaseModel, GetPydanticSchema, computed_field
from pydantic_core.core_schema import no_info_plain_validator_function

from agent_eval.core.finding import Finding, Part
from agent_eval.core.results import (
    CaseResult,
    ChangedFile,
    GateResult,
    PermissionChange,
    PlannedSuite,
    ProbedFile,
    RequestChange,
    Sensitivity,
    SuiteHistory,
)
from agent_eval.run.stored.shards import Shard

Verdict = Literal["pass", "fail", "error"]
EXIT_CODES: dict[Verdict, int] = {"pass": 0, "fail": 1, "error": 2}
_INDENT = "  "
# The model's schema is then built only for a report that has such a part.
_OWN_SCHEMA = GetPydanticSchema(lambda model, _: no_info_plain_validator_function(model.model_validate))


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
