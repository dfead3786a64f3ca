"""The trials of a run so far, and the redraws of pairs that had an error."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from agent_eval.core.gates import Gates
from agent_eval.core.trial import NOT_RUN, CaseKey, Pair, SideName, Trial
from agent_eval.stats.design import CaseDesign, Draw, DrawAlone, Level

# Differences below this are rounding, as between 0.1 + 0.2 and 0.3.
ROUNDING = 1e-9
OUTAGE_PAIRS = 3
SIDES: tuple[SideName, SideName] = ("base", "head")

MOST_REDRAWS = 7
# A case is given up after this many errored pairs in a row, and a run after that many with no other result.
CASE_ERRORS_IN_A_ROW = 6
RUN_ERRORS_IN_A_ROW = 20


def is_complete(pair: Pair) -> bool:
    return pair.base.error is None and pair.head.error is None


@dataclass(eq=False)
class Sample:
    """One case and its trials. Where head ran alone, a pair's base is a stand-in made from memory."""

    case: CaseDesign
    pairs: list[Pair] = field(default_factory=list)
    rounds: list[Pair] = field(default_factory=list)
    """The pairs drawn for the whole suite. Only these go into its means: the others were drawn
    because the case looked bad, so counting them would make head look better."""
    replaced: list[Pair] = field(default_factory=list)
    """The pairs that had an error and were drawn again."""
    errored: int = 0
    """How many of `pairs` could not be completed."""
    stands_for: float = 1
    """Above 1 for a skipped case that represents others, which were not drawn."""
    check_failed: bool = False
    """Base had an error when it ran to check memory."""
    ties: bool = False
    """It was selected, and replayed unchanged. It counts as a change of 0, as it would without a cache."""
    drift: float | None = None
    """If memory was dropped: how much higher base scores now."""

    @property
    def weight(self) -> float:
        return self.case.weight * self.stands_for

    @property
    def fresh(self) -> list[Pair]:
        return [pair for pair in self.pairs if not pair.base.remembered]

    @property
    def rests_on_memory(self) -> bool:
        """Whether all that is known of base is remembered."""
        return bool(self.case.remembered) and all(pair.base.remembered for pair in self.pairs)

    @property
    def even_pairs(self) -> list[Pair]:
        """Without the trials that head ran alone after a miss. Base had no such second chance."""
        if not self.case.remembered:
            return self.pairs
        first, later = self.pairs[: self.case.trials], self.pairs[self.case.trials :]
        return first + [pair for pair in later if not pair.base.remembered]

    def stand_in(self, number: int) -> Trial:
        """Each pair of the first round gets its own part of the remembered trials, and their mean score."""
        parts = min(self.case.trials, len(self.case.remembered))
        part = self.case.remembered[number % parts :: parts]
        return replace(part[0], score=fmean([trial.score for trial in part])) if part[1:] else part[0]

    def in_rounds(self, side: SideName) -> list[Trial]:
        """For base, remembered trials count only until there is a fresh round."""
        trials: list[Trial] = [getattr(pair, side) for pair in self.rounds]
        return [trial for trial in trials if not trial.remembered] or trials

    def trials(self, side: SideName) -> list[Trial]:
        """Every trial that ran, those of the replaced pairs included. Remembered ones only if none ran."""
        trials = [getattr(pair, side) for pair in self.pairs + self.replaced]
        if side == "base" and self.case.remembered:
            trials = [trial for trial in trials if not trial.remembered] or list(self.case.remembered)
        return [trial for trial in trials if trial.error != NOT_RUN.error] if self.errored else trials

    def has_errors(self, side: SideName) -> bool:
        """Whether this side has errors that no redraw could replace."""
        errors = (getattr(pair, side).error for pair in self.pairs)
        return self.errored > 0 and any(error not in (None, NOT_RUN.error) for error in errors)

    def completed(self, side: SideName) -> list[Trial]:
        return [trial for trial in self.trials(side) if trial.error is None]

    @property
    def keeps_erroring(self) -> bool:
        """More trials would most likely only bring more errors."""
        if not self.errored:
            return False
        return 2 * self.errored > len(self.pairs) or not any(map(is_complete, self.pairs[-OUTAGE_PAIRS:]))

    @property
    def head_errored(self) -> bool:
        return self.errored > 0 and any(pair.head.error is not None for pair in self.pairs)

    @property
    def critical(self) -> bool:
        return self.case.critical and self.case.known_failing is None

    @property
    def fails_critical(self) -> bool:
        return self.critical and not all(trial.passed for trial in self.completed("head"))


@dataclass(eq=False)
class SuiteSample:
    name: str | None
    gates: Gates
    samples: list[Sample]
    """The cases that the change concerns."""
    skipped: list[Sample] = field(default_factory=list)
    """The others that count for the floor, in random order. No other gate judges them."""
    unchanged: list[Sample] = field(default_factory=list)
    """Those that a replay shows the change not to reach. They only count for means."""
    levels: Sequence[Level] = ()

    @property
    def existing(self) -> list[Sample]:
        """The cases that base has too."""
        return [sample for sample in self.samples if not sample.case.added]

    @property
    def tied(self) -> list[Sample]:
        return [sample for sample in self.unchanged if sample.ties]

    @property
    def sampled(self) -> list[Sample]:
        """The skipped cases that were drawn."""
        return [sample for sample in self.skipped if sample.pairs]

    @property
    def with_results(self) -> list[Sample]:
        return self.samples + self.unchanged + self.sampled

    def reweigh_sampled(self) -> None:
        if sampled := self.sampled:
            whole, part = (sum(each.case.weight for each in cases) for cases in (self.skipped, sampled))
            for sample in sampled:
                sample.stands_for = whole / part


def round_size(samples: Sequence[Sample]) -> int:
    """Pairs a case in one further round: half a screening round, and more where cases are few."""
    return max((min(sample.case.trials for sample in samples) + 1) // 2, 8 // (len(samples) + 1))


def rounds_exhausted(samples: Sequence[Sample]) -> bool:
    """Whether these cases have had all the further rounds that one question is worth."""
    further = max(len(sample.rounds) - sample.case.trials for sample in samples)
    return further >= 10 * round_size(samples)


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

    def join_sample(self, *, in_rounds: bool) -> None:
        self.sample.pairs += self.pairs
        self.sample.replaced += self.replaced
        if in_rounds:
            self.sample.rounds += self.pairs
        self.sample.errored += sum(not is_complete(pair) for pair in self.pairs)

    def _is_usable(self, pair: Pair) -> bool:
        return is_complete(pair) or (pair.head.error is None and self.sample.has_errors("base"))


def _errors(pair: Pair) -> tuple[bool, bool]:
    return pair.head.error is not None, pair.base.error is not None


class Redraws:
    """Draws a whole pair again, so that the sides stay interleaved and have equal numbers of trials."""

    def __init__(self, draw: Draw, draw_head: DrawAlone | None = None) -> None:
        self._draw, self._draw_head = draw, draw_head
        self._drawn = self._completed = 0
        self._stopped = False

    def draw(self, wanted: Mapping[Sample, int], *, from_memory: bool = False) -> dict[Sample, Batch]:
        """With `from_memory`, head runs alone where base is remembered. A redraw is always a fresh pair."""
        batches = {sample: Batch(sample) for sample in wanted}
        for redraws in range(MOST_REDRAWS + 1):
            self._add(batches, wanted, from_memory=from_memory and not redraws)
            wanted = {
                sample: count
                for sample in wanted
                if (count := len(batches[sample].missing()))
                and (not redraws or batches[sample].errors_in_a_row < CASE_ERRORS_IN_A_ROW)
            }
            if not wanted or self._stopped or (not self._completed and self._drawn >= RUN_ERRORS_IN_A_ROW):
                break
        return batches

    def _pairs(self, wanted: Mapping[Sample, int], *, from_memory: bool) -> dict[CaseKey, Sequence[Pair]]:
        alone = {s.case.key: s for s in wanted if from_memory and s.case.remembered}
        paired = {s.case.key: count for s, count in wanted.items() if s.case.key not in alone}
        drawn = dict(self._draw(paired)) if paired else {}
        if alone:
            assert self._draw_head
            for key, heads in self._draw_head({key: wanted[s] for key, s in alone.items()}).items():
                drawn[key] = [Pair(alone[key].stand_in(number), head) for number, head in enumerate(heads)]
        return drawn

    def _add(
        self, batches: Mapping[Sample, Batch], wanted: Mapping[Sample, int], *, from_memory: bool
    ) -> None:
        drawn = self._pairs(wanted, from_memory=from_memory)
        for sample, count in wanted.items():
            pairs = list(drawn[sample.case.key])
            if len(pairs) != count:
                raise ValueError(f"Asked for {count} pairs of {sample.case.key.id} and got {len(pairs)}.")
            self._drawn += count
            self._completed += sum(map(is_complete, pairs))
            self._stopped = self._stopped or any(NOT_RUN in pair for pair in pairs if not is_complete(pair))
            batches[sample].add(pairs)
