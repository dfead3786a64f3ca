"""`compare` confirms a gain as it confirms a drop."""

from random import Random

from agent_eval.core.gates import Gates
from agent_eval.core.trial import CaseKey, Pair, Trial
from agent_eval.stats.both_ways import decide_both_ways
from agent_eval.stats.design import CaseDesign, SuiteDesign
from tests.stats.scripted import BAD, CRASH, OK


def compared(seed, base, head):
    """Whether head is better and whether it is worse, for ten cases with these pass rates."""
    random = Random(seed)

    def trial(rate):
        return Trial(passed=(passed := random.random() < rate), score=float(passed))

    def draw(counts):
        return {key: [Pair(trial(base), trial(head)) for _ in range(count)] for key, count in counts.items()}

    cases = [CaseDesign(CaseKey(None, str(number)), trials=2) for number in range(10)]
    result = decide_both_ways([SuiteDesign(None, Gates(min_score=0), cases)], draw)
    return result.gained, bool(result.findings)


def test_noise_is_seldom_a_gain_or_a_drop():
    better, worse = map(sum, zip(*(compared(seed, 0.7, 0.7) for seed in range(60)), strict=True))
    assert better <= 3 and worse <= 3


def test_a_large_difference_is_confirmed_in_its_own_direction():
    assert {compared(seed, 0.2, 0.9) for seed in range(5)} == {(True, False)}
    assert {compared(seed, 0.9, 0.2) for seed in range(5)} == {(False, True)}


def test_a_gain_whose_trials_cannot_be_completed_is_an_error():
    drawn = []

    def draw(counts):
        drawn.extend(counts.values())
        head = OK if sum(drawn) <= 4 else CRASH
        return {key: [Pair(BAD, head)] * count for key, count in counts.items()}

    result = decide_both_ways([SuiteDesign(None, Gates(), [CaseDesign(CaseKey(None, "a"), 2)])], draw)
    assert not result.gained
    assert [(each.gate, each.kind) for each in result.findings] == [("error", "unfinished")]
