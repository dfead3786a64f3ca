"""The ledger: what the run has spent, what its calls under way may cost, and its limit."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from agent_eval.core.errors import FatalError
from agent_eval.core.text import dollars
from agent_eval.core.transcript import Usage

_FIX = "Raise `max_spend_usd`, or lower `trials` or the number of cases."
# A forecast needs so many trials, and takes their mean cost to be so many standard errors lower.
_TRIALS_TO_FORECAST, _CLEAR_ERRORS = 16, 4
# After N pairs, up to 3/N of the cases may be of a kind not seen yet, which could cost nothing.
_UNSEEN_PAIRS = 3
_MOST_REASONS = 5
_CHECK_EVERY_S = 0.1


class SpendLimitReached(FatalError):
    pass


class Spend:
    def __init__(self, cap_usd: float = math.inf, *, part_of: "Spend | None" = None) -> None:
        self.cap_usd = cap_usd
        self.shards = 1
        """How many jobs divide the cap. It is read from the whole run's ledger."""
        self.total_usd: float | None = None
        """What replies are known to have cost."""
        self.assumed_usd = 0.0
        """What else counts toward the cap, for these reasons."""
        self._reasons: dict[str, None] = {}
        self._reserved: list[float] = []
        self._ledgers: tuple[Spend, ...] = (self, *part_of._ledgers) if part_of else (self,)
        self._changed: threading.Condition = part_of._changed if part_of else threading.Condition()

    @property
    def limit_usd(self) -> float:
        """This job's share of the cap."""
        return self.cap_usd / self._ledgers[-1].shards

    @property
    def limit_named(self) -> str:
        shards, cap = self._ledgers[-1].shards, f"`max_spend_usd` (${self.cap_usd:g})"
        return cap if shards == 1 else f"this shard's 1/{shards} of {cap}"

    @property
    def _counted_usd(self) -> float:
        return (self.total_usd or 0) + self.assumed_usd

    def note(self) -> str | None:
        """For the report, where the cap counts more than the known cost."""
        with self._changed:
            reasons = " ".join(sorted(self._reasons)[:_MOST_REASONS])
        if not reasons:
            return None
        return f"An estimated {dollars(self.assumed_usd)} counts toward `max_spend_usd`. {reasons}"

    def allows(self, share: float) -> bool:
        """Whether the whole run could spend this share of its total again, and stay under each limit."""
        more = share * self._ledgers[-1]._counted_usd
        return all(each._counted_usd + more < each.limit_usd for each in self._ledgers)

    @contextmanager
    def reserve(self, estimate: Callable[[], float], require_wanted: Callable[[], None]) -> Iterator[None]:
        """Holds a call's estimated cost for the block, in which the caller charges what it really cost.

        A call that may not fit waits for those under way, so an estimate alone never stops a run."""
        while True:
            require_wanted()
            usd = estimate()
            with self._changed:
                self.require_left()
                if all(each._has_room(usd) for each in self._ledgers):
                    for each in self._ledgers:
                        each._reserved.append(usd)
                    break
                self._changed.wait(_CHECK_EVERY_S)
        try:
            yield
        finally:
            with self._changed:
                for each in self._ledgers:
                    each._reserved.remove(usd)
                self._changed.notify_all()

    def _has_room(self, usd: float) -> bool:
        held = sum(self._reserved)
        return not held or not usd or self._counted_usd + held + usd <= self.limit_usd

    def charge(self, usage: Usage) -> None:
        """Called by whoever makes a paid call, as soon as its cost is known."""
        if (paid := usage.paid_usd) is not None:
            with self._changed:
                for each in self._ledgers:
                    each.total_usd = (each.total_usd or 0) + paid
            self.require_left()

    def assume(self, usd: float, reason: str) -> None:
        """Counts a call whose cost is not known."""
        if usd:
            with self._changed:
                for each in self._ledgers:
                    each.assumed_usd += usd
                    each._reasons[reason] = None
            self.require_left()

    def require_left(self) -> None:
        for each in reversed(self._ledgers):
            if (each.total_usd is not None or each.assumed_usd) and each._counted_usd >= each.limit_usd:
                cause = f"The run has spent {dollars(each._counted_usd)} and reached {each.limit_named}."
                raise SpendLimitReached(" ".join(filter(None, (cause, each.note()))), fix=_FIX)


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
        spent, cap = self._spend.total_usd or 0, self._spend.limit_usd
        # The rest went to the judge and the simulated user. The running trials may have been charged already.
        others = max(0, spent - self._before - self._sum) / (self._count + self._at_once)
        each = min(
            mean + others - _CLEAR_ERRORS * error, (mean + others) * (1 - 2 * _UNSEEN_PAIRS / self._count)
        )
        least = max(0, each) * max(0, self._trials - self._count - self._at_once)
        if least and spent + least >= cap:
            whole = (mean + others) * self._trials
            raise SpendLimitReached(
                f"The run would pass {self._spend.limit_named}: one round of its trials costs about "
                f"{dollars(whole)}. It stopped after {dollars(spent)}.",
                fix=_FIX,
            )
