"""The findings for trials that ended in an error."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from agent_eval.reports.report import Finding
from agent_eval.reports.wording import count
from agent_eval.trials.trial import SideName
from agent_eval.verdict.samples import Sample, Suite
from agent_eval.verdict.wording import BASE_ALONE, MOST_NAMED, named


def causes(suite: Suite, side: SideName) -> dict[str, Counter[Sample]]:
    """Each distinct message, with the trials of each case that it ended."""
    found: dict[str, Counter[Sample]] = defaultdict(Counter)
    for sample in suite.samples:
        for trial in sample.trials(side) if sample.errored else ():
            if trial.error is not None:
                found[trial.error][sample] += 1
    return found


def _describe(side: SideName, cause: str, trials: Counter[Sample]) -> str:
    return f"{count(trials.total(), 'trial')} of {named(list(trials))} errored on {side}: {cause}"


def findings(suite: Suite, *, head_is_sound: bool) -> Iterator[Finding]:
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
