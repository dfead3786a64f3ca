"""The trials of a run so far."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from agent_eval.core.gates import Gates
from agent_eval.core.trial import NOT_RUN, Pair, SideName, Trial
from agent_eval.stats.design import CaseDesign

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
    replaced: list[Pair] = field(default_factory=list)
    """The pairs that had an error and were drawn again."""
    errored: int = 0
    """How many of `pairs` could not be completed."""

    def add(self, pairs: Sequence[Pair], replaced: Sequence[Pair], *, in_rounds: bool) -> None:
        self.pairs += pairs
        self.replaced += replaced
        if in_rounds:
            self.rounds += pairs
        self.errored += sum(not is_complete(pair) for pair in pairs)

    def trials(self, side: SideName) -> list[Trial]:
        """Every trial that ran, those of the replaced pairs included."""
        trials = [getattr(pair, side) for pair in self.pairs + self.replaced]
        return [trial for trial in trials if trial.error != NOT_RUN.error] if self.errored else trials

    def has_errors(self, side: SideName) -> bool:
        """Whether this side has errors that no redraw could replace."""
        errors = (getattr(pair, side).error for pair in self.pairs)
        return self.errored > 0 and any(error not in (None, NOT_RUN.error) for error in errors)

    def completed(self, side: SideName) -> list[Trial]:
        return [trial for trial in self.trials(side) if trial.error is None]

    @property
    def stalled(self) -> bool:
        """More trials would most likely only bring more errors."""
        if not self.errored:
            return False
        return 2 * self.errored > len(self.pairs) or not any(map(is_complete, self.pairs[-OUTAGE_PAIRS:]))

    @property
    def head_stalled(self) -> bool:
        return self.errored > 0 and any(pair.head.error is not None for pair in self.pairs)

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
    skipped: list[Sample] = field(default_factory=list)
    """These join `samples` if the floor needs them."""

    @property
    def existing(self) -> list[Sample]:
        """The cases that base has too, and that the change concerns."""
        return [sample for sample in self.samples if not sample.case.added and not sample.case.skipped]


def round_size(samples: Sequence[Sample]) -> int:
    """Pairs a case in one further round: half a screening round, and more where cases are few."""
    return max((min(sample.case.trials for sample in samples) + 1) // 2, 8 // (len(samples) + 1))


def rounds_exhausted(samples: Sequence[Sample]) -> bool:
    """Whether these cases have had all the further rounds that one question is worth."""
    further = max(len(sample.rounds) - sample.case.trials for sample in samples)
    return further >= 10 * round_size(samples)
