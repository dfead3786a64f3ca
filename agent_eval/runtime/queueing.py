"""Notices a server that accepts many calls but works on one at a time, as local servers do."""

import math

SHORTEST_GAP_S = 0.1
GAPS_TO_SUSPECT = 6
CALLS_TO_CHECK = 4
SLOWER_AT_MOST = 1.5


class QueueDetector:
    """Such a server's answers come one by one, each about a whole call's time after the last.

    Chance can give that pattern too. So calls are then sent one at a time for only as long as their
    answers come about as often as before.
    """

    def __init__(self) -> None:
        self.one_at_a_time = False
        self.missed_timeout_s = math.inf
        """Set once a call has timed out while it shared the server."""
        self._quickest_s = math.inf
        self._answers, self._busy_s = 0, 0.0
        self._gaps_s: list[float] = []
        self._calls_alone, self._time_alone_s = 0, 0.0

    @property
    def most_at_once(self) -> float:
        if self.one_at_a_time:
            return 1
        if self.missed_timeout_s == math.inf:
            return math.inf
        # As many as the server answers in half that time.
        return max(1, self.missed_timeout_s / 2 * self._answers / self._busy_s) if self._busy_s else 1

    def note(self, latency_s: float, gap_s: float, *, alone: bool, overdue: bool) -> None:
        """`gap_s` is since the last answer, or since this call was sent if that is later."""
        self._quickest_s = min(self._quickest_s, latency_s)
        self._answers, self._busy_s = self._answers + 1, self._busy_s + gap_s
        if self.one_at_a_time:
            if alone:
                self._check(latency_s)
        elif not self._calls_alone:
            if overdue or (not alone and gap_s >= max(self._quickest_s / 2, SHORTEST_GAP_S)):
                self._gaps_s.append(gap_s)
            else:
                self._gaps_s.clear()
            self.one_at_a_time = overdue or len(self._gaps_s) >= GAPS_TO_SUSPECT

    def _check(self, latency_s: float) -> None:
        self._calls_alone += 1
        self._time_alone_s += latency_s
        if self._calls_alone >= CALLS_TO_CHECK:
            mean_s = self._time_alone_s / self._calls_alone
            self.one_at_a_time = mean_s <= SLOWER_AT_MOST * sum(self._gaps_s) / len(self._gaps_s)
