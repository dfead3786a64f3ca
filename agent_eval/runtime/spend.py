"""What the run has spent, and its limit."""

import math
import threading

from agent_eval.core.errors import FatalError
from agent_eval.core.text import dollars
from agent_eval.core.transcript import Usage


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
        paid = usage.cost_usd if usage.billed_usd is None else usage.billed_usd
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
                fix="Raise `max_spend_usd`, or lower `trials` or the number of cases.",
            )
