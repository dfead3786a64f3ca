import threading
import time
from email.utils import formatdate

import pytest

from agent_eval.core.errors import TrialError
from agent_eval.models.faults import fault_in
from agent_eval.runtime.pacing import MOST_ATTEMPTS, TryAgain, with_retries


@pytest.mark.parametrize(("kind", "attempts"), [(TryAgain, MOST_ATTEMPTS), (TrialError, 1)])
def test_attempts_end_and_an_outer_loop_does_not_start_over(kind, attempts):
    made, stopping = [], threading.Event()

    def attempt():
        made.append(1)
        raise kind("busy")

    with pytest.raises(TrialError, match="busy"):
        with_retries(lambda: with_retries(attempt, stopping), stopping)
    assert len(made) == attempts


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "2"}, 2),
        ({"retry-after": "2", "retry-after-ms": "1500"}, 1.5),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
        *(({"retry-after": nonsense}, None) for nonsense in ("soon", "-1", "nan", "inf", "")),
    ],
)
def test_retry_after_is_read(headers, seconds):
    assert fault_in(429, headers, "").retry_after_s == seconds


def test_retry_after_may_be_a_date():
    headers = {"retry-after": formatdate(time.time() + 1000, usegmt=True)}
    assert 900 < fault_in(429, headers, "").retry_after_s <= 1000
