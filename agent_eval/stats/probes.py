"""Whether a probe passes on base and fails on head."""

from collections.abc import Sequence

from agent_eval.stats.betting import Bet
from agent_eval.stats.design import CaseDesign, Draw
from agent_eval.stats.hypothesis_tests import CaseTest
from agent_eval.stats.measures import PASSED, Comparison
from agent_eval.stats.samples import Redraws, Sample

MOST_ALPHA = 0.01


def holds_on_base(sample: Sample) -> bool:
    """Otherwise the draft asks for something that base does not do either."""
    return 2 * sum(pair.base.passed for pair in sample.pairs) > len(sample.pairs)


def try_probes(probes: Sequence[CaseDesign], draw: Draw, alpha_left: float) -> dict[Sample, bool]:
    """Each probe's trials, and whether they confirm it. `alpha_left` is what the cases did not stake."""
    tests = {Sample(probe): CaseTest(Comparison(PASSED), probe.trials) for probe in probes}
    redraws = Redraws(draw)

    def step(wanted: dict[Sample, int]) -> None:
        for sample, batch in redraws.draw(wanted).items():
            batch.join_sample(in_rounds=False)
            tests[sample].observe(batch.pairs)

    def is_open(sample: Sample) -> bool:
        # One failure on base is no reason to stop yet.
        return not sample.keeps_erroring and (
            holds_on_base(sample) or len(sample.pairs) <= sample.case.trials
        )

    step({sample: sample.case.trials for sample in tests})
    suspects = {sample: test for sample, test in tests.items() if test.suspicious(critical=False)}
    for test in suspects.values():
        test.bet = Bet(min(MOST_ALPHA, alpha_left) / len(suspects))
    while wanted := {
        sample: count
        for sample, test in suspects.items()
        if is_open(sample) and (count := test.wanted(critical=False))
    }:
        step(wanted)
    return {sample: test.confirmed and holds_on_base(sample) for sample, test in tests.items()}
