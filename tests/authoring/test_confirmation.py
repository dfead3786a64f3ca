"""The exact error rates of confirming a case for `mutate` and `suggest`."""

from collections import Counter

import pytest

from agent_eval.authoring.confirmation import FAILS, PASSES, Series
from agent_eval.core.trial import Trial


def chance(requirement, pass_rate):
    """Of being confirmed, summed over every order of results."""
    confirmed, open_series = 0, {(0, 0): 1}
    while open_series:
        longer = Counter()
        for (passes, failures), weight in open_series.items():
            series = Series(requirement, None, [Trial(True)] * passes + [Trial(False)] * failures)
            if series.is_confirmed:
                confirmed += weight
            elif not series.is_rejected:
                longer[passes + 1, failures] += weight * pass_rate
                longer[passes, failures + 1] += weight * (1 - pass_rate)
        open_series = longer
    return confirmed


def test_a_case_that_ignores_the_difference_is_rarely_confirmed():
    assert max(chance(PASSES, n / 50) * chance(FAILS, n / 50) for n in range(51)) < 1 / 3000


@pytest.mark.parametrize(("slips", "kept", "caught"), [(0, 1, 1), (0.05, 0.96, 0.94), (0.1, 0.68, 0.83)])
def test_a_case_that_sees_the_difference_is_confirmed_though_the_agent_slips(slips, kept, caught):
    assert (chance(PASSES, 1 - slips), chance(FAILS, slips)) == pytest.approx((kept, caught), abs=0.006)


@pytest.mark.parametrize(
    ("requirement", "results", "confirmed"),
    [
        (PASSES, "P" * 10, True),
        (PASSES, "F" + "P" * 18, True),
        (PASSES, "FF", False),
        (PASSES, "PPE", False),
        (FAILS, "FFFF", True),
        (FAILS, "FP" + "F" * 7, True),
        (FAILS, "P", False),
        (FAILS, "FFFE", False),
    ],
)
def test_it_takes_exactly_these_trials(requirement, results, confirmed):
    trials = (Trial(result == "P", error="crash" if result == "E" else None) for result in results)
    series = Series(requirement, lambda: next(trials))
    assert series.run() == series.run() == confirmed and not list(trials)
