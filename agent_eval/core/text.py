"""Text: decoding it, making untrusted text safe to show, and writing counts, amounts and lists."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from decimal import Decimal

from agent_eval.core.errors import TrialError

_HIDDEN = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u034f\u061c\u180e\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f"
    r"\ud800-\udfff\ufeff\ufff9-\ufffb\ufffe\uffff\U000e0000-\U000e00ff]"
    # Joiners and selectors belong to emoji and some scripts. After ASCII they only hide something.
    r"|(?<![^\x00-\x7f])[\u200c\u200d\ufe00-\ufe0f]"
)
BLANKS = "\t\xa0\xad\u1680\u2000-\u200f\u202a-\u202f\u205f\u2060\u3000\ufeff"
"""For a regex's set: the characters that look like a space, or like nothing."""
_IDENTIFIER = re.compile(r"`([^`\n]+)`")


def decode(content: bytes, *, lossy: bool = False) -> str:
    """UTF-8, without its BOM. Raises UnicodeDecodeError, unless `lossy` lets it replace bad bytes.

    Lossy text is for logs and for searching. It must not reach a model or a check: a forbidden word in
    another encoding would not be found.
    """
    return content.decode("utf-8-sig", errors="replace" if lossy else "strict")


def decode_output(content: bytes, source: str) -> str:
    """What an agent or a model wrote, for a check or the judge. `source` starts the error's sentence."""
    try:
        return decode(content)
    except UnicodeDecodeError as error:
        cause = f"{source} is not UTF-8 text, so it cannot be checked."
        raise TrialError(f"{cause} The first bad byte is on line {line_of(error)}.") from None


def line_of(error: UnicodeDecodeError) -> int:
    return error.object.count(b"\n", 0, error.start) + 1


def visible(text: str) -> str:
    """Spells out control, direction and invisible characters. Line breaks stay."""
    return _HIDDEN.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n").replace("\t", "    "))


def character_name(character: str) -> str:
    known = "tab" if character == "\t" else unicodedata.name(character, "control character").lower()
    return f"{'an' if known[0] in 'aeio' else 'a'} {known} (U+{ord(character):04X})"


def blank_in(text: str) -> str | None:
    """The name of the first character that looks like a space, or like nothing, and is no plain space."""
    found = re.search(f"[{BLANKS}]", text)
    return character_name(found[0]) if found else None


def one_line(text: str) -> str:
    return visible(text).replace("\n", "\\n")


def clip(text: str, length: int) -> str:
    """Cuts from the middle, since a path or a traceback says most at its end."""
    if len(text) <= length:
        return text
    return f"{text[: length // 2]} … {text[-(length // 2) :]}"


def spans(sentence: str) -> Iterator[tuple[str, bool]]:
    """The parts of a sentence, each with whether it is an identifier in backticks."""
    for index, part in enumerate(_IDENTIFIER.split(sentence)):
        if part:
            yield part, index % 2 == 1


def lead_and_rest(message: str) -> tuple[str, str]:
    """A message's first line, and the output that it quotes below."""
    lead, _, rest = message.strip().partition("\n")
    return lead.rstrip(), rest.lstrip("\r\n")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def dollars(amount: float) -> str:
    """To the cent, or to three figures for less than a dollar."""
    rounded = Decimal(f"{amount:.3g}")
    return f"${rounded:f}".ljust(5, "0") if 0 < rounded < 1 else f"${amount:,.2f}"


def listed(items: Sequence[str], most: int = 10) -> str:
    shown = [*items[:most], f"{len(items) - most:,} more"] if len(items) > most else items
    return " and ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))


def name(identifier: str) -> str:
    return "`" + one_line(identifier).replace("`", "'") + "`"


def names(identifiers: Sequence[str], most: int = 10) -> str:
    return listed([name(identifier) for identifier in identifiers], most)


def place(path: str, line: int | None) -> str:
    return f"{path}:{line}" if line else path


def case_name(suite: str | None, case: str) -> str:
    return f"{suite}/{case}" if suite else case
