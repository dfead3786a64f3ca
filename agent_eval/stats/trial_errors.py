"""The findings for trials that ended in an error."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import get_args

from agent_eval.core.finding import MORE_ERRORS, Finding
from agent_eval.core.text import count
from agent_eval.core.trial import NOT_RUN, SideName
from agent_eval.stats.rate_tests import ErrorRateTest
from agent_eval.stats.samples import Sample, Suite
from agent_eval.stats.wording import BASE_ALONE, MOST_NAMED, named


def causes(suite: Suite, side: SideName) -> dict[str, Counter[Sample]]:
    """Each distinct message, with the trials of each case that it ended. Redrawn errors are left out
    where the case was completed in the end."""
    found: dict[str, Counter[Sample]] = defaultdict(Counter)
    for sample in suite.samples:
        for trial in sample.trials(side) if sample.has_errors(side) else ():
            if trial.error is not None:
                found[trial.error][sample] += 1
    return found


def _describe(side: SideName, cause: str, trials: Counter[Sample]) -> str:
    return f"{count(trials.total(), 'trial')} of {named(list(trials))} errored on {side}: {cause}"


def more_on_head(suite: Suite, test: ErrorRateTest) -> Iterator[Finding]:
    """Redraws must not hide a change that makes the agent crash or hang now and then."""
    samples = [sample for sample in suite.samples if not sample.stalled]
    base, head = (
        [
            (sample, trial.error)
            for sample in samples
            for trial in sample.trials(side)
            if trial.error is not None
        ]
        for side in get_args(SideName)
    )
    if not test.confirmed or not head:
        return
    trials = count(sum(len(sample.trials("head")) for sample in samples), "trial")
    affected = [sample for sample, _ in Counter(sample for sample, _ in head).most_common()]
    commonest = Counter(cause for _, cause in head).most_common(1)[0][0]
    yield Finding(
        gate="regression",
        suite=suite.name,
        message=f"{MORE_ERRORS}: {len(head):,} of {trials}, against {len(base):,} on base, "
        f"in {named(affected)}. The most common error:\n{commonest}",
        fix="Find what in this change makes the agent crash or time out.",
        acceptable=not any(sample.critical for sample in affected),
    )


def findings(suite: Suite, *, head_is_sound: bool) -> Iterator[Finding]:
    if unfinished := [s for s in suite.samples if s.errored and any(NOT_RUN in pair for pair in s.pairs)]:
        message = f"The run stopped before it finished {named(unfinished)}."
        yield Finding(gate="error", suite=suite.name, message=message)
    for cause, trials in causes(suite, "head").items():
        case = next(iter(trials)).case.key.id if len(trials) == 1 else None
        yield Finding(gate="error", suite=suite.name, case=case, message=_describe("head", cause, trials))
    # One finding without a case, so that its acceptance holds whichever trials break on the next run.
    on_base = [_describe("base", cause, trials) for cause, trials in causes(suite, "base").items()]
    if len(on_base) > MOST_NAMED:
        on_base[MOST_NAMED:] = [f"Base had {count(len(on_base) - MOST_NAMED, 'other error')}."]
    if on_base:
        yield Finding(
            gate="error",
            suite=suite.name,
            message="\n".join(on_base),
            fix=BASE_ALONE if head_is_sound else None,
            acceptable=head_is_sound,
        )
