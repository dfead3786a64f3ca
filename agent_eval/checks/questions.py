"""How the criteria of one trial become calls to the judge."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from agent_eval.checks.judge import Judge, Judgement

MOST_CRITERIA = 8
"""In one call."""

Criteria = tuple[str, ...]
Reuse = Callable[[object, Callable[[], list[Judgement]]], list[Judgement]]
"""Gets a question and the way to ask it, and may answer from an earlier trial instead."""


def grouped(criteria: Iterable[str], size: int) -> list[Criteria]:
    distinct = list(dict.fromkeys(criteria))
    return [tuple(distinct[start : start + size]) for start in range(0, len(distinct), size)]


class TrialJudge:
    """The judge as one trial's checks see it. No question is asked twice."""

    def __init__(
        self,
        judge: Judge,
        timeout_s: float,
        size: int = 1,
        groups: Sequence[Criteria] = (),
        reuse: Reuse | None = None,
    ) -> None:
        """`groups` join the criteria of several checks. Other criteria are asked `size` at a time."""
        self.judge, self._timeout_s, self._size, self._groups = judge, timeout_s, size, groups
        self._reuse: Reuse = reuse or (lambda question, ask: ask())
        self._answered: dict[tuple[Criteria, str], list[Judgement]] = {}

    def grade(self, criteria: Sequence[str], record: Mapping[str, Any]) -> dict[str, Judgement]:
        data, found = self.judge.as_data(record), dict[str, Judgement]()
        others = (text for text in criteria if not any(text in group for group in self._groups))
        for group in (*self._groups, *grouped(others, self._size)):
            if any(text in group and text not in found for text in criteria):
                if (question := (group, data)) not in self._answered:
                    ask = partial(self.judge.grade, group, data, self._timeout_s)
                    self._answered[question] = self._reuse(question, ask)
                found = dict(zip(group, self._answered[question], strict=True)) | found
        return {text: found[text] for text in criteria}
