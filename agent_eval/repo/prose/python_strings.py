"""The value of a string in Python source, with the place of each character, so that it can be edited."""

import ast
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

_OPENING = re.compile(r"""#[^\r\n]*|([A-Za-z]{0,2})(\"\"\"|'''|"|')""")
_ESCAPE = re.compile(r"\\(?:\r\n?|N\{[^}]*\}|x..|u.{4}|U.{8}|[0-3]?[0-7]{1,2}|[\n\\'\"abfnrtv])")
_IN_A_FIELD = re.compile(r"""[{}]|"[^"\n{}]*"|'[^'\n{}]*'""")
_END_OF_STRING = re.compile(r"""\\\0['"]|(['"])(?:\1\0\1|\0\1\1)""")
# `%` and `format` fill these by position, and fail or shift the rest if one is missing.
_POSITIONAL = re.compile(r"%(?:\(\w+\))?[-#0+]*\d*(?:\.\d+)?[sdrfig]|\{\d*(?:[!:][^{}\n\"']{1,12})?\}")
# Added words then need no escaping, in a raw string or a template as well.
_HARMLESS = str.maketrans("'\"\\{}%$\r\n", "’”/()％＄  ")


class Piece(NamedTuple):
    text: str
    start: int
    stop: int
    kind: Literal["text", "field", "fixed"] = "text"
    """A `field` of an f-string can only be removed whole. What is `fixed` must stay."""


def pieces_of(source: str, start: int, stop: int) -> Iterator[Piece]:
    """Of the string literals that stand side by side in this part of the source."""
    while opening := _OPENING.search(source, start, stop):
        start = opening.end()
        if quote := opening[2]:
            while start < stop and not source.startswith(quote, start):
                piece = _piece_at(source, start, opening[1].lower())
                start = piece.stop
                yield piece
            start += len(quote)


def _piece_at(source: str, at: int, prefix: str) -> Piece:
    pair = source[at : at + 2]
    if "r" not in prefix and (escape := _ESCAPE.match(source, at)):
        return Piece(ast.literal_eval(f'"{escape[0]}"'), *escape.span())
    if pair in ("\\\\", "\\'", '\\"', "\\\n"):
        return Piece(pair, at, at + 2)
    if pair == "\r\n" or (pair in ("{{", "}}") and "f" in prefix):
        return Piece(pair[1], at, at + 2)
    if "f" in prefix and source[at] == "{":
        depth = 0
        for mark in _IN_A_FIELD.finditer(source, at):
            depth += (mark[0] == "{") - (mark[0] == "}")
            if not depth:
                return Piece(source[at : mark.end()], at, mark.end(), "field")
    if "f" not in prefix and (found := _POSITIONAL.match(source, at)):
        return Piece(found[0], *found.span(), "fixed")
    return Piece(source[at], at, at + 1)


class PythonString:
    def __init__(self, pieces: list[Piece]) -> None:
        self.text = "".join(piece.text for piece in pieces)
        self.pieces = [piece for piece in pieces for _ in piece.text]
        """One for each character of `text`."""

    def edits(self, place: range, words: str) -> list[tuple[range, str]]:
        """The changes to the source that put `words` in this place of the text."""
        found: list[tuple[range, str]] = []
        old = self.text[place.start : place.stop]
        for kind, start, stop, first, last in SequenceMatcher(None, old, words).get_opcodes():
            if kind == "equal":
                continue
            gone = self.pieces[place.start + start : place.start + stop]
            found += ((range(p.start, p.stop), "") for p in dict.fromkeys(gone) if p.kind != "fixed")
            if first < last:
                at = self._inside_quotes(place.start + start)
                found.append((range(at, at), words[first:last].translate(_HARMLESS)))
        return found

    def _inside_quotes(self, index: int) -> int:
        """The nearest place where words can be added before this character."""
        if index and self.pieces[index - 1].kind != "fixed":
            return self.pieces[index - 1].stop
        if following := next((piece for piece in self.pieces[index:] if piece.kind != "fixed"), None):
            return following.start
        return next(piece.stop for piece in reversed(self.pieces) if piece.kind != "fixed")


def with_edits(source: str, edits: list[tuple[range, str]]) -> str:
    parts: list[str] = []
    done = 0
    for place, words in [*sorted(edits, key=lambda edit: (edit[0].start, edit[0].stop)), (None, "")]:
        kept = source[done : place.start if place is not None else None]
        # Quotes or a backslash that a deletion brings together would end the string elsewhere.
        if _END_OF_STRING.search("".join(parts[-2:])[-2:] + "\0" + kept[:2]):
            parts.append(" ")
        parts += filter(None, (kept, words))
        done = max(done, place.stop) if place is not None else done
    return "".join(parts)
