"""The gate with base remembered, and with a history of the default branch.

Usage: python -m benchmarks.noise_memory [RUNS]
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from random import Random
from statistics import fmean, median

from agent_eval.config.cases import CRITICAL_TRIALS
from agent_eval.core.gates import Gates
from agent_eval.core.trial import CaseKey, Pair, Trial
from agent_eval.run.memory import history
from agent_eval.stats.design import CaseDesign, Level
from benchmarks.cores import on_all_cores
from benchmarks.noise import (
    CHANGES,
    FAIL,
    PASS,
    USUAL,
    Imagined,
    Rates,
    Run,
    blocked_and_calls,
    coin,
    imagine,
    simulate,
)
from benchmarks.noise_whole_run import STRAY, erring
from benchmarks.tables import print_header, print_row

Scenario = Callable[[Random], Run]

REMEMBERED = {True: replace(PASS, remembered=True), False: replace(FAIL, remembered=True)}
STEP, STOPPED_BEFORE = 0.02, 0.15
EARLIER_VERSIONS = 20


def recalled(rates: Rates, trials: int, random: Random) -> list[list[Trial]]:
    return [[REMEMBERED[random.random() < rate] for _ in range(trials)] for rate in rates]


def with_memory(base: Rates, head: Rates, memory: Sequence[Sequence[Trial]]) -> list[Imagined]:
    cases = zip(imagine([*map(coin, base)], [*map(coin, head)]), memory, strict=True)
    return [replace(case, design=replace(case.design, remembered=trials)) for case, trials in cases]


def lower(by: float) -> Rates:
    return [max(0, rate - by) for rate in USUAL]


def one_run(base: Rates, head: Rates, trials: int, random: Random, *, was: Rates | None = None) -> Run:
    """`was` are base's rates when it was remembered."""
    return simulate(with_memory(base, head, recalled(was or base, trials, random)), Gates(), random)


class Branch:
    """A default branch that is remembered after each merge, with `trials` at its default."""

    def __init__(self, random: Random) -> None:
        self._random, self._history = random, history.History(format=1)
        self._rates: list[Rates] = []

    def merge(self, rates: Rates) -> None:
        self._memory, name = recalled(rates, 2, self._random), str(len(self._rates))
        self._history.add(name, 0, name, {f"c{index}": own for index, own in enumerate(self._memory)})
        self._rates.append(rates)

    def propose(self, head: Rates) -> Run:
        drawn: list[tuple[history.Point, CaseKey, Pair]] = []

        def draw(point: history.Point, wanted: Mapping[CaseKey, int]) -> dict[CaseKey, list[Pair]]:
            sides, random = (self._rates[int(point.commit)], head), self._random
            pairs = {
                key: [Pair(*(coin(side[int(key.id[1:])])(random) for side in sides)) for _ in range(count)]
                for key, count in wanted.items()
            }
            drawn.extend((point, key, pair) for key, own in pairs.items() for pair in own)
            return pairs

        levels = [
            Level(
                point.commit, {CaseKey("s0", c): s for c, s in scores.items()}, partial(partial, draw, point)
            )
            for point, scores in history.levels(self._history.points[:-1])
        ]
        run = simulate(with_memory(self._rates[-1], head, self._memory), Gates(), self._random, levels)
        if drawn and not any(finding.kind == "slow-decline" for finding in run.findings):
            scores: dict[str, list[float]] = {}
            for _, key, pair in drawn:
                scores.setdefault(key.id, []).append(pair.base.score)
            self._history.recheck(drawn[0][0], scores)
        return replace(run, draws=[*run.draws, *({key: 1} for _, key, _ in drawn)])


def unchanged_after_many_versions(random: Random) -> Run:
    branch = Branch(random)
    for _ in range(EARLIER_VERSIONS + 1):
        branch.merge(USUAL)
    return branch.propose(USUAL)


def lost_until_stopped(random: Random, *, with_history: bool) -> float:
    """What the first pull request that is blocked would have lost in all. Infinite after 20 points."""
    branch = Branch(random)
    for step in range(1, 11):
        branch = branch if with_history else Branch(random)
        branch.merge(lower((step - 1) * STEP))
        if branch.propose(lower(step * STEP)).findings:
            return step * STEP
    return float("inf")


def whole_run(random: Random) -> Run:
    cases = []
    for index, rate in enumerate(USUAL):
        trials, agent = CRITICAL_TRIALS if index < 10 else 2, erring(rate, STRAY)
        [memory] = recalled([rate], trials, random)
        design = CaseDesign(CaseKey(None, f"c{index}"), trials, critical=index < 10, remembered=memory)
        cases.append(Imagined(design, agent, agent))
    return simulate(cases, Gates(), random)


def replayed(reached: int, random: Random, *, halved: bool = False) -> Run:
    """The change reaches so many cases, drawn at random. Each of their trials counts as paid in full."""
    chosen = random.sample(range(len(USUAL)), reached)
    head = list(USUAL)
    if halved:
        head[min(chosen)] /= 2
    cases = with_memory(USUAL, head, recalled(USUAL, 2, random))
    for index, case in enumerate(cases):
        if index not in chosen:
            pairs = [
                Pair(each, replace(each, remembered=False, replayed=True)) for each in case.design.remembered
            ]
            cases[index] = replace(case, design=replace(case.design, unchanged=pairs))
    return simulate(cases, Gates(), random)


def correct(change: str) -> Scenario:
    return partial(one_run, *CHANGES[change], 2)


def as_bad_as_head(change: str) -> Scenario:
    return partial(one_run, *CHANGES[change], 2, was=CHANGES[change][1])


def too_good(now: Rates, was: Rates) -> Scenario:
    return partial(one_run, now, now, 2, was=was)


# By memory and change, each with its multiple of RUNS. Those that are close to a target get the most.
SCENARIOS: dict[tuple[str, str], tuple[Scenario, int]] = {
    ("Correct", "None"): (correct("none"), 4),
    ("Correct", "None, with 10 critical cases and 1 error in 500 calls"): (whole_run, 2),
    ("Correct", "None, after 20 versions that were all as good"): (unchanged_after_many_versions, 1),
    ("Correct", "One case breaks"): (correct("one case breaks"), 2),
    ("Correct", "One case halves"): (correct("one case halves"), 10),
    ("Correct", "All drop 10 points"): (correct("all drop 10 points"), 2),
    ("20 points too good", "None"): (too_good(lower(0.2), USUAL), 1),
    ("99% for a case that now passes 2%", "None"): (too_good([0.02, *USUAL[1:]], USUAL), 1),
    ("100% for 10 cases that pass 70%", "None"): (too_good([0.7] * 10, [1] * 10), 1),
    ("As bad as head", "One case breaks"): (as_bad_as_head("one case breaks"), 1),
    ("As bad as head", "One case halves"): (as_bad_as_head("one case halves"), 10),
    ("As bad as head", "All drop 10 points"): (as_bad_as_head("all drop 10 points"), 1),
    ("Correct, with replay", "Reaches 5 cases, and is harmless"): (partial(replayed, 5), 2),
    ("Correct, with replay", "Halves the steadiest of those 5"): (partial(replayed, 5, halved=True), 2),
}
DECLINES = {"Against base alone": False, "With history": True}


def measure(run: Scenario, seed: str, runs: int) -> tuple[float, float]:
    random = Random(seed)
    return blocked_and_calls(run(random) for _ in range(runs))


def row(memory: str, change: str, runs: int) -> list[str]:
    run, times = SCENARIOS[memory, change]
    blocked, calls = measure(run, f"{memory}: {change}", times * runs)
    return [memory, change, f"{times * runs:,}", f"{blocked:.1%}", f"{calls:,.0f}"]


def decline_row(name: str, runs: int) -> list[str]:
    random = Random(name)
    lost = [lost_until_stopped(random, with_history=DECLINES[name]) for _ in range(runs)]
    middle = f"{100 * median(lost):.0f}" if median(lost) < 1 else "over 20"
    return [name, f"{fmean(each < STOPPED_BEFORE for each in lost):.1%}", middle]


def main(runs: int = 500) -> None:
    print_header("Memory", "Change", "Runs", "Blocked", "Calls")
    for cells in on_all_cores(row, [(memory, change, runs) for memory, change in SCENARIOS]):
        print_row(*cells)
    series = max(1, 2 * runs // 5)
    print_header(
        "Steps of 2 points", "Stopped before 15 are lost", "Median loss at the blocked step", runs=series
    )
    for cells in on_all_cores(decline_row, [(name, series) for name in DECLINES]):
        print_row(*cells)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
