"""Runs trials on a suite's threads, within its limit, and again where they error."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from agent_eval.checks.questions import Reuse
from agent_eval.config.suites import EffectiveCase
from agent_eval.core.trial import Trial
from agent_eval.run.trials.suite_runner import SuiteRunner
from agent_eval.run.trials.trial_runner import TrialRunner

REDRAWS = 3
# After this many errors with no other result, the agent is down, and redraws would only cost time.
ERRORS_IN_A_ROW = 20

Around = Callable[[Callable[[], Trial]], Trial]
"""Is called on a job's thread, with the function that runs it."""

_log = logging.getLogger(__name__)


class Job(NamedTuple):
    entry: EffectiveCase
    runner: TrialRunner
    redraws: int = 0
    """Its trial has an error only if so many more had one too."""
    reuse: Reuse | None = None
    replays: Trial | None = None
    """An earlier trial, whose recording answers for as long as the requests are the same."""
    is_recorded: bool = False


class Scheduler:
    def __init__(self) -> None:
        self._errors_in_a_row = 0
        self._lock = threading.Lock()

    def run(
        self, suite: SuiteRunner, jobs: Sequence[Job], around: Around | None = None
    ) -> Iterator[tuple[int, Trial]]:
        """Starts the jobs in order, and gives each one's index and trial as it ends."""
        calls = [partial(self._trial, suite, job) for job in jobs]
        return suite.pool.run([partial(around, call) for call in calls] if around else calls)

    def _trial(self, suite: SuiteRunner, job: Job) -> Trial:
        redraws = job.redraws
        while True:
            with suite.free_places:
                run = partial(job.runner.trial, job.entry, job.reuse)
                trial = suite.recordings.run(job.replays, job.is_recorded, run)
                if trial.went_live and suite.judging and (mistake := suite.judging.mistake_in(job.entry)):
                    trial = Trial(error=suite.session.secrets.mask(mistake))
            with self._lock:
                self._errors_in_a_row = 0 if trial.error is None else self._errors_in_a_row + 1
            is_hopeless = self._errors_in_a_row >= ERRORS_IN_A_ROW or suite.session.stopping.is_set()
            if trial.error is None or not redraws or is_hopeless:
                return trial
            _log.debug("Redrawing %s after: %s", job.entry.case.id, trial.error)
            redraws, job = redraws - 1, job._replace(replays=None)
