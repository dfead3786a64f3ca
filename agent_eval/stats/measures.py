"""What is compared between base and head: score, cost, tokens and latency."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from statistics import fmean, median
from typing import Literal

from agent_eval.core.gates import Gates
from agent_eval.core.results import Unit
from agent_eval.core.text import dollars
from agent_eval.core.trial import Exercised, Pair, SideName, Trial
from agent_eval.stats.betting import Reading
from agent_eval.stats.samples import ROUNDING, Sample
from agent_eval.stats.unexercised import lost_in

LATENCY_SLACK_MS = 250


@dataclass(frozen=True, eq=False)
class Measure:
    gate: Literal["regression", "cost", "latency", "exercised"]
    unit: Unit
    of: Callable[[Trial], float | None]
    show: Callable[[float], str]
    slack: float = 0

    def values(self, trials: Iterable[Trial]) -> list[float]:
        return [value for trial in trials if trial.error is None and (value := self.of(trial)) is not None]

    def median(self, trials: Iterable[Trial]) -> float | None:
        values = self.values(trials)
        return median(values) if values else None

    def share_known(self, completed: Sequence[Trial]) -> float:
        return len(self.values(completed)) / len(completed)

    def paired(self, pairs: Iterable[Pair]) -> list[tuple[float, float]]:
        """Base's and head's figures, from the pairs that have both."""
        return [
            (before, after)
            for base, head in pairs
            if base.error is None and (before := self.of(base)) is not None
            if head.error is None and (after := self.of(head)) is not None
        ]


SCORE = Measure("regression", "score", lambda trial: trial.score, "{:.2f}".format)
PASSED = Measure("regression", "pass_rate", lambda trial: trial.passed, "{:.0%}".format)
COST = Measure("cost", "usd", lambda trial: trial.summary.usage.cost_usd if trial.summary else None, dollars)
TOKENS = Measure(
    "cost",
    "tokens",
    lambda trial: trial.summary.usage.tokens if trial.summary else None,
    "{:,.0f} tokens".format,
)
LATENCY = Measure(
    "latency",
    "ms",
    lambda trial: trial.summary.latency_ms if trial.summary and not trial.replayed else None,
    "{:,.0f} ms".format,
    LATENCY_SLACK_MS,
)
UsageGate = Literal["cost", "latency"]
ABSOLUTE = {"cost": (COST, "max_cost_usd"), "latency": (LATENCY, "max_latency_ms")}


@cache
def exercising(what: Exercised) -> Measure:
    def of(trial: Trial) -> float | None:
        return what in trial.summary.exercised if trial.summary else None

    return Measure("exercised", "pass_rate", of, PASSED.show)


@dataclass(frozen=True)
class Comparison:
    measure: Measure
    limit: float | None = None
    """The share by which cost or latency may rise. None for scores, which may not fall."""
    ratio: float = 1
    """With `shift`, a rise of the whole suite that is already a finding. The limit then comes on top."""
    shift: float = 0

    def allowed(self, base: float) -> float:
        usual = max(base * self.ratio, base + self.shift)
        return max(usual * (1 + (self.limit or 0)), usual + self.measure.slack) * (1 + ROUNDING)

    def _medians(self, samples: Sequence[Sample]) -> dict[Sample, tuple[float, float]]:
        return {
            sample: (median(base for base, _ in figures), median(head for _, head in figures))
            for sample in samples
            if (figures := self.measure.paired(sample.fresh or sample.pairs))
        }

    def over_limit(self, samples: Sequence[Sample]) -> list[Sample]:
        return [
            sample for sample, (base, head) in self._medians(samples).items() if head > self.allowed(base)
        ]

    def beyond_rise_of(self, samples: Sequence[Sample]) -> "Comparison":
        medians = self._medians(samples).values()
        ratio = median([head / base for base, head in medians if base] or [1])
        return replace(self, ratio=max(1, ratio), shift=median(head - base for base, head in medians))

    def read(self, pairs: Iterable[Pair]) -> list[Reading]:
        figures = self.measure.paired(pairs)
        if self.limit is None:
            return figures
        return [(head, self.allowed(base)) for base, head in figures]

    def span(self, readings: Sequence[Reading]) -> tuple[float, float]:
        """The figures that count as 0 and 1. Scores span their range, so that a small, steady loss is
        as plain as a large one. Cost and latency span their medians, so that an outlier counts once."""
        highs, lows = zip(*readings, strict=True)
        if self.limit is None:
            return min(highs + lows), max(highs + lows)
        return median(lows), median(highs)

    def gaps(self, sample: Sample, pairs: Iterable[Pair]) -> list[float]:
        """What each pair adds to the evidence against the suite."""
        readings, weight = self.read(pairs), sample.case.weight
        if self.limit is None:
            return [weight * (high - low) if abs(high - low) > ROUNDING else 0 for high, low in readings]
        return [(high - low) / (high + low) if high + low else 0 for high, low in readings]


def typical(samples: Sequence[Sample], measure: Measure, side: SideName) -> float | None:
    """The mean of the cases' medians."""
    medians = [value for sample in samples if (value := measure.median(sample.trials(side))) is not None]
    return fmean(medians) if medians else None


def variance(values: Sequence[float]) -> float:
    """That of `statistics` uses exact fractions, which is too slow for simulated runs."""
    centre = fmean(values)
    return sum((each - centre) ** 2 for each in values) / (len(values) - 1)


def cost_measure(sample: Sample) -> Measure:
    return COST if COST.paired(sample.pairs) else TOKENS


def comparisons(sample: Sample, gates: Gates) -> list[Comparison]:
    """The ways in which this case is compared with base."""
    found = [Comparison(SCORE), *(Comparison(exercising(what)) for what in lost_in(sample))]
    trials = (trial for pair in sample.pairs for trial in pair if not trial.remembered)
    if sample.critical and any(trial.score != trial.passed for trial in trials):
        # A failed check need not show in the score, as when the pull request adds it.
        found.append(Comparison(PASSED))
    if sample.case.added:
        return found
    if gates.max_cost_increase is not None:
        found.append(Comparison(cost_measure(sample), gates.max_cost_increase))
    if gates.max_latency_increase is not None:
        found.append(Comparison(LATENCY, gates.max_latency_increase))
    return found
