"""How the 5% chance of a false alarm is divided."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from agent_eval.verdict.betting import Bet

Pool = Literal["case", "added case", "suite", "case usage", "suite usage"]

# Apart, so that jittery latency or a flood of added cases takes nothing from the scores of existing ones.
POOLS: dict[Pool, float] = {
    "case": 0.028,
    "suite": 0.012,
    "added case": 0.002,
    "case usage": 0.005,
    "suite usage": 0.003,
}
# The rest is kept for suspects that only show in later trials.
SHARE_SPENT = 0.8


class Budget:
    def __init__(self) -> None:
        self.left = dict(POOLS)

    def stake(self, claims: Sequence[Pool]) -> list[Bet]:
        """One bet for each claim. Claims on one pool get equal parts of most of what it has left."""
        counts = Counter(claims)
        bets = [Bet(self.left[pool] * SHARE_SPENT / counts[pool]) for pool in claims]
        for pool in counts:
            self.left[pool] *= 1 - SHARE_SPENT
        return bets
