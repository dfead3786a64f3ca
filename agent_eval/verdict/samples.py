"""The trials of a run so far."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from agent_eval.rules.gates import Gates
from agent_eval.trials.trial import Pair, SideName, Trial
from agent_eval.verdict.design import CaseDesign

# Differences below this are rounding, as between 0.1 + 0.2 and 0.3.
ROUNDING = 1e-9
OUTAGE_PAIRS = 3


def is_complete(pair: Pair) -> bool:
    return pair.base.error is None and pair.head.error is None


@dataclass(eq=False)
class Sample:
    """One case and its trials."""

    case: CaseDesign
    pairs: list[Pair] = field(default_factory=list)
    rounds: list[Pair] = field(default_factory=list)
    """The pairs drawn for the whole suite. Only these go into its means: the others were drawn
    because the case looked bad, so counting them would flatter head."""
    errored: int = 0

    def add(self, pairs: Sequence[Pair], *, in_rounds: bool) -> None:
        self.pairs += pairs
        if in_rounds:
            self.rounds += pairs
        self.errored += sum(not is_complete(pair) for pair in pairs)

    def trials(self, side: SideName) -> list[Trial]:
        return [getattr(pair, side) for pair in self.pairs]

    def completed(self, side: SideName) -> list[Trial]:
        return [trial for trial in self.trials(side) if trial.error is None]

    @property
    def stalled(self) -> bool:
        """More trials would most likely only bring more errors."""
        if not self.errored:
            return False
        return 2 * self.errored > len(self.pairs) or not any(map(is_complete, self.pairs[-OUTAGE_PAIRS:]))

    @property
    def critical(self) -> bool:
        return self.case.critical and self.case.known_failing is None

    @property
    def fails_critical(self) -> bool:
        return self.critical and not all(trial.passed for trial in self.completed("head"))


@dataclass(eq=False)
class Suite:
    name: str | None
    gates: Gates
    samples: list[Sample]

    @property
    def existing(self) -> list[Sample]:
        return [sample for sample in self.samples if not sample.case.added]


def round_size(samples: Sequence[Sample]) -> int:
    """Pairs a case in one further round: half a screening round, and more where cases are few."""
    return max((min(sample.case.trials for sample in samples) + 1) // 2, 8 // (len(samples) + 1))


def rounds_exhausted(samples: Sequence[Sample]) -> bool:
    """Whether these cases have had all the further rounds that one question is worth."""
    further = max(len(sample.rounds) - sample.case.trials for sample in samples)
    return further >= 10 * round_size(samples)
