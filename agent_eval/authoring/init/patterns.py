"""Writes patterns for files and folders, whatever their names."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable

from agent_eval.repo.patterns import Pattern

_SPECIAL = re.compile(r"[][*?{}]|^[!#]")
# These cannot be typed, or would be read as something else. `?` stands for each.
_UNSPELLABLE = re.compile(r"[\\\x00-\x1f\x85\u2028\u2029\ud800-\udfff]|^\s|\s\Z")
_FEWEST_ALIKE = 3


def for_file(path: str) -> str:
    return _escaped(path) if "/" in path else f"/{_escaped(path)}"


def for_folder(path: str) -> str:
    return f"{_escaped(path)}/**"


def shortened(patterns: Iterable[str], never: Collection[str] = ()) -> list[str]:
    """Patterns that differ only in one folder become one, unless that would match one of `never`."""
    result = list(dict.fromkeys(patterns))
    for depth in range(max((pattern.count("/") for pattern in result), default=0) - 1, 0, -1):
        groups = defaultdict(list)
        for pattern in result:
            parts = pattern.split("/")
            # The part before `**` is what tells a folder of skills from its neighbours.
            if depth < len(parts) - (2 if parts[-1] == "**" else 1) and "*" not in parts:
                parts[depth] = "*"
            groups["/".join(parts)].append(pattern)
        result = [
            pattern
            for joint, alike in groups.items()
            for pattern in (
                [joint]
                if len(alike) >= _FEWEST_ALIKE and not any(map(Pattern(joint).matches, never))
                else alike
            )
        ]
    return result


def _escaped(path: str) -> str:
    parts = _UNSPELLABLE.split(path)
    return "?".join(_SPECIAL.sub(r"\\\g<0>", part) for part in parts)
