"""A process that waits for answers."""

import threading

from agent_eval.runtime.dialogue import Dialogue
from agent_eval.runtime.pacing import RateLimiters
from agent_eval.runtime.processes import Processes, shell


def test_a_process_may_print_more_than_a_pipe_holds_before_it_has_read_all(tmp_path):
    long, processes = "x" * 1_000_000, Processes()
    dialogue = Dialogue(lambda line: "answer\n" if line == long else None)
    env = {"PATH": "/usr/bin:/bin"}
    done = processes.run(
        shell("cat"), cwd=tmp_path, env=env, timeout_s=60, stdin=f"{long}\n", dialogue=dialogue
    )
    processes.end_all()
    assert (done.code, done.stdout) == (0, f"{long}\nanswer\n")


def test_a_program_that_waits_for_the_user_frees_its_place_at_the_server():
    rate_limiter = RateLimiters().of("http://localhost", stopping := threading.Event())
    rate_limiter._limit = 1
    give_up = threading.Timer(10, stopping.set)
    give_up.start()
    with rate_limiter.call("agent") as agent, rate_limiter.paused(agent), rate_limiter.call("user") as user:
        give_up.cancel()
        assert user.most_in_flight == 1
