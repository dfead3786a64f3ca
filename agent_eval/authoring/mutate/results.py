"""What `mutate` found, as JSON and in the terminal."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Literal

from pydantic import BaseModel
from rich.text import Text

from agent_eval.authoring.mutate.mutants import Kind, Mutant
from agent_eval.core import text
from agent_eval.report import wording
from agent_eval.report.console import columns, indented, plain, print_lines, sentence, titled

Status = Literal["case", "guard", "unprotected", "unknown"]

# Weakest first. A rule is as well protected as its weakest mutant.
_LABELS: dict[Status, tuple[str, str]] = {
    "unprotected": ("unprotected", "red"),
    "unknown": ("not evaluated", "magenta"),
    "guard": ("caught only by a guard", "yellow"),
    "case": ("caught by a case", "green"),
}
_MOST_CAUSES = 5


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


class MutationResult(BaseModel):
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


def show(mutation: MutationResult, next_step: str) -> None:
    lines: list[Text] = []
    for path, mutants in groupby(mutation.mutants, key=lambda mutant: mutant.path):
        lines += titled(path, _file(list(mutants)))
    causes = list(dict.fromkeys(error for m in mutation.mutants if not m.caught_by for error in m.errors))
    stopped = [f"The run stopped early. {mutation.stopped}"] if mutation.stopped else []
    lines += titled("Notes", _quoting(mutation.notes))
    lines += titled("Not evaluated", _quoting([*stopped, *causes[:_MOST_CAUSES]]))
    counts = Counter(mutant.status for mutant in mutation.mutants)
    totals = (f"{counts[status]:,} {_LABELS[status][0]}" for status in reversed(_LABELS) if counts[status])
    lines += [Text(), plain(f"{text.count(len(mutation.mutants), 'mutant')}: {', '.join(totals)}.", "bold")]
    if counts["unprotected"] or counts["guard"]:
        lines.append(sentence(next_step))
    print_lines([*lines, plain(", ".join(wording.bill(mutation.agent_calls, mutation.spend_usd)), "dim")])


def _quoting(messages: Sequence[str]) -> Iterator[Text]:
    for lead, rest in map(text.lead_and_rest, messages):
        yield sentence(lead)
        yield from (indented(plain(line, "dim")) for line in rest.splitlines())


def _file(mutants: Sequence[MutantResult]) -> Iterator[Text]:
    width = len(str(mutants[-1].line))
    for (line, rule), group in groupby(mutants, key=lambda mutant: (mutant.line, mutant.rule)):
        own = list(group)
        _, colour = _LABELS[min((mutant.status for mutant in own), key=list(_LABELS).index)]
        yield plain(f"{line:>{width}}  {' '.join(rule.split())}", f"bold {colour}")
        rows = [[plain(m.kind + " (judge)" * m.by_judge), _outcome(m) + "  " + _survivor(m)] for m in own]
        yield from (Text(" " * (width + 2)) + indented(row) for row in columns(rows))


def _outcome(mutant: MutantResult) -> Text:
    words, colour = _LABELS[mutant.status]
    if mutant.caught_by:
        words = f"caught by {text.case_name(mutant.suite, mutant.caught_by[0])}"
    if mutant.guards and mutant.status != "guard":
        words += ", and by a guard" if mutant.caught_by else ", though a guard fails"
    if mutant.unsteady and not mutant.caught_by:
        words += f" ({text.listed(mutant.unsteady, 2)} failed, but not reliably)"
    return plain(words, colour)


def _survivor(mutant: MutantResult) -> Text:
    """What got through."""
    if mutant.kind == "delete" or mutant.status not in ("unprotected", "guard"):
        return Text()
    added = mutant.text.removeprefix(mutant.rule).lstrip(".。 ")
    shown = mutant.text if mutant.kind == "soften" else f"+ {added}"
    return plain(text.clip(" ".join(shown.split()), 160), "dim")
