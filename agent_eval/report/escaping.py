"""Untrusted text as GitHub Markdown that can only ever be text.

GitHub finds mentions, references, links and emoji after parsing, so a backslash does not stop them.
It leaves code alone, so a word that could be one of them is set as code, and can still be copied.
"""

import html
import re
from collections.abc import Iterator
from itertools import groupby

from agent_eval.core import text

RIGHT_TO_LEFT = re.compile(r"[\u05d0-\u05f4\u0620-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")

_INLINE_CHARACTERS = 1_000
_BLOCK_CHARACTERS = 4_500
# GitHub's documented way to keep a dollar sign from starting math.
_DOLLAR = "<span>$</span>"
_WORD = re.compile(r"([!-~]+)")
_LIVE = re.compile(r"[@`|]|#\w|://|www\.|gh-\d|:[\w+-]+:|mailto:|xmpp:|[0-9a-f]{7}", re.IGNORECASE)
_PUNCTUATION = re.compile(r"[\\*\[\]<>~&#]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])")
_BACKTICKS = re.compile(r"`+")
# GitHub's parser stops counting backticks at 80 in a span and at 255 in a fence.
_TOO_MANY_BACKTICKS = re.compile(r"(`{32})`+")
_COMMAND = re.compile(r"^(?=[^\S\n]*/agent-eval)", re.MULTILINE | re.IGNORECASE)


def prose(sentence: str) -> str:
    """For use after a label of ours, never at the start of a line."""
    return whole_prose(text.clip(sentence, _INLINE_CHARACTERS))


def whole_prose(sentence: str) -> str:
    pieces = _pieces(text.one_line(sentence))
    # Two code spans side by side would read as one longer run of backticks.
    return "".join(
        (_span if is_code else _escaped)("".join(piece for piece, _ in run))
        for is_code, run in groupby(pieces, key=lambda piece: piece[1])
    ).strip()


def code(identifier: str) -> str:
    return _span(text.one_line(text.clip(identifier, _INLINE_CHARACTERS)) or " ")


def html_code(identifier: str) -> str:
    """For inside a <summary>, where Markdown is not read."""
    direction = ' dir="auto"' if RIGHT_TO_LEFT.search(identifier) else ""
    return f"<code{direction}>{html.escape(text.one_line(text.clip(identifier, _INLINE_CHARACTERS)))}</code>"


def html_prose(sentence: str) -> str:
    return "".join(
        html_code(piece) if is_code else html.escape(piece).replace("$", _DOLLAR)
        for piece, is_code in _pieces(text.one_line(text.clip(sentence, _INLINE_CHARACTERS)))
    )


def fence(content: str, language: str) -> str:
    content, ticks = _delimited(text.visible(text.clip(content, _BLOCK_CHARACTERS)), shortest=3)
    # Copied from the rendered page, a line loses its fence and must still be no command.
    return f"{ticks}{language}\n{_COMMAND.sub('> ', content)}\n{ticks}"


def row(*cells: str) -> str:
    """A table row of cells that are already escaped. A pipe ends a cell even inside code."""
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _pieces(sentence: str) -> Iterator[tuple[str, bool]]:
    for part, is_identifier in text.spans(sentence):
        if is_identifier:
            yield part, True
        else:
            yield from (piece for word in _WORD.split(part) for piece in _split_word(word) if piece[0])


def _split_word(word: str) -> list[tuple[str, bool]]:
    if not _LIVE.search(word):
        return [(word, False)]
    bare = word.rstrip(".,;)")
    return [(bare, True), (word[len(bare) :], False)]


def _escaped(words: str) -> str:
    return _PUNCTUATION.sub(r"\\\g<0>", words).replace("$", _DOLLAR)


def _span(content: str) -> str:
    content, ticks = _delimited(content, shortest=1)
    padding = " " if content.strip(" ") and (content[0] in "` " or content[-1] in "` ") else ""
    span = f"{ticks}{padding}{content}{padding}{ticks}"
    # Without a direction of its own, right-to-left text changes places with the figures beside it.
    return f'<span dir="auto">{span}</span>' if RIGHT_TO_LEFT.search(content) else span


def _delimited(content: str, *, shortest: int) -> tuple[str, str]:
    content = _TOO_MANY_BACKTICKS.sub(r"\1…", content)
    longest = max(map(len, _BACKTICKS.findall(content)), default=0)
    return content, "`" * max(shortest, longest + 1)
