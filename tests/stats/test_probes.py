from random import Random

import pytest

from agent_eval.core.trial import CaseKey, Pair
from agent_eval.stats.design import CaseDesign
from agent_eval.stats.probes import MOST_ALPHA, try_probes
from tests.stats.scripted import BAD, OK, Judged, case


def share_confirmed(base, head, *, probes=1, alpha_left=0.05, runs=300):
    random = Random(0)

    def draw(counts):
        def pair():
            return Pair(*(OK if random.random() < rate else BAD for rate in (base, head)))

        return {key: [pair() for _ in range(count)] for key, count in counts.items()}

    designs = [CaseDesign(CaseKey(None, str(number)), 2) for number in range(probes)]
    return sum(any(try_probes(designs, draw, alpha_left).values()) for _ in range(runs)) / runs


@pytest.mark.parametrize("rate", [0.5, 0.8])
def test_many_flaky_probes_stay_within_their_share(rate):
    assert share_confirmed(rate, rate, probes=12) <= MOST_ALPHA


def test_a_broken_rule_is_confirmed_even_with_little_left_to_stake():
    assert share_confirmed(1, 0, alpha_left=1e-4, runs=1) == 1
    assert share_confirmed(0.9, 0.1) > 0.85


def test_a_draft_that_base_mostly_fails_is_seldom_a_finding():
    assert share_confirmed(0.2, 0) < 0.02


def test_they_get_only_what_the_cases_did_not_stake():
    assert Judged(case("same")).decision.alpha_left == pytest.approx(0.05)
    assert Judged(case("broken", OK, BAD)).decision.alpha_left <= 0.05 - 0.8 * 0.028 + 1e-9
