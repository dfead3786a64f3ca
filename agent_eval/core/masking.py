"""Keeps secrets out of everything that is shown or stored."""

import base64
import json
import os
import re
from collections.abc import Iterator
from dataclasses import fields, is_dataclass, replace
from functools import cache
from operator import is_
from typing import Any, Literal, TypeVar, cast, get_args, get_origin
from urllib.parse import quote, unquote

from pydantic import BaseModel

T = TypeVar("T")

MASK = "***"
SHORTEST_SECRET = 8
_COLLECTIONS = (list, tuple, set, frozenset)
_NUMBERS = (int, float, bool)

# Not `urlsplit`: a proxy may have no scheme, and people leave `/`, `#` and `@` in passwords unescaped.
_LOGIN = re.compile(r"([^\s:/@]*)(?::(\S*))?@")
_QUERY_SECRET = re.compile(r"[?&;][\w-]*(?:password|pwd|key|token|secret|sig)=([^\s&;#]+)", re.IGNORECASE)


class Secrets:
    def __init__(self) -> None:
        """Every child process inherits the proxy variables, so their passwords are always secrets."""
        self._values: set[str] = set()
        self._spellings: list[str] = []
        for name, value in os.environ.items():
            if name.lower().endswith("_proxy"):
                self.add_passwords_in(value)

    def add(self, value: str | None) -> None:
        secret = (value or "").strip()
        if secret not in self._values:
            self._values.add(secret)
            self._keep(_spellings(secret))
            self.add_passwords_in(secret)

    def add_passwords_in(self, addresses: str) -> None:
        """A program may print a password apart from its address, decoded, or in a Basic header."""
        secrets = _QUERY_SECRET.findall(addresses)
        for login in filter(None, map(_LOGIN.match, addresses.split("://"))):
            user, password = login[1], login[2] or ""
            # A user without a password is a token.
            secrets += [password or user, f"{user}:{password}"]
            if password:
                # A password too short to mask everywhere is still masked where it is plainly one.
                pair = f"{user}:{password}"
                basic = base64.b64encode(os.fsencode(unquote(pair))).decode()
                self._keep({f"{pair}@", f"{unquote(pair)}@", f"Basic {basic}"})
        for secret in secrets:
            self._keep(_spellings(secret) | _spellings(unquote(secret)))

    def _keep(self, spellings: set[str]) -> None:
        self._spellings = sorted({*self._spellings, *spellings}, key=len, reverse=True)

    def mask(self, text: str) -> str:
        """Call this before clipping a text, since half a secret is no longer recognised."""
        for spelling in self._spellings:
            text = text.replace(spelling, MASK)
        # Lone surrogates, from odd file names or a model's JSON, cannot be written anywhere.
        return text if text.isascii() else text.encode(errors="replace").decode()

    def mask_all(self, data: T) -> T:
        """Masks each text in nested data. The names and fixed words of our own types stay as they are."""
        return cast(T, self._masked(data))

    def _masked(self, data: Any, fixed: frozenset[object] = frozenset()) -> Any:
        """What holds no secret is returned itself, as copying a large report is slow."""
        if isinstance(data, str):
            return data if data in fixed or (masked := self.mask(data)) == data else masked
        if isinstance(data, dict):
            pairs = list(data.items())
            return data if (kept := self._masked(pairs, fixed)) is pairs else dict(kept)
        if isinstance(data, _COLLECTIONS):
            items = [self._masked(item, fixed) for item in data]
            return data if all(map(is_, items, data)) else getattr(data, "_make", type(data))(items)
        update = {}
        for name, words in _fixed_words(type(data)):  # type: ignore[arg-type]
            value = getattr(data, name)
            if value and type(value) not in _NUMBERS and (own := self._masked(value, words)) is not value:
                update[name] = own
        if not update:
            return data
        return data.model_copy(update=update) if isinstance(data, BaseModel) else replace(data, **update)


@cache
def _fixed_words(kind: Any) -> list[tuple[str, frozenset[object]]]:
    """Each field of a model or a dataclass, with the values that its type spells out."""
    if issubclass(kind, BaseModel):
        types = {name: field.annotation for name, field in kind.model_fields.items()}
    else:
        types = {field.name: field.type for field in fields(kind)} if is_dataclass(kind) else {}
    return [(name, frozenset(_literals(annotation))) for name, annotation in types.items()]


def _literals(annotation: Any) -> Iterator[object]:
    for argument in get_args(annotation):
        yield from [argument] if get_origin(annotation) is Literal else _literals(argument)


def _spellings(secret: str) -> set[str]:
    if len(secret) < SHORTEST_SECRET:
        return set()
    spellings = {
        secret,
        *(line.strip() for line in secret.splitlines()),
        json.dumps(secret)[1:-1],
        quote(os.fsencode(secret), safe=""),
        *_in_base64(os.fsencode(secret)),
    }
    return {spelling for spelling in spellings if len(spelling) >= SHORTEST_SECRET}


def _in_base64(secret: bytes) -> list[str]:
    """The secret encoded alone, and as it reads at each offset inside a longer encoded text."""
    inner = (secret[skip : skip + (len(secret) - skip) // 3 * 3] for skip in range(3))
    return [base64.b64encode(part).decode() for part in (secret, *inner)]
