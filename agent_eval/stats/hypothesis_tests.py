"""The tests of whether head is worse: when each starts, how many trials it wants, and when it gives up.

Only the bets bear on the 5% bound. The thresholds here trade calls against sensitivity.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import ceil, log, sqrt

from agent_eval.core.trial import NOT_RUN, Pair
from agent_eval.stats.betting import HypothesisTest, Reading, z_score
from agent_eval.stats.measures import Comparison
from agent_eval.stats.samples import ROUNDING, Sample, is_complete, round_size, rounds_exhausted

# A case stays a suspect while head trails by PACE a pair, less PATIENCE. More `trials` lower the pace.
PACE_AT_ONE_TRIAL = 0.34
USAGE_PACE_AT_ONE_TRIAL = 0.2
PATIENCE = 0.75
# A critical case is followed for much longer, so that a fall from 99% to 80% shows.
CRITICAL_PACE_AT_ONE_TRIAL = 0.13
CRITICAL_PATIENCE = 0.6
PAIRS_PER_TRIAL = 25
BEST_GAIN_PER_PAIR = log(3)
# A suite is a suspect from this z-score, and stays one while it grows with the root of the rounds.
SUITE_Z_SCORE = 1.4
SUITE_Z_SCORE_GROWTH = 1.25
# The search goes on while head's failures are within SLACK of those at a pass rate of minimum ** POWER.
PASS_RATE_POWER, PASS_RATE_SLACK = 1.3, 2.5
SMALLEST_BATCH = 5
# The search goes on while head leads in errors by so much for each pair drawn.
# A stray error of one ordinary case is not worth a long search of its own.
ERROR_PACE, CRITICAL_ERROR_PACE, CASE_ERROR_PACE = 0.05, 0.1, 0.3
ERROR_BATCH, MOST_ERROR_PAIRS = 30, 400


@dataclass
class CaseTest(HypothesisTest):
    """One comparison of one case."""

    comparison: Comparison
    trials: int
    readings: list[Reading] = field(default_factory=list)
    drawn: int = 0
    """Pairs since the bet was placed, errored ones included."""
    deficit: float = 0
    """How far head trails in all, where the span of the figures counts as 1."""

    @property
    def pace(self) -> float:
        at_one_trial = PACE_AT_ONE_TRIAL if self.comparison.limit is None else USAGE_PACE_AT_ONE_TRIAL
        return at_one_trial / sqrt(self.trials)

    @property
    def exhausted(self) -> bool:
        return self.drawn >= PAIRS_PER_TRIAL * max(2, self.trials)

    def observe(self, pairs: Sequence[Pair]) -> None:
        fresh = self.comparison.read(pairs)
        if self.bet and not self.bet.won:
            assert not any(trial.remembered or trial.replayed for pair in pairs for trial in pair)
            self.drawn += len(pairs)
            self.bet.on_case(self._scaled(self.readings), self._scaled(fresh))
        self.readings += fresh
        if any(high > low for high, low in self.readings):
            self.deficit = sum(high - low for high, low in self._scaled(self.readings))

    def _scaled(self, readings: Sequence[Reading]) -> Sequence[Reading]:
        """Onto the span of the readings so far, which fresh ones must not choose."""
        bottom, top = self.comparison.span(self.readings)
        if top - bottom <= ROUNDING:
            return [(0.5, 0.5)] * len(readings)
        if self.comparison.limit is None and (bottom, top) == (0, 1):
            return readings  # Scores are between 0 and 1 already.
        span = top - bottom
        return [
            (min(1, max(0, (high - bottom) / span)), min(1, max(0, (low - bottom) / span)))
            for high, low in readings
        ]

    def suspicious(self, *, critical: bool) -> bool:
        if critical and self.readings:
            return max(high for high, _ in self.readings) > min(low for _, low in self.readings) + ROUNDING
        # After screening, one more miss among many cases is expected.
        margin = PATIENCE if len(self.readings) > self.trials else 0
        return self.deficit > self.pace * len(self.readings) + margin

    def wanted(self, *, critical: bool) -> int:
        """Pairs to draw next: about as many as could settle it either way."""
        if not self.bet or self.bet.won or self.exhausted:
            return 0
        if self.comparison.limit is not None:
            # An unchanged cost or latency lies well under its limit, so a false suspect soon shows.
            return max(2, self.drawn // 2) if self.deficit > self.pace * len(self.readings) else 0
        pace = CRITICAL_PACE_AT_ONE_TRIAL / sqrt(self.trials) if critical else self.pace
        patience = CRITICAL_PATIENCE if critical else PATIENCE
        ties_to_give_up = (self.deficit + patience) / pace - len(self.readings)
        if ties_to_give_up <= 0:
            return self.trials if critical and not self.drawn else 0
        soonest = min(ties_to_give_up, self.bet.to_go / BEST_GAIN_PER_PAIR)
        return max(ceil(soonest), 1, self.drawn // 4)


@dataclass
class SuiteTest(HypothesisTest):
    """One comparison of a suite's cases together."""

    comparison: Comparison
    rounds: int = 0

    def _gaps(self, samples: Sequence[Sample]) -> list[float]:
        return [gap for sample in samples for gap in self.comparison.gaps(sample, sample.even_pairs)]

    def suspicious(self, samples: Sequence[Sample]) -> bool:
        return z_score(self._gaps(samples)) >= SUITE_Z_SCORE

    def wanted(self, samples: Sequence[Sample]) -> int:
        if not samples or self.confirmed:
            return 0
        size = sum(len(sample.rounds) for sample in samples) / sum(sample.case.trials for sample in samples)
        if self.rounds and (rounds_exhausted(samples) or not self._still_suspicious(samples, size)):
            return 0
        return round_size(samples)

    def _still_suspicious(self, samples: Sequence[Sample], size: float) -> bool:
        """`size` is the rounds so far, in screening rounds."""
        return z_score(self._gaps(samples)) >= SUITE_Z_SCORE_GROWTH * sqrt(size)

    def observe(self, fresh: Mapping[Sample, Sequence[Pair]]) -> None:
        """Takes the same number of pairs of each case, before they join the samples."""
        assert self.bet
        past = self._gaps(list(fresh))
        for pairs in zip(*fresh.values(), strict=True):
            gaps = [
                gap
                for sample, pair in zip(fresh, pairs, strict=True)
                for gap in self.comparison.gaps(sample, [pair])
            ]
            self.bet.on_round(past, gaps)
            self.rounds += 1
            past += gaps


@dataclass
class PassRateTest(HypothesisTest):
    """Whether head passes a critical case less often than `min_critical_pass_rate`."""

    minimum: float
    trials: int
    """Of the screening round."""
    completed: int = 0
    failures: int = 0

    @property
    def confirmed(self) -> bool:
        return self.failures > 0 if self.minimum == 1 else super().confirmed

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
class ErrorRateTest(HypothesisTest):
    """Whether the trials of a suite, or of one case, error more often on head than on base."""

    pace: float = ERROR_PACE
    gaps: dict[Sample, list[int]] = field(default_factory=dict)
    """For each pair in which one side alone errored: 1 for head, and -1 for base."""
    drawn: int = 0
    """Pairs of the suspect cases since the bet was placed."""
    errors_are_cached: bool = False
    """Otherwise the cache may have dropped them, and its trials do not show that errors are rare."""

    def observe(self, fresh: Sequence[tuple[Sample, Sequence[Pair]]]) -> None:
        past, gaps = self._gaps(), []
        for sample, pairs in fresh:
            self.errors_are_cached |= any(pair.head.reused and pair.head.error is not None for pair in pairs)
            if sample in self.gaps and self.bet:
                self.drawn += sum(self.errors_are_cached or not pair.head.reused for pair in pairs)
            if own := [gap for pair in pairs if not is_complete(pair) and (gap := _gap(pair))]:
                self.gaps.setdefault(sample, []).extend(own)
                gaps += own
        if self.bet:
            self.bet.on_round(past, gaps)

    def suspicious(self) -> bool:
        return z_score(self._gaps()) >= 1

    def wanted(self) -> dict[Sample, int]:
        """Draws only the cases that have errored on head, as the fault may be theirs alone."""
        samples = [sample for sample, gaps in self.gaps.items() if 1 in gaps and not sample.keeps_erroring]
        left = min(sum(self._gaps()) / self.pace, MOST_ERROR_PAIRS) - self.drawn
        if not self.bet or self.confirmed or not samples or left <= 0:
            return {}
        return dict.fromkeys(samples, ceil(min(left, ERROR_BATCH) / len(samples)))

    def _gaps(self) -> list[int]:
        """A case that cannot be completed is an `error` already."""
        return [gap for sample, gaps in self.gaps.items() if not sample.keeps_erroring for gap in gaps]


def _gap(pair: Pair) -> int:
    return 0 if NOT_RUN in pair else (pair.head.error is not None) - (pair.base.error is not None)
