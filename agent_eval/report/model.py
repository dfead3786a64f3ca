"""What a report is made of, whatever it is printed as. `sections` fills it, and each renderer prints it.

Nothing here is escaped yet. A plain string is a sentence, with its identifiers in `backticks`.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, NamedTuple, TypeAlias, TypeVar

from agent_eval.core import text
from agent_eval.report import diff

T = TypeVar("T")


class Code(NamedTuple):
    """A path or an id, exactly as it is. The comment and the page link it to `url`."""

    text: str
    url: str | None = None


class Badge(NamedTuple):
    """A word or two. The tone gives the colour: a verdict, a case's status, `accepted` or `warning`."""

    text: str
    tone: str = "off"


Inline: TypeAlias = str | Code | Badge
Line: TypeAlias = list[Inline]
"""Printed with a space between the parts."""


class Detail(NamedTuple):
    """A `sentence` follows its label on the same line. The other kinds are a block of lines below it."""

    label: str
    kind: Literal["sentence", "text", "diff"]
    content: str


def labelled(label: str, message: str) -> Iterator[Detail]:
    """A message's first line, and below it the output that it quotes."""
    lead, rest = text.lead_and_rest(message)
    yield Detail(label, "sentence", lead)
    if rest:
        yield Detail("", "text", rest)


def quoted(label: str, content: str) -> Detail:
    """The start of a text: after the label if it is one plain line, and otherwise as a block."""
    excerpt = "\n".join(diff.excerpt(content))
    if "\n" in excerpt or "`" in excerpt or excerpt != excerpt.strip():
        return Detail(label, "text", excerpt)
    return Detail(label, "sentence", text.name(excerpt) if excerpt else "empty")


class Item(NamedTuple):
    """One line, a line of short facts, and then the details."""

    label: Badge
    line: Line
    facts: Sequence[Line] = ()
    details: Iterable[Detail] = ()
    """Read at most once, and only if they are shown."""
    case: str | None = None
    """The page links to this case's transcripts."""


Row: TypeAlias = list[Line]


@dataclass(frozen=True)
class Section(Generic[T]):
    """A list of items, or a table. One without entries is not printed."""

    title: str
    noun: str
    """For one entry, as in "3 more findings"."""
    things: Sequence[T]
    entry: Callable[[T], Item | Row]
    """Called only for the things that get a place."""
    columns: Sequence[str] = ()
    """For a table, whose entries are rows."""
    note: str = ""
    """Stands under the entries."""
    unfolded: int = 10
    """The comment and the page fold the entries past these. With 0, the title names the fold."""
    minor: bool = False
    """The terminal prints only the title, and the page at most 1,000 entries."""
    long_items: bool = False
    """Each item has its own fold."""
    panel: str = ""
    """On the page, the sections that name the same panel share it."""


Sections: TypeAlias = list[Section[Any]]


class Summary(NamedTuple):
    outcome: str
    reason: str
    tone: str
    """The verdict, or `off` where a pass decides nothing, as in a plan."""
    scope: list[str]
    notes: list[str]
    totals: list[str]
