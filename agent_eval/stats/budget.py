"""How the 5% chance of a false alarm is divided."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, Protocol

from agent_eval.stats.betting import Bet

Pool = Literal["case", "added case", "suite", "case usage", "suite usage"]

# Apart, so that jittery latency or a flood of added cases takes nothing from the scores of existing ones.
POOLS: dict[Pool, float] = {
    "case": 0.028,
    "suite": 0.012,
    "added case": 0.002,
    "case usage": 0.005,
    "suite usage": 0.003,  # Cost, latency and errors.
}
# The rest is kept for suspects that only show in later trials.
FIRST_SHARE = 0.8


class Suspect(Protocol):
    bet: Bet | None


class Budget:
    def __init__(self) -> None:
        self._served: Counter[Pool] = Counter()
        self._first_claims: dict[Pool, int] = {}

    def stake(self, claims: Sequence[tuple[Suspect, Pool]]) -> None:
        """Gives each suspect its bet. Those that come together get equal parts of their pool's next share."""
        counts = Counter(pool for _, pool in claims)
        for test, pool in claims:
            test.bet = Bet(POOLS[pool] * _share(self._served[pool]) / counts[pool])
        self._served.update(counts.keys())
        self._first_claims = {**counts, **self._first_claims}

    def stake_of_one_more(self, pool: Pool) -> float:
        """What one more suspect would have got beside the first ones."""
        return POOLS[pool] * FIRST_SHARE / (self._first_claims.get(pool, 0) + 1)


def _share(earlier: int) -> float:
    """These shares add up to 1."""
    return (1 - FIRST_SHARE) / (earlier * (earlier + 1)) if earlier else FIRST_SHARE
