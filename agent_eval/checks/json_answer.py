"""Finds the JSON in an answer, and compares JSON values."""

import re
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from agent_eval.checks.matching import canonical

_FENCE = re.compile(r"^[ \t]*(?:`{3,}|~{3,})[^`\n]*$", re.MULTILINE)
_INLINE_BLOCK = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)


def parse(answer: str, *, fenced: bool) -> Any:
    """The whole answer or, with `fenced`, its one fenced block. Raises ValueError with a check's reason."""
    with suppress(ValueError):
        return _strictly(answer)
    if not fenced:
        raise ValueError("The whole answer is not JSON.")
    with suppress(ValueError):
        if len(parts := _FENCE.split(answer)) == 3:
            return _strictly(parts[1])
        if block := _INLINE_BLOCK.search(answer):
            return _strictly(block[1])
    raise ValueError("The answer is not JSON, whole or in one fenced block.")


def equal(left: Any, right: Any) -> bool:
    """Unlike `==`, this tells true from 1."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(equal(left[key], right[key]) for key in left)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(equal, left, right))
    if isinstance(left, str) and isinstance(right, str):
        return canonical(left) == canonical(right)
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)


def _strictly(text: str) -> Any:
    return from_json(text.encode(errors="replace"), allow_inf_nan=False)
