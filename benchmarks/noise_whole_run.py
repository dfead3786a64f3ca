"""How often any finding blocks a run that has critical cases and stray errors, at default settings.

Usage: python -m benchmarks.noise_whole_run [RUNS]
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random

from agent_eval.config.cases import CRITICAL_TRIALS
from agent_eval.core.gates import Gates
from agent_eval.core.trial import CaseKey, Trial
from agent_eval.stats.design import CaseDesign
from benchmarks.cores import on_all_cores
from benchmarks.noise import USUAL, Agent, Imagined, Rates, Run, blocked_and_calls, coin, simulate
from benchmarks.tables import print_header, print_row

ERROR = Trial(error="The provider had a fault.")
STRAY = 1 / 500


def erring(rate: float, errors: float) -> Agent:
    answer = coin(rate)
    return lambda random: ERROR if random.random() < errors else answer(random)


@dataclass(frozen=True)
class Scenario:
    rates: Callable[[Random], Rates]
    critical: int
    """The first so many cases are."""
    first_case: tuple[float, float] | None = None
    """Its pass rate on base and on head, in place of the usual one."""
    errors: tuple[float, float] = (0, 0)
    gates: Gates = field(default_factory=Gates)

    def run(self, random: Random) -> Run:
        rates = [(rate, rate) for rate in self.rates(random)]
        rates[0] = self.first_case or rates[0]
        cases = []
        for index, sides in enumerate(rates):
            critical = index < self.critical
            design = CaseDesign(
                CaseKey(None, f"c{index}"), CRITICAL_TRIALS if critical else 2, critical=critical
            )
            cases.append(Imagined(design, *map(erring, sides, self.errors)))
        return simulate(cases, self.gates, random)


def usual(_: Random) -> Rates:
    return USUAL


def public(random: Random) -> Rates:
    """Fits the tasks of strong systems in public results."""
    return [random.betavariate(0.31, 0.36) for _ in USUAL]


SCENARIOS = {
    "The 50 cases, 10 critical, 1 call in 500 errors; no change": Scenario(usual, 10, errors=(STRAY, STRAY)),
    "20 critical cases at 98%; no change": Scenario(lambda _: [0.98] * 20, 20),
    "10 critical cases at 95%; no change": Scenario(lambda _: [0.95] * 10, 10),
    "Rates like public results, no floor; no change": Scenario(public, 0, gates=Gates(min_score=0)),
    "5% of trials error on both sides; no change": Scenario(usual, 10, errors=(0.05, 0.05)),
    "6 cases at 52%, just above the floor; no change": Scenario(lambda _: [0.52] * 6, 0),
    "Rates like public results, with the floor, which most miss on both sides": Scenario(public, 0),
    "A critical case falls from 99% to 50%": Scenario(usual, 10, (0.99, 0.5), (STRAY, STRAY)),
    "A critical case falls from 99% to 80%": Scenario(usual, 10, (0.99, 0.8), (STRAY, STRAY)),
    "A critical case passes half the time on both sides": Scenario(usual, 10, (0.5, 0.5), (STRAY, STRAY)),
    "Head errors in 10% of its trials, and base in none": Scenario(usual, 10, errors=(0, 0.1)),
}


def measure(name: str, runs: int) -> tuple[float, float]:
    random = Random(name)
    return blocked_and_calls(SCENARIOS[name].run(random) for _ in range(runs))


def row(name: str, runs: int) -> list[str]:
    blocked, calls = measure(name, runs)
    return [name, f"{blocked:.1%}", f"{calls:,.0f}"]


def main(runs: int = 2000) -> None:
    print_header("Suite and change", "Blocked", "Calls", runs=runs)
    for cells in on_all_cores(row, [(name, runs) for name in SCENARIOS]):
        print_row(*cells)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
