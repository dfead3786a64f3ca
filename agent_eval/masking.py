"""Keeps secrets out of everything that is shown or stored."""

import base64
import json
from typing import Any
from urllib.parse import quote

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

    def mask_all(self, data: Any) -> Any:
        """Masks each text in JSON-like data."""
        if isinstance(data, str):
            return self.mask(data)
        if isinstance(data, dict):
            return {self.mask_all(key): self.mask_all(value) for key, value in data.items()}
        if isinstance(data, list | tuple):
            return [self.mask_all(item) for item in data]
        return data


def _in_base64(secret: bytes) -> list[str]:
    """The secret encoded alone, and as it reads at each offset inside a longer encoded text."""
    inner = (secret[skip : skip + (len(secret) - skip) // 3 * 3] for skip in range(3))
    return [base64.b64encode(part).decode() for part in (secret, *inner)]
