"""What a maker's program says that it did in one trial, in terms that all of them share."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from agent_eval.core import limits
from agent_eval.core.errors import TrialError
from agent_eval.core.transcript import BrokenPlugin, ToolCall
from agent_eval.models.conversation import Json, Tokens
from agent_eval.models.faults import Fault

NO_REPLY = 503
"""The status that stands for a lost connection."""
REFUSED = "The model refused to answer."
CUT_OFF = "The model's answer was cut off at its token limit."
OUT_OF_TURNS = "The agent ran out of turns before it answered."


class Step(NamedTuple):
    call: ToolCall
    output: str = ""
    succeeded: bool = False


@dataclass
class Bill:
    requests: list[tuple[str, Tokens]] = field(default_factory=list)
    """Each request that the program logged, with its model. A price may depend on a request's size."""
    totals: dict[str, Tokens] = field(default_factory=dict)
    """By model, with the requests that it did not log."""
    stated_usd: float | None = None


@dataclass
class ProgramLog:
    answer: str | None = None
    """None if the program never came to an end of its own."""
    steps: list[Step] | None = None
    """None if the program does not show them. What it loaded is then unknown too."""
    hides_denials: bool = False
    """The steps are only those that ran."""
    has_log: bool = True
    """Without it, only the stream of events speaks, which does not say what files were loaded."""
    bill: Bill = field(default_factory=Bill)
    skill_files: list[str] = field(default_factory=list)
    skills: list[str] = field(default_factory=list)
    """Names, where no file is known."""
    files: list[str] = field(default_factory=list)
    """Files that were put before the model."""
    applied: list[str] = field(default_factory=list)
    """Files that the program acted on, so that their imports and scripts count too."""
    dropped: list[str] = field(default_factory=list)
    """The program's words about each setting that it ignored."""
    names_only: list[str] = field(default_factory=list)
    """Files whose description the model was not shown in full."""
    broken_plugins: list[BrokenPlugin] = field(default_factory=list)
    gave_up: str | None = None
    fault: Fault | None = None
    """Also a subagent's, after which the programs carry on as if all were well."""


def api_fault(status: int, message: str, *codes: str) -> Fault:
    return Fault(status, message, frozenset(codes), "", {})


def json_lines(text: str) -> list[Json]:
    """The objects among the lines. Hooks and warnings print other lines, and a timeout leaves half of one."""
    objects = []
    for line in text.split("\n"):
        try:
            value = json.loads(line) if line.startswith("{") else None
        except (ValueError, RecursionError):
            continue
        if value:
            objects.append(value)
    return objects


def logged(paths: Iterable[Path]) -> list[Json]:
    records = []
    for path in sorted(paths):
        require_modest(path.stat().st_size)
        records += json_lines(path.read_text(encoding="utf-8", errors="replace"))
    return records


def require_modest(log_bytes: int) -> None:
    if log_bytes > limits.LOG_BYTES:
        raise TrialError(f"The agent's log is over the limit of {limits.LOG_BYTES // limits.MIB} MiB.")


def text_of(value: Any) -> str:
    return "\n".join(_texts(value))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
