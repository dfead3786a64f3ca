"""False alarms on unchanged agents of many kinds, and whether the reported sensitivity is true.

Usage: python -m benchmarks.noise_bound [RUNS]
"""

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from random import Random
from statistics import fmean, median

from agent_eval.core.gates import Gates
from agent_eval.core.transcript import Usage
from agent_eval.core.trial import Trial, TrialSummary
from benchmarks.cores import on_all_cores
from benchmarks.noise import PASS, USUAL, Agent, Run, coin, imagine, simulate
from benchmarks.tables import print_header, print_row

COMPARISONS = {"regression", "cost", "latency"}
NO_FLOOR = Gates(min_score=0)
# With no rise allowed, an unchanged cost stands right at the limit: the worst case for the bound.
NO_RISE = Gates(min_score=0, max_cost_increase=0, max_latency_increase=0)


def any_rate(random: Random) -> Agent:
    return coin(random.random())


def partial_scores(random: Random) -> Agent:
    checks = [(random.paretovariate(1), random.random()) for _ in range(4)]

    def agent(random: Random) -> Trial:
        passed = [weight for weight, rate in checks if random.random() < rate]
        score = sum(passed) / sum(weight for weight, _ in checks)
        return replace(PASS, passed=len(passed) == len(checks), score=score)

    return agent


def spending(rate: float, spread: Callable[[Random], float], factor: float = 1) -> Agent:
    def agent(random: Random) -> Trial:
        spent = TrialSummary(60_000 * spread(random), Usage(cost_usd=0.01 * factor * spread(random)))
        passed = random.random() < rate
        return Trial(passed, float(passed), summary=spent)

    return agent


def lognormal(random: Random) -> float:
    return random.lognormvariate(0, 0.5)


def pareto(random: Random) -> float:
    """So heavy a tail that there is no mean."""
    return random.paretovariate(1)


def heavy_tails(random: Random) -> Agent:
    return spending(random.random(), pareto)


@dataclass(frozen=True)
class Unchanged:
    cases: int
    agent: Callable[[Random], Agent]
    gates: Gates = field(default_factory=NO_FLOOR.model_copy)
    trials: int = 2
    suites: int = 1
    mixed: bool = False
    """Uneven weights, and some cases critical or added."""

    def run(self, random: Random) -> Run:
        agents = [self.agent(random) for _ in range(self.cases)]
        cases = imagine(agents, agents, trials=self.trials, suites=self.suites)
        for index, case in enumerate(cases if self.mixed else ()):
            kinds = {"critical": index % 5 == 0, "added": index % 4 == 0}
            design = replace(case.design, weight=pareto(random), **kinds)  # type: ignore[arg-type]
            cases[index] = replace(case, design=design)
        return simulate(cases, self.gates, random)


UNCHANGED = {
    "2 cases at 50%": Unchanged(2, lambda _: coin(0.5)),
    "2 cases at 50%, `trials: 10`": Unchanged(2, lambda _: coin(0.5), trials=10),
    "10 cases at 50%": Unchanged(10, lambda _: coin(0.5)),
    "10 cases at 50%, `trials: 1`": Unchanged(10, lambda _: coin(0.5), trials=1),
    "10 cases at 50%, `trials: 10`": Unchanged(10, lambda _: coin(0.5), trials=10),
    "10 cases at 50%, at the score floor": Unchanged(10, lambda _: coin(0.5), Gates()),
    "50 cases, any rates": Unchanged(50, any_rate),
    "500 cases, any rates": Unchanged(500, any_rate),
    "20 cases, partial scores": Unchanged(20, partial_scores),
    "40 cases in 8 suites": Unchanged(40, any_rate, suites=8),
    "50 cases at 93%, lognormal cost and latency": Unchanged(50, lambda _: spending(0.93, lognormal)),
    "2 cases, Pareto, no rise allowed": Unchanged(2, heavy_tails, NO_RISE),
    "20 cases, Pareto cost and latency": Unchanged(20, heavy_tails),
    "20 cases, Pareto, no rise allowed": Unchanged(20, heavy_tails, NO_RISE),
    "The same in 3 suites, with weights, critical and added cases": Unchanged(
        20, heavy_tails, NO_RISE, suites=3, mixed=True
    ),
    "500 cases in 5 suites, Pareto, no rise allowed": Unchanged(500, heavy_tails, NO_RISE, suites=5),
}


def _tally(runs: Iterable[Run]) -> tuple[float, float]:
    """The share of runs in which a comparison fired, and the calls as a multiple of the screening round."""
    fired, calls = [], []
    for run in runs:
        fired.append(any(finding.gate in COMPARISONS for finding in run.findings))
        calls.append(run.calls / (2 * sum(run.draws[0].values())))
    return fmean(fired), fmean(calls)


def false_alarms(name: str, runs: int) -> tuple[float, float]:
    random = Random(name)
    return _tally(UNCHANGED[name].run(random) for _ in range(runs))


STEADY, HALVED = coin(0.99), coin(0.5)
JITTERY = spending(1, lognormal)
CHANGED: dict[str, tuple[list[Agent], list[Agent]]] = {
    "1 of 3 cases halves": ([STEADY] * 3, [HALVED, STEADY, STEADY]),
    "1 of 20 cases at 80% breaks": ([coin(0.8)] * 20, [coin(0)] + [coin(0.8)] * 19),
    "1 of 500 cases at 95% breaks": ([coin(0.95)] * 500, [coin(0)] + [coin(0.95)] * 499),
    "200 cases fall from 80% to 72%": ([coin(0.8)] * 200, [coin(0.72)] * 200),
    "1 of 20 cases costs 3 times as much, lognormal": (
        [JITTERY] * 20,
        [spending(1, lognormal, 3)] + [JITTERY] * 19,
    ),
    "20 cases cost twice as much, lognormal": ([JITTERY] * 20, [spending(1, lognormal, 2)] * 20),
    "20 cases cost 3 times as much, Pareto": ([spending(1, pareto)] * 20, [spending(1, pareto, 3)] * 20),
}


def blocked(name: str, runs: int) -> tuple[float, float]:
    random, cases = Random(name), imagine(*CHANGED[name])
    return _tally(simulate(cases, NO_FLOOR, random) for _ in range(runs))


SENSITIVE = {
    "3 cases at 100%": ([1.0] * 3, 2),
    "10 cases at 90%": ([0.9] * 10, 2),
    "10 cases at 90%, `trials: 8`": ([0.9] * 10, 8),
    "The 50-case suite": (USUAL, 2),
    "200 cases at 80%": ([0.8] * 200, 2),
}


def sensitivity(name: str, runs: int) -> tuple[float, float, float, float]:
    """The case drop that runs report and how often it is then caught, and the same for the suite."""
    rates, trials = SENSITIVE[name]
    random = Random(name)

    def run(head: list[float]) -> Run:
        return simulate(imagine([*map(coin, rates)], [*map(coin, head)], trials=trials), NO_FLOOR, random)

    def caught(head: list[float]) -> float:
        return fmean(bool(run(head).findings) for _ in range(runs))

    claims = [run(rates).decision.sensitivity[0] for _ in range(21)]
    case, suite = median(c.case_drop or 1 for c in claims), median(c.suite_drop or 1 for c in claims)
    return case, caught([rates[0] - case, *rates[1:]]), suite, caught([rate - suite for rate in rates])


def tally_row(
    tally: Callable[[str, int], tuple[float, float]], name: str, cases: int, runs: int
) -> list[str]:
    """Suites of over 100 cases get fewer runs."""
    runs = max(1, runs * 100 // max(100, cases))
    fired, calls = tally(name, runs)
    return [name, f"{runs:,}", f"{fired:.1%}", f"{calls:.1f}"]


def sensitivity_row(name: str, runs: int) -> list[str]:
    return [name, *"{:.2f} {:.0%} {:.2f} {:.0%}".format(*sensitivity(name, runs)).split()]


def main(runs: int = 1000) -> None:
    print_header("Unchanged agent", "Runs", "False alarms", "Calls, in screening rounds")
    unchanged = [(false_alarms, name, suite.cases, runs) for name, suite in UNCHANGED.items()]
    for cells in on_all_cores(tally_row, unchanged):
        print_row(*cells)
    print_header("Change", "Runs", "Blocked", "Calls, in screening rounds")
    changed = [(blocked, name, len(base), runs // 2) for name, (base, _) in CHANGED.items()]
    for cells in on_all_cores(tally_row, changed):
        print_row(*cells)
    print_header("Suite", "Reported case drop", "Caught", "Reported suite drop", "Caught", runs=runs // 5)
    for cells in on_all_cores(sensitivity_row, [(name, runs // 5) for name in SENSITIVE]):
        print_row(*cells)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
