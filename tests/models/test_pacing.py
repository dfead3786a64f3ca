import itertools
import math
import random
import threading
from statistics import median

import pytest

from agent_eval.core.errors import TransientError, TrialError
from agent_eval.runtime import pacing
from tests.models.simulation import Run


@pytest.fixture(autouse=True)
def same_jitter(monkeypatch):
    monkeypatch.setattr(pacing, "random", random.Random(0))


def fault(status, retry_after_s=None):
    return TransientError(f"It answered {status}.", status=status, retry_after_s=retry_after_s)


class Bucket:
    """50 requests a minute, refilled steadily."""

    def __init__(self, says_when):
        self.tokens, self.at, self.says_when = 50.0, 0.0, says_when

    def __call__(self, request, now):
        self.tokens, self.at = min(50, self.tokens + (now - self.at) * 50 / 60), now
        if self.tokens < 1:
            raise fault(429, math.ceil((1 - self.tokens) * 60 / 50) if self.says_when else None)
        self.tokens -= 1
        return now + 0.2


class OneSlot:
    """Queues what it cannot take, or turns it away with `status`. It finishes abandoned calls too."""

    def __init__(self, seconds, status=0):
        self.free_at, self.seconds, self.status = 0.0, seconds, status

    def __call__(self, request, now):
        if self.status != 0 and now < self.free_at:
            raise fault(self.status)
        self.free_at = max(now, self.free_at) + self.seconds
        return self.free_at


def down(start, end, status=503, retry_after_s=None):
    def server(request, now):
        if start <= now < end:
            raise fault(status, retry_after_s)
        return now + 0.5

    return server


@pytest.mark.parametrize("says_when", [True, False])
def test_a_rate_limit_gives_a_run_about_as_fast_as_the_limit_allows(says_when):
    run = Run(Bucket(says_when), range(150), timeout_s=1)
    assert not run.errors and max(run.latencies) < 0.3
    assert run.seconds < 1.1 * 120
    assert run.sent < 3 * 150


def test_a_limit_for_each_minute_is_waited_out_without_a_stated_delay():
    counts = {}

    def server(request, now):
        counts[now // 60] = counts.get(now // 60, 0) + 1
        if counts[now // 60] > 40:
            raise fault(429)
        return now + 0.2

    run = Run(server, range(120))
    assert not run.errors and run.seconds < 135
    assert any(reason.startswith("the rate limit of models.test (next try in") for reason in run.reasons)


@pytest.mark.parametrize("retry_after_s", [None, 0])
@pytest.mark.parametrize(("start", "end", "status"), [(0, 12, None), (2, 14, 503), (2, 55, 500)])
def test_a_short_outage_loses_no_call(start, end, status, retry_after_s):
    run = Run(down(start, end, status, retry_after_s), range(100), timeout_s=1)
    assert not run.errors and run.seconds < end + 15
    assert "models.test to recover" in run.reasons[0] and run.reasons[-1] == ""


@pytest.mark.parametrize(("start", "status", "seconds"), [(0, None, 45), (2, 503, 125), (0, 429, 185)])
def test_a_dead_server_ends_any_number_of_calls_in_bounded_time(start, status, seconds):
    run = Run(down(start, math.inf, status), range(8000))
    assert run.seconds < seconds
    assert len(run.errors) > 7900 and "did not recover" in run.errors[7999]


def test_stray_faults_before_a_slow_first_answer_lose_nothing():
    calls, bucket = itertools.count(), Bucket(says_when=True)

    def server(request, now):
        number = next(calls)
        if number == 2:
            raise fault(500)
        if number == 3:
            return now + 22, fault(502)
        return now + 25 if number < 9 else bucket(request, now)

    assert not Run(server, range(100)).errors


def test_waiting_returns_once_the_server_answers_again():
    bucket, outage = Bucket(says_when=True), down(0, 24, 500)
    run = Run(lambda request, now: outage(request, now) if now < 24 else bucket(request, now), range(600))
    assert run.errors and all("500" in error for error in run.errors.values())
    assert len(run.latencies) > 100


def test_requests_that_are_always_limited_are_waited_for_only_a_few_times():
    def server(request, now):
        if request % 2:
            raise fault(429, 5)
        return now + 0.5

    run = Run(server, range(400))
    assert len(run.errors) == 200 and run.seconds < 700


def test_a_gateway_that_fails_every_call_late_ends_the_run_in_bounded_time():
    run = Run(lambda request, now: (now + 10 + request % 7, fault(504)), range(1000))
    assert len(run.errors) == 1000 and run.seconds < 70


def test_a_server_that_never_answers_is_not_waited_for_by_every_call():
    run = Run(lambda request, now: math.inf, range(1000), timeout_s=45)
    assert len(run.errors) == 1000 and run.seconds < 91


def test_a_wait_of_hours_is_not_begun():
    run = Run(down(0, math.inf, 429, 7200), range(20))
    assert run.seconds < 1 and "a wait of over 5 minutes" in run.errors[0]


@pytest.mark.parametrize("status", [500, 503])
def test_requests_that_always_fail_do_not_take_the_others_with_them(status):
    def server(request, now):
        if request[0] == "head":
            raise fault(status)
        return now + 0.5

    run = Run(server, [(side, case) for case in range(30) for side in ("base", "head")])
    assert sorted(run.errors) == list(range(1, 60, 2))
    assert run.seconds < 150


def test_stray_faults_lose_nothing_and_cost_little():
    draw = random.Random(1)

    def server(request, now):
        if draw.random() < 0.03:
            raise fault(draw.choice([500, 503]))
        return now + draw.uniform(1, 3)

    run = Run(server, range(300))
    assert not run.errors and run.seconds < 1.5 * 300 * 2 / 8


@pytest.mark.parametrize("timeout_s", [1.5, 3, 300])
def test_a_server_that_queues_gets_one_call_at_a_time(timeout_s):
    run = Run(OneSlot(1), range(60), timeout_s=timeout_s)
    assert not run.errors and run.seconds < 1.25 * 60
    assert median(run.latencies) < 1.1 and max(run.latencies) < min(timeout_s, 8)
    assert run.reasons[-1] == "models.test, which takes one call at a time"


@pytest.mark.parametrize("status", [429, 503, None])
def test_a_server_that_turns_a_second_call_away_loses_none(status):
    run = Run(OneSlot(2, status), [number // 3 for number in range(60)])
    assert not run.errors and run.seconds < 1.4 * 120


def test_programs_that_time_out_together_are_then_run_fewer_at_once():
    run = Run(OneSlot(10), range(40), timeout_s=45, moving_deadline=False)
    assert max(run.errors) < 16


@pytest.mark.parametrize("seed", range(5))
def test_a_server_that_works_on_many_calls_keeps_getting_many(seed):
    draw = random.Random(seed)
    run = Run(lambda request, now: now + draw.lognormvariate(1, 0.8), range(300))
    assert run.seconds < 1.35 * sum(run.latencies) / 8


def test_a_call_that_hangs_is_an_error_and_is_not_tried_again():
    run = Run(lambda request, now: math.inf if request % 3 == 2 else now + 0.1, range(60), timeout_s=5)
    assert sorted(run.errors) == list(range(2, 60, 3))
    assert run.sent == 60 and run.seconds < 25


def test_every_address_on_a_server_has_one_pace(session):
    assert session.rate_limiter("https://Models.test/v1") is session.rate_limiter(
        "https://models.test/v1/messages"
    )
    assert session.rate_limiter("https://models.test") is not session.rate_limiter("https://models.test:8443")


def test_the_end_of_the_run_ends_a_wait():
    stopping = threading.Event()
    rate_limiters = pacing.RateLimiters()
    rate_limiters.on_wait = lambda reason: threading.Timer(0.01, stopping.set).start()
    rate_limiter = rate_limiters.of("http://models.test", stopping)
    with pytest.raises(TrialError, match="429"), rate_limiter.call("a"):
        raise fault(429, 200)
    with pytest.raises(TrialError, match="stopped"), rate_limiter.call("a"):
        pytest.fail("The call was sent.")
