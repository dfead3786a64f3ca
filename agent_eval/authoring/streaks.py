"""What it takes to say that a case tells two versions apart."""

from agent_eval.config.suites import CaseInForce
from agent_eval.core.trial import Trial
from agent_eval.run.trial_runner import TrialRunner
from agent_eval.runtime.session import Session

# A case that ignores the difference does both by chance at most once in 4,000, whatever its pass rate.
PASSES, FAILURES = 10, 4


def streak(
    runner: TrialRunner, entry: CaseInForce, session: Session, *, passing: bool, length: int
) -> list[Trial]:
    """Runs trials one by one, up to the first that errors or goes the other way."""
    trials: list[Trial] = []
    while len(trials) < length and unbroken(trials, passing=passing):
        session.stop_if_asked()
        trials.append(runner.trial(entry))
    return trials


def unbroken(trials: list[Trial], *, passing: bool) -> bool:
    return all(trial.error is None and trial.passed == passing for trial in trials)
