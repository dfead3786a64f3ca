"""The findings about errors: trials that could not be completed, and costs that cannot be judged."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from agent_eval.core.crashes import cause_of, signature
from agent_eval.core.finding import Finding
from agent_eval.core.text import count
from agent_eval.core.trial import NOT_RUN, SideName
from agent_eval.stats import thresholds
from agent_eval.stats.measures import COST, TOKENS, Measure, cost_measure
from agent_eval.stats.samples import SIDES, Sample, SuiteSample

MOST_NAMED = 3
BASE_ALONE = "Where base alone is broken, this can be accepted, and head is then judged by itself."
REPORT_COST = "Have the agent report `cost_usd`, or give its model a `price`."


def error_causes(suite: SuiteSample, side: SideName) -> dict[str, Counter[Sample]]:
    """The first text of each distinct error, with the trials of each case that it ended. Redrawn errors
    are left out where the case was completed in the end."""
    found: dict[str, Counter[Sample]] = defaultdict(Counter)
    first: dict[str, str] = {}
    for sample in thresholds.must_complete(suite):
        if not sample.has_errors(side):
            continue
        for trial in sample.trials(side):
            if trial.error is not None:
                found[first.setdefault(signature(trial.error), trial.error)][sample] += 1
    return found


def _describe(side: SideName, cause: str, trials: Counter[Sample]) -> str:
    return f"{count(trials.total(), 'trial')} of {_named(list(trials))} errored on {side}: {cause}"


def more_errors_on_head(suite: SuiteSample, samples: Sequence[Sample]) -> Iterator[Finding]:
    """Redraws must not hide a change that makes the agent crash or hang now and then."""
    base, head = (
        [(s, trial.error) for s in samples for trial in s.trials(side) if trial.error is not None]
        for side in SIDES
    )
    if not head:
        return
    trials = count(sum(len(sample.trials("head")) for sample in samples), "trial")
    affected = [sample for sample, _ in Counter(sample for sample, _ in head).most_common()]
    commonest = Counter(cause for _, cause in head).most_common(1)[0][0]
    yield Finding(
        gate="regression",
        kind="more-errors",
        message=f"Head errors more often than base: {len(head):,} of {trials}, "
        f"against {len(base):,} on base, in {_named(affected)}. The most common error:\n{commonest}",
        fix="Find what in this change makes the agent crash or time out.",
        acceptable=not any(sample.critical for sample in affected),
    )


def trial_errors(suite: SuiteSample, *, head_completed: bool) -> Iterator[Finding]:
    """`head_completed` says that no suite has an error on head which redraws could not replace."""
    unfinished = [s for s in suite.with_results if s.errored and any(NOT_RUN in pair for pair in s.pairs)]
    if unfinished:
        message = f"The run stopped before it finished {_named(unfinished)}."
        yield Finding(gate="error", kind="unfinished", message=message)
    for cause, trials in error_causes(suite, "head").items():
        case = next(iter(trials)).case.key.id if len(trials) == 1 else None
        yield Finding(
            gate="error",
            kind="trial-errors",
            case=case,
            message=_describe("head", cause, trials),
            cause=cause_of(cause),
        )
    # One finding without a case, so that its acceptance holds whichever trials break on the next run.
    causes = error_causes(suite, "base")
    on_base = [_describe("base", cause, trials) for cause, trials in causes.items()]
    if len(on_base) > MOST_NAMED:
        on_base[MOST_NAMED:] = [f"Base had {count(len(on_base) - MOST_NAMED, 'other error')}."]
    if on_base:
        yield Finding(
            gate="error",
            kind="base-errors",
            message="\n".join(on_base),
            cause=cause_of(next(iter(causes))),
            fix=BASE_ALONE if head_completed else None,
            acceptable=head_completed,
        )


def _lost(samples: Sequence[Sample], measure: Measure) -> list[Sample]:
    """The cases for which head has stopped reporting what base reports."""
    base = {s: share for s in samples if (share := measure.share_known(s.completed("base")))}
    if not base:
        return []
    head = {sample: measure.share_known(sample.completed("head")) for sample in samples}
    # Where base leaves gaps too, a gap on head is chance, unless most of the figures are gone.
    if any(share < 1 for share in base.values()) and sum(head.values()) > sum(base.values()) / 2:
        return []
    return [sample for sample, share in base.items() if head[sample] < share / 2]


def unknown_cost(suite: SuiteSample, *, head_completed: bool) -> Finding | None:
    """An error where the cost gate has been asked for, or used to work, and cannot be judged."""
    gates = suite.gates

    def error(cause: str, samples: Sequence[Sample], fix: str) -> Finding:
        return Finding(gate="error", kind="cost-unknown", message=f"{cause} {_named(samples)}.", fix=fix)

    if gates.max_cost_usd is not None:
        heads = {sample: sample.completed("head") for sample in suite.samples}
        if unknown := [s for s, head in heads.items() if head and COST.share_known(head) <= 0.5]:
            return error("`max_cost_usd` is set, but head's cost is unknown for", unknown, REPORT_COST)
    if gates.max_cost_increase is None:
        return None
    ran = [sample for sample in suite.existing if sample.completed("base") and sample.completed("head")]
    if lost := _lost(ran, COST):
        return error("Base reports a cost and head does not, for", lost, REPORT_COST)
    unpriced = [sample for sample in ran if cost_measure(sample) is TOKENS]
    if lost := _lost(unpriced, TOKENS):
        return error("Base reports tokens and head does not, for", lost, "Have the agent report its tokens.")
    unknown = [sample for sample in unpriced if not sample.errored and not TOKENS.paired(sample.pairs)]
    if not unknown or "max_cost_increase" not in gates.model_fields_set:
        return None
    if on_head := [s for s in unknown if not any(m.values(s.trials("head")) for m in (COST, TOKENS))]:
        return error(
            "`max_cost_increase` is set, but neither cost nor tokens are known for", on_head, REPORT_COST
        )
    finding = error("`max_cost_increase` is set, but base's cost is unknown for", unknown, BASE_ALONE)
    finding.acceptable = head_completed
    return finding


def _named(samples: Sequence[Sample]) -> str:
    names = ", ".join(f"`{sample.case.key.id}`" for sample in samples[:MOST_NAMED])
    more = len(samples) - MOST_NAMED
    return f"{names} and {more:,} more" if more > 0 else names
