"""Draws a pair of trials again when either side errored, within a bound.

The whole pair is drawn again, so that the sides stay interleaved and have equal numbers of trials.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from agent_eval.core.trial import NOT_RUN, Pair
from agent_eval.stats.design import Draw
from agent_eval.stats.samples import Sample, is_complete

MOST_REDRAWS = 7
# A case is given up after this many errored pairs in a row, and a run after that many with no other result.
CASE_ERRORS_IN_A_ROW = 6
RUN_ERRORS_IN_A_ROW = 20


@dataclass
class Batch:
    """What one step drew for one case."""

    sample: Sample
    pairs: list[Pair] = field(default_factory=list)
    """As many as were asked for. One with an error is here only if no redraw could replace it."""
    replaced: list[Pair] = field(default_factory=list)
    errors_in_a_row: int = 0

    @property
    def every_pair(self) -> list[Pair]:
        return self.replaced + self.pairs

    def missing(self) -> list[int]:
        """The positions of the pairs to draw again."""
        return [index for index, pair in enumerate(self.pairs) if not self._is_usable(pair)]

    def add(self, fresh: list[Pair]) -> None:
        for pair in fresh:
            self.errors_in_a_row = 0 if self._is_usable(pair) else self.errors_in_a_row + 1
        if not self.pairs:
            self.pairs = fresh
            return
        for index, pair in zip(self.missing(), fresh, strict=True):
            # Where base cannot be completed, head is still judged by itself.
            self.pairs[index], worse = sorted((self.pairs[index], pair), key=_errors)
            self.replaced.append(worse)

    def _is_usable(self, pair: Pair) -> bool:
        return is_complete(pair) or (pair.head.error is None and self.sample.has_errors("base"))


def _errors(pair: Pair) -> tuple[bool, bool]:
    return pair.head.error is not None, pair.base.error is not None


class Redraws:
    def __init__(self, draw: Draw) -> None:
        self._draw = draw
        self._drawn = self._completed = 0
        self._stopped = False

    def draw(self, wanted: Mapping[Sample, int]) -> dict[Sample, Batch]:
        batches = {sample: Batch(sample) for sample in wanted}
        for redraws in range(MOST_REDRAWS + 1):
            self._add(batches, wanted)
            wanted = {
                sample: count
                for sample in wanted
                if (count := len(batches[sample].missing()))
                and (not redraws or batches[sample].errors_in_a_row < CASE_ERRORS_IN_A_ROW)
            }
            if not wanted or self._stopped or (not self._completed and self._drawn >= RUN_ERRORS_IN_A_ROW):
                break
        return batches

    def _add(self, batches: Mapping[Sample, Batch], wanted: Mapping[Sample, int]) -> None:
        drawn = self._draw({sample.case.key: count for sample, count in wanted.items()})
        for sample, count in wanted.items():
            pairs = list(drawn[sample.case.key])
            if len(pairs) != count:
                raise ValueError(f"Asked for {count} pairs of {sample.case.key.id} and got {len(pairs)}.")
            self._drawn += count
            self._completed += sum(map(is_complete, pairs))
            self._stopped = self._stopped or any(NOT_RUN in pair for pair in pairs if not is_complete(pair))
            batches[sample].add(pairs)
