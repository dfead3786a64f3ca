"""From trials to findings: the gates `critical`, `score`, `regression`, `cost`, `latency` and `error`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random

from agent_eval.core.finding import Finding
from agent_eval.core.results import Measurement
from agent_eval.core.text import count
from agent_eval.core.trial import CaseKey, Pair
from agent_eval.stats import thresholds
from agent_eval.stats.decline import decline
from agent_eval.stats.design import CaseDesign, Draw, DrawAlone, SuiteDesign
from agent_eval.stats.errors import error_causes, trial_errors, unknown_cost
from agent_eval.stats.findings import suite_findings
from agent_eval.stats.samples import Sample, SuiteSample
from agent_eval.stats.sensitivity import sensitivity
from agent_eval.stats.sequential import SequentialTest
from agent_eval.stats.summaries import case_result, gate_rows

MOST_EXTRA_TRIALS = 3


@dataclass(frozen=True)
class Judgement:
    """All that a verdict needs, without the figures of the report."""

    sequential: SequentialTest
    findings: dict[SuiteSample, list[Finding]]
    notes: list[str]


def decide(
    suites: Sequence[SuiteDesign],
    draw: Draw,
    draw_head: DrawAlone | None = None,
    draw_base: DrawAlone | None = None,
) -> Measurement:
    """The first draw is the screening round. The same trials always give the same draws and result."""
    return summarize(judge(suites, draw, draw_head, draw_base))


def judge(
    suites: Sequence[SuiteDesign], draw: Draw, draw_head: DrawAlone | None, draw_base: DrawAlone | None
) -> Judgement:
    running = _running(suites)
    sequential = SequentialTest(running, draw, draw_head, draw_base)
    sequential.run()
    head_completed = not any(error_causes(suite, "head") for suite in running)
    judgement = Judgement(sequential, {}, [])
    for suite in running:
        findings = [*suite_findings(suite, sequential), *trial_errors(suite, head_completed=head_completed)]
        if cost_error := unknown_cost(suite, head_completed=head_completed):
            findings.append(cost_error)
        declined = _decline(suite, sequential, findings)
        if isinstance(declined, str):
            judgement.notes.append(declined)
        elif declined:
            findings.append(declined)
        judgement.findings[suite] = [each.model_copy(update={"suite": suite.name}) for each in findings]
    return judgement


def summarize(judgement: Judgement) -> Measurement:
    sequential = judgement.sequential
    measurement = Measurement(evaluated=any(suite.with_results for suite in judgement.findings))
    measurement.notes.extend(judgement.notes)
    for suite, findings in judgement.findings.items():
        measurement.findings.extend(findings)
        measurement.gates.extend(gate_rows(suite, findings))
        for_the_floor = [sample for sample in suite.unchanged + suite.sampled if not sample.errored]
        reported = thresholds.must_complete(suite) + for_the_floor
        measurement.cases.extend(case_result(sample, sequential) for sample in reported)
        measurement.stale.update(sample.case.key for sample in suite.samples if sample.drift is not None)
        if suite.samples or not suite.unchanged:
            measurement.sensitivity.append(sensitivity(suite, sequential))
    if measurement.stale:
        measurement.notes.append(
            f"For {count(len(measurement.stale), 'case')}, new trials of base disagreed with the remembered "
            "ones, and took their place."
        )
    return replace(measurement, alpha_left=sequential.budget.left)


def _decline(
    suite: SuiteSample, sequential: SequentialTest, found: Sequence[Finding]
) -> Finding | str | None:
    # Accepting a drop of the whole suite sets the new level anyway.
    if not suite.levels or any(each.gate == "regression" and not each.case for each in found):
        return None
    counted = [
        sample
        for sample in suite.existing
        if not (sample.errored or sample.case.known_failing or sequential.confirmed(sample, "regression"))
        # Where base itself is now under its record, so are the earlier commits.
        and (sample.drift or 0) >= 0
    ]
    return decline(suite, counted, sequential.budget)


def draw_ahead(
    suites: Sequence[SuiteDesign],
    draw: Draw,
    draw_head: DrawAlone | None = None,
    draw_base: DrawAlone | None = None,
) -> set[CaseKey]:
    """Draws what `decide` is likely to want for these cases once it sees them among the others.
    Returns the cases that could not be completed."""
    running = _running(suites)
    SequentialTest(running, draw, draw_head, draw_base).run_cases_alone()
    return {sample.case.key for suite in running for sample in suite.samples if sample.errored}


def _running(suites: Sequence[SuiteDesign]) -> list[SuiteSample]:
    return [
        SuiteSample(
            suite.name,
            suite.gates,
            samples=_reached(suite),
            unchanged=[_unchanged(case) for case in suite.cases if case.unchanged],
            skipped=_skipped(suite),
            levels=suite.levels,
        )
        for suite in suites
    ]


def _reached(suite: SuiteDesign) -> list[Sample]:
    """They get the trials that the unchanged cases saved, so that a smaller drop shows."""
    cases = [case for case in suite.cases if not (case.skipped or case.unchanged)]
    saved = sum(case.trials for case in suite.cases if case.unchanged)
    more = min(MOST_EXTRA_TRIALS, saved // len(cases)) if cases else 0
    return [Sample(replace(case, trials=case.trials + more)) for case in cases]


def _unchanged(case: CaseDesign) -> Sample:
    """Like memory, its pairs do not decide a missed floor: fresh ones are drawn for that."""
    pairs = [Pair(replace(base, remembered=True), head) for base, head in case.unchanged]
    own = replace(case, skipped=True, trials=len(pairs), remembered=[pair.base for pair in pairs])
    return Sample(own, pairs, list(pairs), ties=not case.skipped)


def _skipped(suite: SuiteDesign) -> list[Sample]:
    """The order is the same in each run, so that a cache serves them."""
    samples = [
        Sample(case)
        for case in suite.cases
        if case.skipped and not case.unchanged and case.known_failing is None
    ]
    return Random(0).sample(samples, len(samples))
