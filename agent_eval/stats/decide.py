"""From trials to findings: the gates `critical`, `score`, `regression`, `cost`, `latency` and `error`."""

from collections.abc import Sequence
from random import Random

from agent_eval.core.results import Measurement
from agent_eval.core.trial import CaseKey
from agent_eval.stats import thresholds
from agent_eval.stats.design import Draw, SuiteDesign
from agent_eval.stats.findings import error_causes, suite_findings, unknown_cost
from agent_eval.stats.samples import Sample, SuiteSample
from agent_eval.stats.sensitivity import sensitivity
from agent_eval.stats.sequential import SequentialTest
from agent_eval.stats.summaries import case_result, gate_rows


def decide(suites: Sequence[SuiteDesign], draw: Draw) -> Measurement:
    """The first draw is the screening round. The same trials always give the same draws and result."""
    running = _running(suites)
    sequential = SequentialTest(running, draw)
    sequential.run()
    head_completed = not any(error_causes(suite, "head") for suite in running)
    measurement = Measurement(evaluated=any(suite.samples for suite in running))
    for suite in running:
        cost_error = unknown_cost(suite, head_completed=head_completed)
        findings = [
            *suite_findings(suite, sequential, head_completed=head_completed),
            *filter(None, [cost_error]),
        ]
        measurement.findings.extend(findings)
        failed = {finding.gate for finding in findings}
        measurement.gates.extend(gate_rows(suite, failed, cost_unknown=cost_error is not None))
        reported = thresholds.must_complete(suite) + [s for s in suite.sampled if not s.errored]
        measurement.cases.extend(case_result(sample, sequential) for sample in reported)
        measurement.sensitivity.append(sensitivity(suite, sequential))
    return measurement


def draw_ahead(suites: Sequence[SuiteDesign], draw: Draw) -> set[CaseKey]:
    """Draws what `decide` is likely to want for these cases once it sees them among the others.
    Returns the cases that could not be completed."""
    running = _running(suites)
    SequentialTest(running, draw).run_cases_alone()
    return {sample.case.key for suite in running for sample in suite.samples if sample.errored}


def _running(suites: Sequence[SuiteDesign]) -> list[SuiteSample]:
    return [
        SuiteSample(
            suite.name,
            suite.gates,
            samples=[Sample(case) for case in suite.cases if not case.skipped],
            skipped=_skipped(suite),
        )
        for suite in suites
    ]


def _skipped(suite: SuiteDesign) -> list[Sample]:
    """The order is the same in each run, so that a cache serves them."""
    samples = [Sample(case) for case in suite.cases if case.skipped and case.known_failing is None]
    return Random(0).sample(samples, len(samples))
