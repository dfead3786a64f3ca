"""The settings that the measurements call for."""

from collections.abc import Sequence
from math import ceil, floor, log10, sqrt
from statistics import fmean, pvariance
from typing import Any

from agent_eval.authoring.calibrate.measuring import CaseNoise, Rehearsed
from agent_eval.core import limits
from agent_eval.core.trial import Trial
from agent_eval.stats.measures import COST, LATENCY, SCORE

# Two trials are the fewest that the gate was tuned for. More are advised until a halved case shows.
FEWEST_TRIALS, WANTED_CASE_DROP = 2, 0.5
FLOOR_ERRORS, FLOOR_ROOM = 3, 0.1
USAGE_ROOM, SPEND_ROOM, TIMEOUT_ROOM, SHORTEST_TIMEOUT_S = 2, 5, 5, 60
CALIBRATING_ROOM = 1.5
SHORTEST_LATENCY_LIMIT_MS = 1_000


def mean_score(cases: Sequence[CaseNoise]) -> float:
    """As the `score` gate counts it."""
    counted = [case for case in cases if not case.known_failing] or cases
    return fmean([case.score for case in counted], [case.weight for case in counted])


def chosen(rehearsals: Sequence[Rehearsed]) -> Rehearsed:
    enough = [each for each in rehearsals if each.trials >= FEWEST_TRIALS]
    keen = (each for each in enough if each.case_drop is not None and each.case_drop <= WANTED_CASE_DROP)
    return next(keen, min(enough, key=lambda each: each.case_drop or 1))


def settings(
    cases: Sequence[CaseNoise], observed: Sequence[Sequence[Trial]], run: Rehearsed
) -> dict[str, Any]:
    """`observed` has the trials of each of the `cases`."""
    weights = sum(case.weight for case in cases)
    variance = sum(
        (case.weight / weights) ** 2 * pvariance(SCORE.values(trials)) / run.trials
        for case, trials in zip(cases, observed, strict=True)
    )
    least = mean_score(cases) - max(FLOOR_ERRORS * sqrt(variance), FLOOR_ROOM)
    everything = [trial for trials in observed for trial in trials]
    slowest_ms, dearest = max(LATENCY.values(everything)), max(COST.values(everything), default=0)
    timeout_s = min(_rounded_up(TIMEOUT_ROOM * slowest_ms / 1000), limits.TIMEOUT_SECONDS)
    advised: dict[str, Any] = {"trials": run.trials, "timeout_s": max(SHORTEST_TIMEOUT_S, timeout_s)}
    gates = {
        "min_score": max(0, floor(round(least * 20, 6)) / 20),
        "max_latency_ms": max(SHORTEST_LATENCY_LIMIT_MS, _rounded_up(USAGE_ROOM * slowest_ms)),
    }
    if dearest and all(case.cost_usd is not None for case in cases):
        gates["max_cost_usd"] = _rounded_up(USAGE_ROOM * dearest)
    return advised | {"gates": gates}


def spend_cap(spent_usd: float, calls: int, run: Rehearsed) -> float:
    """From what was spent, so the judge is included. A red run takes several times a green one."""
    # It also has to let this calibration run again.
    return max(1, _rounded_up(spent_usd * max(SPEND_ROOM * run.calls / calls, CALIBRATING_ROOM)))


def _rounded_up(value: float) -> float:
    """To two figures."""
    if value <= 0:
        return 0
    digits = 1 - floor(log10(value))
    rounded = round(ceil(round(value * 10**digits, 6)) / 10**digits, digits)
    return int(rounded) if rounded >= 10 else float(rounded)
