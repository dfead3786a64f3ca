"""When an `http` agent's side gets another server."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_eval.agents.http_agent import Pool


@pytest.mark.parametrize(
    ("grows", "turns_s", "start_s", "second"),
    [
        (False, [], 1, "b"),
        (True, [0.1] * 50, 0.1, "a"),
        (True, [6, 6], 30, "a"),
        (True, [6, 6], 3, "b"),
        (True, [20, 20], 30, "b"),
    ],
)
def test_another_server_is_started_once_the_turns_are_worth_it(grows, turns_s, start_s, second):
    pool = Pool(["a", "b"], grows=grows)

    def take():
        with pool.taken(None) as instance:
            return instance

    with ThreadPoolExecutor() as threads, pool.taken(None):
        waiting = threads.submit(take)
        for turn_s in turns_s:
            pool.note_turn(turn_s, start_s)
        if second == "a":
            with pytest.raises(TimeoutError):
                waiting.result(0.05)
        else:
            waiting.result(20)
    assert waiting.result() == second
    assert take() == "a"
