"""What the run has spent, and its limit."""

import math
import threading

from agent_eval.core.errors import FatalError
from agent_eval.core.text import dollars
from agent_eval.core.transcript import Usage

_FIX = "Raise `max_spend_usd`, or lower `trials` or the number of cases."
# A forecast needs so many trials, and takes their mean cost to be so many standard errors lower.
_TRIALS_TO_FORECAST, _CLEAR_ERRORS = 16, 4
# After N pairs, up to 3/N of the cases may be of a kind not seen yet, which could cost nothing.
_UNSEEN_PAIRS = 3


class SpendLimitReached(FatalError):
    pass


class Spend:
    def __init__(self, cap_usd: float = math.inf, *, part_of: "Spend | None" = None) -> None:
        self.cap_usd = cap_usd
        self.total_usd: float | None = None
        self._whole = part_of
        self._lock = threading.Lock()

    def allows(self, share: float) -> bool:
        """Whether the whole run could spend this share of its total again, and stay under each limit."""
        more = share * ((self._whole or self).total_usd or 0)
        return all((each.total_usd or 0) + more < each.cap_usd for each in (self, self._whole) if each)

    def charge(self, usage: Usage) -> None:
        """Called by whoever makes a paid call, as soon as its cost is known."""
        paid = usage.paid_usd
        if paid is None:
            return
        with self._lock:
            self.total_usd = (self.total_usd or 0) + paid
        if self._whole:
            self._whole.charge(usage)
        self.require_left()

    def require_left(self) -> None:
        if self._whole:
            self._whole.require_left()
        if (total := self.total_usd) is not None and total >= self.cap_usd:
            raise SpendLimitReached(
                f"The run has spent {dollars(total)} and reached `max_spend_usd` (${self.cap_usd:g}).",
                fix=_FIX,
            )


class Forecast:
    """Stops a round of trials as soon as it is clear that the rest of it would pass the limit.

    The threads that run the trials must call it. One that only collects results can fall behind:
    trials would go on, and what they cost would count as the judge's."""

    def __init__(self, spend: Spend, trials: int, at_once: int) -> None:
        self._spend, self._trials, self._at_once = spend, trials, at_once
        self._count, self._sum, self._squares = 0, 0.0, 0.0
        self._before = spend.total_usd or 0
        self._lock = threading.Lock()

    def add(self, paid_usd: float | None) -> None:
        with self._lock:
            self._count += 1
            self._sum, self._squares = self._sum + (paid_usd or 0), self._squares + (paid_usd or 0) ** 2

    def require_rest_fits(self) -> None:
        with self._lock:
            if self._count >= _TRIALS_TO_FORECAST:
                self._check()

    def _check(self) -> None:
        mean = self._sum / self._count
        error = math.sqrt(max(0, self._squares / self._count - mean**2) / (self._count - 1))
        spent, cap = self._spend.total_usd or 0, self._spend.cap_usd
        # The rest went to the judge and the simulated user. The running trials may have been charged already.
        others = max(0, spent - self._before - self._sum) / (self._count + self._at_once)
        each = min(
            mean + others - _CLEAR_ERRORS * error, (mean + others) * (1 - 2 * _UNSEEN_PAIRS / self._count)
        )
        least = max(0, each) * max(0, self._trials - self._count - self._at_once)
        if least and spent + least >= cap:
            whole = (mean + others) * self._trials
            raise SpendLimitReached(
                f"The run would pass `max_spend_usd` (${cap:g}): one round of its trials costs about "
                f"{dollars(whole)}. It stopped after {dollars(spent)}.",
                fix=_FIX,
            )
