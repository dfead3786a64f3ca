"""For one key that base and head both set: which value applies, and whether head weakens it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from agent_eval.config.world import as_written
from agent_eval.core.keys import meaning
from agent_eval.repo.patterns import Patterns


class Resolution(NamedTuple):
    effective: Any
    weakened: bool


Policy = Callable[[Any, Any], Resolution]


def fixed(base: Any, head: Any) -> Resolution:
    """What a key gets unless a table says otherwise: any change weakens."""
    return Resolution(base, meaning(base) != meaning(head))


def keep_base(base: Any, head: Any) -> Resolution:
    return Resolution(base, False)


def use_head(base: Any, head: Any) -> Resolution:
    return Resolution(head, False)


def may_be_added(base: Any, head: Any) -> Resolution:
    return Resolution(head, False) if base is None else fixed(base, head)


def may_be_removed(base: Any, head: Any) -> Resolution:
    """For `known_failing`. Its reason may be reworded, but adding one weakens."""
    return Resolution(base and head, bool(head and not base))


def same_members(base: Sequence[str], head: Sequence[str]) -> Resolution:
    return Resolution(base, set(base) != set(head))


def same_files(base: Any, head: Any) -> Resolution:
    """Where `files` names a folder, only the name counts here. Its files are compared one by one."""
    return Resolution(base, fixed(as_written(base), as_written(head)).weakened)


def only_additions(base: list[Any], head: list[Any]) -> Resolution:
    before, after = set(map(meaning, base)), set(map(meaning, head))
    return Resolution(base + [item for item in head if meaning(item) not in before], not before <= after)


def checks(base: list[Any], head: list[Any]) -> Resolution:
    """An edited check beside its old self is one that no answer could pass."""
    resolution = only_additions(base, head)
    return Resolution(base, True) if resolution.weakened else resolution


def minimum(base: Any, head: Any) -> Resolution:
    """Higher is stricter, and None is no limit."""
    weakened = base is not None and (head is None or head < base)
    return Resolution(base if weakened else head, weakened)


def maximum(base: Any, head: Any) -> Resolution:
    """Lower is stricter, and None is no limit."""
    weakened = base is not None and (head is None or head > base)
    return Resolution(base if weakened else head, weakened)


def ties(base: Sequence[str], head: Sequence[str]) -> Resolution:
    """For a case's `skill` and `paths`, which let it be skipped. With none, or more, it runs more often."""
    narrows = any(tie.startswith("!") for tie in {*head} - {*base})
    weakened = bool(head) and (not base or narrows or not {*base} <= {*head})
    return Resolution(base if weakened else head, weakened)


def may_grow(names: Sequence[str], base: list[str], head: list[str]) -> Resolution:
    """For patterns, judged by what they match: today among `names`, and among files still to come."""
    if includes(head, base, names):
        return Resolution(head, False)
    return Resolution([*base, *(line for line in head if line not in base and line[0] != "!")], True)


def graders(names: Sequence[str], base: list[str], head: list[str]) -> Resolution:
    """A `!` there also frees a file that no pattern matches."""
    frees = any(line.startswith("!") for line in {*head} - {*base})
    return Resolution(base, True) if frees else may_grow(names, base, head)


def may_shrink(names: Sequence[str], base: list[str], head: list[str]) -> Resolution:
    return Resolution(head, False) if includes(base, head, names) else Resolution(base, True)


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
