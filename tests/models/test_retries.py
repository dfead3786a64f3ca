import time
from email.utils import formatdate

import pytest

from agent_eval import retries
from agent_eval.errors import PassingFault, TrialError
from agent_eval.models.faults import fault_in


class Waits(list):
    """Stands in for the event, and notes each wait."""

    stopped = False

    def wait(self, seconds):
        self.append(seconds)
        return self.stopped


def waits_after(fault, *, stopped=False, **how):
    def attempt():
        raise fault

    waits = Waits()
    waits.stopped = stopped
    with pytest.raises(TrialError, match="busy") as raised:
        retries.with_retries(attempt, waits, **how)
    assert not isinstance(raised.value, PassingFault)
    return waits


def test_waits_grow_and_end(monkeypatch):
    monkeypatch.setattr(retries, "BACKOFF_S", (1, 2, 4))
    first, second, third = waits_after(PassingFault("busy"))
    assert 0.5 <= first <= 1 <= second <= 2 <= third <= 4


def test_the_wait_that_a_server_asks_for_is_kept_up_to_a_cap():
    assert min(waits_after(PassingFault("busy", retry_after_s=3))) >= 3
    assert waits_after(PassingFault("busy", retry_after_s=86_400)) == [60, 60]


def test_no_wait_goes_past_the_deadline_or_a_stop():
    assert waits_after(PassingFault("busy", retry_after_s=30), deadline=time.monotonic() + 10) == []
    assert len(waits_after(PassingFault("busy"), stopped=True)) == 1


def test_other_errors_are_not_retried():
    assert waits_after(TrialError("busy")) == []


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
