"""Finds the cases that still pass, with answers that changed by more than base's own variation."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import combinations, product

from agent_eval.core.trial import CaseKey, Pair, Trial

_MOST_COMPARED = 5
# A change must be larger than chance gives in this share of the cases.
_SHARE_OF_CHANCE = 0.95
_SAME_WORDS = 0.01
# A word, a sign, or one character of a script that has no spaces.
_WORD = re.compile(r"[^\W\u0e00-\u0eff\u2e80-\u9fff]+|\S")

_Distance = Callable[[int, int], float]


def changed_answers(history: Mapping[CaseKey, Sequence[Pair]]) -> dict[CaseKey, float]:
    """For each such case, the share of words that differ between the two sides' most alike answers."""
    changes: dict[CaseKey, tuple[float, float]] = {}
    by_chance = []
    for key, pairs in history.items():
        if any(pair.head.error is None and not pair.head.passed for pair in pairs):
            continue
        passing = [pair for pair in pairs if pair.base.passed and pair.head.passed][:_MOST_COMPARED]
        if len(passing) < 2:
            continue
        distance = _distances([trial for pair in passing for trial in pair])
        starts = range(0, 2 * len(passing), 2)
        changes[key] = _change(list(starts), [start + 1 for start in starts], distance)
        # With the sides swapped in every second pair, any difference is chance.
        mixed = [start + number % 2 for number, start in enumerate(starts)]
        by_chance.append(_change(mixed, [index ^ 1 for index in mixed], distance)[0])
    least = sorted(by_chance)[int(_SHARE_OF_CHANCE * len(by_chance))] if by_chance else 0
    return {key: round(size, 2) for key, (excess, size) in changes.items() if excess > least}


def _change(base: Sequence[int], head: Sequence[int], distance: _Distance) -> tuple[float, float]:
    """By how much the distance between the sides exceeds base's variation, and that distance."""
    between = min(distance(*pair) for pair in product(base, head))
    if not between:
        return 0, 0
    within = max(distance(*pair) for pair in combinations(base, 2))
    return max(0, between - within - min(within, 1 - within) / 2), between


def _distances(trials: Sequence[Trial]) -> _Distance:
    """Between the answers of two of these trials, by index. An answer is loaded only if needed."""
    digests = [trial.summary and trial.summary.answer_digest for trial in trials]

    @cache
    def words(index: int) -> set[str]:
        stored = trials[index].transcript
        return set(_WORD.findall(stored.load().answer)) if stored else set()

    def distance(first: int, second: int) -> float:
        if digests[first] == digests[second]:
            return 0
        one, other = words(first), words(second)
        return max(_SAME_WORDS, len(one ^ other) / max(1, len(one | other)))

    return distance
