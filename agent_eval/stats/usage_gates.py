"""The findings of the gates `cost` and `latency`."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Literal

from agent_eval.core.finding import Finding
from agent_eval.core.text import count
from agent_eval.core.trial import SideName
from agent_eval.stats.measures import COST, LATENCY, TOKENS, Comparison, Measure, cost_measure
from agent_eval.stats.samples import ROUNDING, Sample, Suite
from agent_eval.stats.sequential import SequentialTest
from agent_eval.stats.wording import BASE_ALONE, named

UsageGate = Literal["cost", "latency"]
ABSOLUTE = {"cost": (COST, "max_cost_usd"), "latency": (LATENCY, "max_latency_ms")}
REPORT_COST = "Have the agent report `cost_usd`, or give its model a `price`."


def typical(samples: Sequence[Sample], measure: Measure, side: SideName) -> float | None:
    """The mean of the cases' medians."""
    medians = [value for sample in samples if (value := measure.median(sample.trials(side))) is not None]
    return fmean(medians) if medians else None


def _rise(samples: Sequence[Sample], comparison: Comparison) -> str:
    measure = comparison.measure
    base, head = (typical(samples, measure, side) or 0 for side in ("base", "head"))
    share = f" ({head / base - 1:+.0%})" if base else ""
    return (
        f"went from {measure.show(base)} to {measure.show(head)} a trial{share}, "
        f"and `max_{measure.gate}_increase` allows {comparison.limit:+.0%}."
    )


def _case_messages(sample: Sample, suite: Suite, inquiry: SequentialTest, gate: UsageGate) -> Iterator[str]:
    subject = f"The median {gate} of `{sample.case.key.id}`"
    if test := inquiry.confirmed(sample, gate):
        yield f"{subject} {_rise([sample], test.comparison)}"
    measure, key = ABSOLUTE[gate]
    limit = getattr(suite.gates, key)
    if limit is None:
        return
    head = measure.median(sample.trials("head"))
    if head is not None and head > limit * (1 + ROUNDING):
        yield f"{subject} is {measure.show(head)} on head, above the `{key}` of {measure.show(limit)}."


def _suite_messages(suite: Suite, inquiry: SequentialTest, gate: UsageGate) -> Iterator[str]:
    for measure, test in inquiry.suite_tests[suite].items():
        if measure.gate == gate and test.confirmed:
            samples = inquiry.compared(suite, measure)
            over = test.comparison.over_limit(samples) or samples
            where = f"In {len(over):,} of {count(len(samples), 'case')}"
            yield f"{where}, {gate} {_rise(over, test.comparison)}"


def findings(suite: Suite, inquiry: SequentialTest, gate: UsageGate) -> Iterator[Finding]:
    for sample in suite.samples:
        if message := " ".join(_case_messages(sample, suite, inquiry, gate)):
            yield Finding(
                gate=gate, suite=suite.name, case=sample.case.key.id, message=message, acceptable=True
            )
    if message := " ".join(_suite_messages(suite, inquiry, gate)):
        yield Finding(gate=gate, suite=suite.name, message=message, acceptable=True)


def _lost(samples: Sequence[Sample], measure: Measure) -> list[Sample]:
    """The cases for which head has stopped reporting what base reports."""

    def share(sample: Sample, side: SideName) -> float:
        trials = sample.completed(side)
        return len(measure.values(trials)) / len(trials)

    shares = {s: (share(s, "base"), share(s, "head")) for s in samples}
    base_total, head_total = (sum(pair[side] for pair in shares.values()) for side in (0, 1))
    # Where base leaves gaps too, a gap on head is chance, unless most of the figures are gone.
    if any(0 < base < 1 for base, _ in shares.values()) and head_total > base_total / 2:
        return []
    return [sample for sample, (base, head) in shares.items() if head < base / 2]


def unknown_cost(suite: Suite, *, head_is_sound: bool) -> Finding | None:
    """An error where the cost gate has been asked for, or used to work, and cannot be judged."""
    gates = suite.gates

    def error(cause: str, samples: Sequence[Sample], fix: str) -> Finding:
        return Finding(gate="error", suite=suite.name, message=f"{cause} {named(samples)}.", fix=fix)

    if gates.max_cost_usd is not None:
        heads = {sample: sample.completed("head") for sample in suite.samples}
        if unknown := [s for s, head in heads.items() if head and 2 * len(COST.values(head)) <= len(head)]:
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
    finding.acceptable = head_is_sound
    return finding
