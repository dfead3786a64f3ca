"""What only base exercises is confirmed like a drop in score."""

from agent_eval.core.transcript import Transcript
from agent_eval.core.trial import Exercised, Trial
from tests.stats.scripted import BAD, OK, Judged, case, many

SAID = Trial.of(Transcript.of("answer", 10), True, 1, exercised=(Exercised("reply", "1"),))


def half_the_time(random):
    return SAID if random.random() < 0.5 else OK


def test_a_loss_is_confirmed_and_can_be_accepted():
    assert Judged(case("a", SAID, OK), *many(5)).found == [("regression", "a", True)]


def test_a_gain_costs_no_further_trials():
    judged = Judged(case("a", OK, SAID))
    assert (judged.found, judged.calls) == ([], 4)


def test_a_case_that_got_worse_has_only_that_finding():
    assert [each.kind for each in Judged(case("a", SAID, BAD), *many(5)).findings] == ["case-worse"]


def test_noise_on_both_sides_rarely_blocks():
    runs = (Judged(*many(10, half_the_time, half_the_time), seed=seed) for seed in range(100))
    assert sum(bool(run.findings) for run in runs) <= 2
