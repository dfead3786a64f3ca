"""For one key that base and head both set: which value is in force, and whether head weakens it."""

import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from pydantic_core import to_json

from agent_eval.repo.patterns import Patterns


class Ruling(NamedTuple):
    in_force: Any
    weakened: bool


Policy = Callable[[Any, Any], Ruling]


def meaning(value: Any) -> str:
    """Equal for values that say the same: 1 and 1.0 do, and 1 and true do not."""
    data = json.loads(to_json(value, serialize_as_any=True), parse_float=_number)
    return json.dumps(data, sort_keys=True)


def _number(text: str) -> float:
    return int(number) if (number := float(text)).is_integer() else number


def fixed(base: Any, head: Any) -> Ruling:
    """What a key gets unless a table says otherwise: any change weakens."""
    return Ruling(base, meaning(base) != meaning(head))


def no_rule(base: Any, head: Any) -> Ruling:
    return Ruling(base, False)


def heads_own(base: Any, head: Any) -> Ruling:
    return Ruling(head, False)


def may_be_added(base: Any, head: Any) -> Ruling:
    return Ruling(head, False) if base is None else fixed(base, head)


def may_be_removed(base: Any, head: Any) -> Ruling:
    """For an excuse. Its wording is free, but a new one weakens."""
    return Ruling(base and head, bool(head and not base))


def same_members(base: Sequence[str], head: Sequence[str]) -> Ruling:
    return Ruling(base, set(base) != set(head))


def floor(base: Any, head: Any) -> Ruling:
    """Higher is stricter, and None is no limit."""
    weakened = base is not None and (head is None or head < base)
    return Ruling(base if weakened else head, weakened)


def ceiling(base: Any, head: Any) -> Ruling:
    """Lower is stricter, and None is no limit."""
    weakened = base is not None and (head is None or head > base)
    return Ruling(base if weakened else head, weakened)


def ties(base: Sequence[str], head: Sequence[str]) -> Ruling:
    """A tie lets a case rest. With none, or with more, the case runs more often."""
    narrows = any(tie.startswith("!") for tie in {*head} - {*base})
    weakened = bool(head) and (not base or narrows or not {*base} <= {*head})
    return Ruling(base if weakened else head, weakened)


def may_grow(names: Sequence[str]) -> Policy:
    """For patterns, judged by what they match: today among `names`, and among files still to come."""

    def policy(base: list[str], head: list[str]) -> Ruling:
        if includes(head, base, names):
            return Ruling(head, False)
        return Ruling([*base, *(line for line in head if line not in base and line[0] != "!")], True)

    return policy


def may_shrink(names: Sequence[str]) -> Policy:
    def policy(base: list[str], head: list[str]) -> Ruling:
        return Ruling(head, False) if includes(base, head, names) else Ruling(base, True)

    return policy


def includes(outer: Sequence[str], inner: Sequence[str], names: Sequence[str]) -> bool:
    if list(outer) == list(inner):
        return True
    wide, narrow = Patterns(outer), Patterns(inner)
    if not all(pattern.examples or pattern.line in outer for pattern in narrow.patterns):
        return False
    if not all(pattern.examples or pattern.line in inner for pattern in wide.patterns if pattern.negated):
        return False
    examples = [path for pattern in (*wide.patterns, *narrow.patterns) for path in pattern.examples]
    return all(map(wide.matching, filter(narrow.matching, [*examples, *names])))
