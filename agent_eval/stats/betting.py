"""Sequential tests, as bets against "nothing changed". docs/gates.md has the argument.

Every bet is fair at best when nothing changed, and is placed before its trials are seen. So
a stake of `alpha` grows to 1 with a chance of at most `alpha`, however long the betting goes on.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log, log1p, sqrt

Reading = tuple[float, float]
"""Two figures from one pair of trials, ordered so that the first is higher where head is worse."""

# Two imagined pairs that show a halved case. They steady the first bets and keep each one short of all-in.
PRIOR_PAIRS, PRIOR_HIGH, PRIOR_LOW = 2, 0.92, 0.35
MOST_AT_RISK = 0.8


@dataclass
class Bet:
    alpha: float
    growth: float = 0
    """The logarithm of what the stake has been multiplied by."""
    won: bool = False

    @property
    def to_go(self) -> float:
        return -log(self.alpha) - self.growth

    def on_case(self, past: Sequence[Reading], fresh: Sequence[Reading]) -> None:
        """Bets that the first figure has the higher mean. All figures lie between 0 and 1."""
        count = len(past) + PRIOR_PAIRS
        highs = sum(high for high, _ in past) + PRIOR_PAIRS * PRIOR_HIGH
        lows = sum(low for _, low in past) + PRIOR_PAIRS * PRIOR_LOW
        for high, low in fresh:
            middle = (highs + lows) / (2 * count)
            size = max(0, highs - lows) / (2 * count * middle * (1 - middle))
            self._settle(log1p(size * (high - middle)) + log1p(size * (middle - low)))
            count, highs, lows = count + 1, highs + high, lows + low

    def on_round(self, past: Sequence[float], fresh: Sequence[float]) -> None:
        """Bets that the differences of a round, one for each case, are more positive than negative."""
        reach = max(map(abs, past), default=0)
        if not reach:
            return
        squares = sum(gap * gap for gap in past)
        size = min(max(sum(past), sqrt(squares)) / squares, MOST_AT_RISK / reach)
        self._settle(sum(log1p(size * max(-reach, min(reach, gap))) for gap in fresh))

    def on_rate(self, minimum: float, estimate: float, *, passed: bool) -> None:
        """Bets that trials pass less often than `minimum`. The `estimate` comes from earlier trials."""
        rate = min(estimate, minimum)
        self._settle(log(rate / minimum if passed else (1 - rate) / (1 - minimum)))

    def _settle(self, gain: float) -> None:
        self.growth += gain
        self.won = self.won or self.to_go <= 0


def lean(gaps: Sequence[float]) -> float:
    """The sum of the differences, in standard deviations of what random signs would give."""
    squares = sum(gap * gap for gap in gaps)
    return sum(gaps) / sqrt(squares) if squares else 0
