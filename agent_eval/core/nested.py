"""Walks through data that is made of lists and mappings, as JSON and YAML are."""

from collections.abc import Callable, Iterator
from typing import Any


def map_texts(change: Callable[[str], Any], value: Any) -> Any:
    """A copy with each text changed. Keys stay as they are."""
    if isinstance(value, dict):
        return {key: map_texts(change, item) for key, item in value.items()}
    if isinstance(value, list):
        return [map_texts(change, item) for item in value]
    return change(value) if isinstance(value, str) else value


def leaves(value: Any) -> Iterator[Any]:
    """All that is neither a list nor a mapping, in order, however deeply it is nested."""
    waiting = [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, dict | list):
            waiting += reversed(item.values() if isinstance(item, dict) else item)
        else:
            yield item
