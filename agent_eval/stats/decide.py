"""From trials to findings: the gates `critical`, `score`, `regression`, `cost`, `latency` and `error`."""

from collections.abc import Sequence

from agent_eval.core.results import Measurement
from agent_eval.core.trial import CaseKey
from agent_eval.stats import score_gates, trial_errors, usage_gates
from agent_eval.stats.case_results import case_result
from agent_eval.stats.design import Draw, SuiteDesign
from agent_eval.stats.rows import rows
from agent_eval.stats.samples import Sample, Suite
from agent_eval.stats.sensitivity import sensitivity
from agent_eval.stats.sequential import SequentialTest


def decide(suites: Sequence[SuiteDesign], draw: Draw) -> Measurement:
    """The first draw is the screening round. The same trials always give the same draws and decision."""
    running = _running(suites)
    inquiry = SequentialTest(running, draw)
    inquiry.run()
    head_is_sound = not any(trial_errors.causes(suite, "head") for suite in running)
    decision = Measurement(evaluated=any(suite.samples for suite in running))
    for suite in running:
        unknown_cost = usage_gates.unknown_cost(suite, head_is_sound=head_is_sound)
        on_scores = [
            *score_gates.critical(suite, inquiry),
            *score_gates.score(suite),
            *score_gates.regression(suite, inquiry),
        ]
        findings = [
            *(on_scores or score_gates.nothing_passed(suite)),
            *trial_errors.more_on_head(suite, inquiry.error_tests[suite]),
            *usage_gates.findings(suite, inquiry, "cost"),
            *usage_gates.findings(suite, inquiry, "latency"),
            *trial_errors.findings(suite, head_is_sound=head_is_sound),
            *([unknown_cost] if unknown_cost else []),
        ]
        decision.findings.extend(findings)
        failed = {finding.gate for finding in findings}
        decision.gates.extend(rows(suite, failed, cost_unknown=unknown_cost is not None))
        decision.cases.extend(case_result(sample, inquiry) for sample in suite.samples)
        decision.sensitivity.append(sensitivity(suite, inquiry))
    return decision


def draw_ahead(suites: Sequence[SuiteDesign], draw: Draw) -> set[CaseKey]:
    """Draws what `decide` is likely to want for these cases once it sees them among the others.
    Returns the cases that could not be completed."""
    running = _running(suites)
    SequentialTest(running, draw).run_cases_alone()
    return {sample.case.key for suite in running for sample in suite.samples if sample.errored}


def _running(suites: Sequence[SuiteDesign]) -> list[Suite]:
    return [
        Suite(
            suite.name,
            suite.gates,
            samples=[Sample(case) for case in suite.cases if not case.skipped],
            skipped=[Sample(case) for case in suite.cases if case.skipped],
        )
        for suite in suites
    ]
