"""Ids for cases that come without one. They stay the same when other cases come, go or move."""

import hashlib
import re
import unicodedata

_WORDS_LENGTH = 40


def slug(text: str, length: int = _WORDS_LENGTH) -> str:
    start = unicodedata.normalize("NFC", text[: 10 * length]).lower()
    words = "-".join(re.findall(r"[^\W_]+", start))
    if len(words) <= length:
        return words
    return words[: length + 1].rpartition("-")[0] or words[:length]


def fingerprint(text: str) -> str:
    return hashlib.sha256(unicodedata.normalize("NFC", text).encode()).hexdigest()[:6]


def id_from(text: str, label: str | None = None) -> str:
    return f"{slug(label or text) or 'case'}-{fingerprint(text)}"
