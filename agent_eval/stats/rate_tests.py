"""Two sequential tests of how often something happens: a critical case passes, and head errors.

Only the bets bear on the 5% bound. The thresholds here trade calls against sensitivity.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import ceil

from agent_eval.core.trial import NOT_RUN, Pair
from agent_eval.stats.betting import Bet, lean
from agent_eval.stats.samples import ROUNDING, Sample, is_complete
from agent_eval.stats.suspects import PAIRS_PER_TRIAL

# The search goes on while head's failures are within SLACK of those at a pass rate of minimum ** POWER.
PASS_RATE_POWER, PASS_RATE_SLACK = 1.3, 2.5
SMALLEST_BATCH = 5
# The search goes on while head leads in errors by ERROR_PACE for each pair drawn.
ERROR_PACE = 0.05
ERROR_BATCH, MOST_ERROR_PAIRS = 30, 400


@dataclass
class PassRateTest:
    """Whether head passes a critical case less often than `min_critical_pass_rate`."""

    minimum: float
    trials: int
    """Of the screening round."""
    completed: int = 0
    failures: int = 0
    bet: Bet | None = None

    @property
    def confirmed(self) -> bool:
        return self.failures > 0 if self.minimum == 1 else self.bet is not None and self.bet.won

    def observe(self, pairs: Sequence[Pair]) -> None:
        for head in (pair.head for pair in pairs if pair.head.error is None):
            if self.bet:
                estimate = (self.completed - self.failures + 0.5) / (self.completed + 1)
                self.bet.on_rate(self.minimum, estimate, passed=head.passed)
            self.completed += 1
            self.failures += not head.passed

    def suspicious(self) -> bool:
        return not self.confirmed and self.failures > (1 - self.minimum) * self.completed + ROUNDING

    def wanted(self) -> int:
        if not self.failures or self.confirmed or not self.minimum:
            return 0
        to_give_up = (self.failures + PASS_RATE_SLACK) / (1 - self.minimum**PASS_RATE_POWER)
        left = min(to_give_up, PAIRS_PER_TRIAL * self.trials) - self.completed
        return max(0, min(ceil(left), max(SMALLEST_BATCH, self.completed // 4)))


@dataclass
class ErrorRateTest:
    """Whether a suite's trials error more often on head than on base."""

    gaps: dict[Sample, list[int]] = field(default_factory=dict)
    """For each pair in which one side alone errored: 1 for head, and -1 for base."""
    bet: Bet | None = None
    drawn: int = 0
    """Pairs of the suspect cases since the bet was placed."""

    @property
    def confirmed(self) -> bool:
        return self.bet is not None and self.bet.won

    def observe(self, fresh: Sequence[tuple[Sample, Sequence[Pair]]]) -> None:
        past, gaps = self._gaps(), []
        for sample, pairs in fresh:
            if sample in self.gaps and self.bet:
                # A cache holds no errors, so its trials do not show that errors are rare.
                self.drawn += sum(not pair.head.reused for pair in pairs)
            if own := [gap for pair in pairs if not is_complete(pair) and (gap := _gap(pair))]:
                self.gaps.setdefault(sample, []).extend(own)
                gaps += own
        if self.bet:
            self.bet.on_round(past, gaps)

    def suspicious(self) -> bool:
        return lean(self._gaps()) >= 1

    def wanted(self) -> dict[Sample, int]:
        """Draws only the cases that have errored on head, as the fault may be theirs alone."""
        samples = [sample for sample, gaps in self.gaps.items() if 1 in gaps and not sample.stalled]
        left = min(sum(self._gaps()) / ERROR_PACE, MOST_ERROR_PAIRS) - self.drawn
        if not self.bet or self.confirmed or not samples or left <= 0:
            return {}
        return dict.fromkeys(samples, ceil(min(left, ERROR_BATCH) / len(samples)))

    def _gaps(self) -> list[int]:
        """A case that cannot be completed is an `error` already."""
        return [gap for sample, gaps in self.gaps.items() if not sample.stalled for gap in gaps]


def _gap(pair: Pair) -> int:
    return 0 if NOT_RUN in pair else (pair.head.error is not None) - (pair.base.error is not None)
