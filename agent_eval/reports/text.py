"""Makes untrusted text safe to look at, whatever the output."""

import re
from collections.abc import Iterator

_HIDDEN = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u034f\u061c\u180e\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f"
    r"\ud800-\udfff\ufeff\ufff9-\ufffb\ufffe\uffff\U000e0000-\U000e00ff]"
    # Joiners and selectors belong to emoji and some scripts. After ASCII they only hide something.
    r"|(?<![^\x00-\x7f])[\u200c\u200d\ufe00-\ufe0f]"
)
_IDENTIFIER = re.compile(r"`([^`\n]+)`")


def visible(text: str) -> str:
    """Spells out control, direction and invisible characters. Line breaks stay."""
    return _HIDDEN.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n").replace("\t", "    "))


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
