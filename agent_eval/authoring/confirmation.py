"""The sequential test by which `mutate` and `suggest` confirm that a case tells two versions apart.

The case must pass on the right version and fail on the wrong one. A real agent sometimes slips, so a trial
with the other result does not end the test. It raises the number of trials that are needed.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from agent_eval.core.trial import Trial


@dataclass(frozen=True)
class Requirement:
    passing: bool
    """The expected result. A trial with the other one is a slip."""
    needed: int
    more_per_slip: int
    most_slips: int
    early_slips: int
    """How far the slips may outnumber the expected results."""


# A case that ignores the difference meets both less than once in 3,000, whatever its pass rate.
PASSES = Requirement(passing=True, needed=10, more_per_slip=8, most_slips=4, early_slips=1)
# Most cases ignore most mutants, so a first trial that passes ends this test.
FAILS = Requirement(passing=False, needed=4, more_per_slip=4, most_slips=2, early_slips=0)


@dataclass
class Series:
    """The trials of one case on one version."""

    requirement: Requirement
    run_trial: Callable[[], Trial]
    trials: list[Trial] = field(default_factory=list)
    """Those that completed."""
    error: str | None = None
    """Of a trial whose redraws errored too. It ends the series."""

    @property
    def as_expected(self) -> int:
        return sum(trial.passed == self.requirement.passing for trial in self.trials)

    @property
    def slips(self) -> int:
        return len(self.trials) - self.as_expected

    @property
    def is_confirmed(self) -> bool:
        return self.as_expected >= self.requirement.needed + self.requirement.more_per_slip * self.slips

    @property
    def is_rejected(self) -> bool:
        return self.slips > min(self.requirement.most_slips, self.as_expected + self.requirement.early_slips)

    def run(self, up_to: int | None = None) -> bool:
        """Whether the requirement is met or, with `up_to`, so many trials had the expected result."""
        while self.error is None and not self.is_rejected:
            if self.is_confirmed or (up_to is not None and self.as_expected >= up_to):
                return True
            trial = self.run_trial()
            if trial.error is None:
                self.trials.append(trial)
            self.error = trial.error
        return False

    def __str__(self) -> str:
        verb = "Passes" if self.requirement.passing else "Fails"
        return f"{verb} {self.as_expected} of {len(self.trials)}"
