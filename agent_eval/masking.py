"""Keeps secrets out of everything that is shown or stored."""

import base64
import json
from dataclasses import fields, is_dataclass, replace
from functools import cache
from typing import Any, TypeVar, cast
from urllib.parse import quote

from pydantic import BaseModel

T = TypeVar("T")

MASK = "***"
SHORTEST_SECRET = 8


class Secrets:
    def __init__(self) -> None:
        self._values: set[str] = set()
        self._spellings: list[str] = []

    def add(self, value: str | None) -> None:
        secret = (value or "").strip()
        if len(secret) < SHORTEST_SECRET or secret in self._values:
            return
        self._values.add(secret)
        spellings = {
            secret,
            *(line.strip() for line in secret.splitlines()),
            json.dumps(secret)[1:-1],
            quote(secret, safe=""),
            *_in_base64(secret.encode()),
        }
        long_enough = {spelling for spelling in spellings if len(spelling) >= SHORTEST_SECRET}
        self._spellings = sorted({*self._spellings, *long_enough}, key=len, reverse=True)

    def mask(self, text: str) -> str:
        """Call this before clipping a text, since half a secret is no longer recognised."""
        for spelling in self._spellings:
            text = text.replace(spelling, MASK)
        # Lone surrogates, from odd file names or a model's JSON, cannot be written anywhere.
        return text.encode(errors="replace").decode()

    def mask_all(self, data: T) -> T:
        """Masks each text in nested data. The names and fixed words of our own types stay as they are."""
        return cast(T, self._masked(data))

    def _masked(self, data: Any) -> Any:
        if isinstance(data, str):
            return self.mask(data)
        if isinstance(data, dict):
            return {self._masked(key): self._masked(value) for key, value in data.items()}
        if isinstance(data, list | tuple):
            return getattr(data, "_make", type(data))(map(self._masked, data))
        if isinstance(data, BaseModel) or is_dataclass(data):
            update = {name: self._masked(getattr(data, name)) for name in _free_fields(type(data))}  # type: ignore[arg-type]
            return data.model_copy(update=update) if isinstance(data, BaseModel) else replace(data, **update)  # type: ignore[type-var]
        return data


@cache
def _free_fields(kind: Any) -> list[str]:
    if issubclass(kind, BaseModel):
        types = {name: field.annotation for name, field in kind.model_fields.items()}
    else:
        types = {field.name: field.type for field in fields(kind)}
    return [name for name, annotation in types.items() if "Literal[" not in str(annotation)]


def _in_base64(secret: bytes) -> list[str]:
    """The secret encoded alone, and as it reads at each offset inside a longer encoded text."""
    inner = (secret[skip : skip + (len(secret) - skip) // 3 * 3] for skip in range(3))
    return [base64.b64encode(part).decode() for part in (secret, *inner)]
