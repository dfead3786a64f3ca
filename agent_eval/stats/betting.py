"""Sequential tests, as bets against "nothing changed". docs/verdict.md has the argument.

Every bet is fair at best when nothing changed, and is placed before its trials are seen. So
a stake of `alpha` grows to 1 with a chance of at most `alpha`, however long the betting goes on.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import log, log1p, sqrt
from typing import Literal

Reading = tuple[float, float]
"""Two figures from one pair of trials, ordered so that the first is higher where head is worse."""

# Two assumed pairs that show a halved case. They steady the first bets, so that none risks everything.
PRIOR_PAIRS, PRIOR_HIGH, PRIOR_LOW = 2, 0.92, 0.35
MOST_AT_RISK = 0.8


AlphaPool = Literal["case", "added case", "suite", "case usage", "suite usage"]

# Apart, so that noisy latency or many added cases take nothing from the scores of existing ones.
POOLS: dict[AlphaPool, float] = {
    "case": 0.028,
    "suite": 0.012,
    "added case": 0.002,
    # Cost, latency and errors.
    "case usage": 0.005,
    "suite usage": 0.003,
}
# The rest is kept for suspects that only show in later trials.
FIRST_SHARE = 0.8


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


def z_score(gaps: Sequence[float]) -> float:
    """The sum of the differences, in standard deviations of what random signs would give."""
    squares = sum(gap * gap for gap in gaps)
    return sum(gaps) / sqrt(squares) if squares else 0


@dataclass(kw_only=True)
class HypothesisTest:
    bet: Bet | None = None
    """Placed once its subject is a suspect."""

    @property
    def confirmed(self) -> bool:
        return self.bet is not None and self.bet.won


class Budget:
    """Divides the 5% chance of a false alarm among the tests."""

    def __init__(self) -> None:
        self._served: Counter[AlphaPool] = Counter()
        self._first_claims: dict[AlphaPool, int] = {}
        self.left = sum(POOLS.values())
        """What no test has been given."""

    def stake(self, claims: Sequence[tuple[HypothesisTest, AlphaPool]]) -> None:
        """Gives each suspect its bet. Those that come together get equal parts of their pool's next share."""
        counts = Counter(pool for _, pool in claims)
        for test, pool in claims:
            test.bet = Bet(POOLS[pool] * _share(self._served[pool]) / counts[pool])
            self.left -= test.bet.alpha
        self._served.update(counts.keys())
        self._first_claims = {**counts, **self._first_claims}

    def stake_of_one_more(self, pool: AlphaPool) -> float:
        """What one more suspect would have got beside the first ones."""
        return POOLS[pool] * FIRST_SHARE / (self._first_claims.get(pool, 0) + 1)


def _share(earlier: int) -> float:
    """These shares add up to 1."""
    return (1 - FIRST_SHARE) / (earlier * (earlier + 1)) if earlier else FIRST_SHARE
