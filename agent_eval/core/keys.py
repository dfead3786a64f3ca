"""The one way to tell whether two values say the same, and to make a key of them."""

import hashlib
import json
from typing import Any

from pydantic_core import to_json

KEY_LENGTH = 24


def meaning(value: Any) -> str:
    """Equal for values that say the same: 1 and 1.0 do, and 1 and true do not."""
    data = json.loads(to_json(value, serialize_as_any=True), parse_float=_number)
    return json.dumps(data, sort_keys=True)


def key_of(*parts: object) -> str:
    """Of JSON-like data and models. Stored histories hold these keys, so the method must not change."""
    return hashlib.sha256(meaning(parts).encode()).hexdigest()[:KEY_LENGTH]


def _number(text: str) -> float:
    return int(number) if (number := float(text)).is_integer() else number
