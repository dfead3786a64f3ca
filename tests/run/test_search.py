from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_eval.run.blame.search import Search, Tally, Undetermined
from benchmarks.blame import attempt

BASE, HEAD = Tally(10, 10), Tally(0, 10)


@given(st.integers(2, 200), st.data(), st.sampled_from([all, any]))
def test_a_steady_agent_gives_exactly_the_guilty_hunks(hunks, data, breaks):
    guilty = data.draw(st.frozensets(st.integers(0, hunks - 1), min_size=1, max_size=2))
    search = Search(
        hunks, BASE, HEAD, lambda subset, count: [not breaks(g in subset for g in guilty)] * count
    )
    causes = search.causes()
    assert frozenset().union(*causes) == guilty
    assert len(causes) == (1 if breaks is all else len(guilty))


def test_noise_seldom_misleads_and_the_calls_are_bounded():
    random = Random(0)
    outcomes, calls = zip(*(attempt(1, all, 0.05, random) for _ in range(300)), strict=True)
    assert outcomes.count("right") >= 0.95 * 300 and max(calls) <= 50


@pytest.mark.parametrize("result", [True, False, None])
def test_trials_that_ignore_the_hunks_leave_it_undetermined(result):
    with pytest.raises(Undetermined):
        Search(4, BASE, HEAD, lambda subset, count: [result] * count).causes()


def test_half_of_a_move_is_not_blamed():
    taken_out, guilty, put_back = range(3)

    def draw(subset, count):
        return [guilty not in subset and (taken_out not in subset or put_back in subset)] * count

    assert Search(3, BASE, HEAD, draw).causes() == [{guilty}]
