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
from benchmarks import noise
from benchmarks.noise import CHANGES, FAIL, PASS, USUAL, Imagined, Rates, Run, coin, imagine, simulate
from benchmarks.noise_whole_run import STRAY, erring
from benchmarks.tables import print_header, print_row

REMEMBERED = {True: replace(PASS, remembered=True), False: replace(FAIL, remembered=True)}
STEP, STOPPED_BEFORE = 0.02, 0.15
EARLIER_VERSIONS = 20
CELL = "{:.1%}, {:,.0f}"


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
        if drawn and not any(finding.kind == "slow-decline" for finding in run.decision.findings):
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
        if branch.propose(lower(step * STEP)).decision.findings:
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


OTHERS: dict[str, Callable[[Random], Run]] = {
    "10 cases are critical, and 1 call in 500 errors": whole_run,
    "Every case passes 20 points less often than remembered": partial(
        one_run, lower(0.2), lower(0.2), 2, was=USUAL
    ),
    "One case is remembered at 99% and now passes 2%": partial(
        one_run, [0.02, *USUAL[1:]], [0.02, *USUAL[1:]], 2, was=USUAL
    ),
    "10 cases at 70% are remembered as always passing": partial(
        one_run, [0.7] * 10, [0.7] * 10, 2, was=[1] * 10
    ),
    f"The history has {EARLIER_VERSIONS} earlier versions, all as good": unchanged_after_many_versions,
}
# Base is remembered at the rates that head now has.
HIDDEN = {
    name: partial(one_run, *CHANGES[name], 2, was=CHANGES[name][1])
    for name in ("one case breaks", "one case halves", "all drop 10 points")
}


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


REPLAYED: dict[str, Callable[[Random], Run]] = {
    "It reaches no case": partial(replayed, 0),
    "It reaches 5 of 50 cases, and is harmless": partial(replayed, 5),
    "It halves the steadiest of those 5": partial(replayed, 5, halved=True),
}


def measure(run: Callable[[Random], Run], seed: str, runs: int) -> tuple[float, float]:
    """The share of runs blocked, and the mean number of calls."""
    random = Random(seed)
    done = (run(random) for _ in range(runs))
    blocked, calls = zip(*((bool(each.decision.findings), each.calls) for each in done), strict=True)
    return fmean(blocked), fmean(calls)


def cell(run: Callable[[Random], Run], seed: str, runs: int) -> str:
    return CELL.format(*measure(run, seed, runs))


def remembered_table(runs: int) -> None:
    print_header("Trials of base remembered", *CHANGES)
    print_row("0", *(CELL.format(*noise.measure(noise.agent_eval, name, runs)) for name in CHANGES))
    for trials, times in ((2, runs), (10, runs // 4)):
        cells = (cell(partial(one_run, *rates, trials), name, times) for name, rates in CHANGES.items())
        print_row(str(trials), *cells)


def scenario_table(title: str, scenarios: Mapping[str, Callable[[Random], Run]], runs: int) -> None:
    print_header(title, "Blocked, calls")
    for name, run in scenarios.items():
        print_row(name, cell(run, name, runs))


def decline_table(runs: int) -> None:
    print_header("Steps of 2 points", "Stopped before 15 are lost", "Median loss at the blocked step")
    for name, kept in (("Against base alone", False), ("With history", True)):
        random = Random(name)
        lost = [lost_until_stopped(random, with_history=kept) for _ in range(runs)]
        middle = f"{100 * median(lost):.0f}" if median(lost) < 1 else "over 20"
        print_row(name, f"{fmean(each < STOPPED_BEFORE for each in lost):.1%}", middle)


def main(runs: int = 2000) -> None:
    remembered_table(runs)
    scenario_table("No change, with 2 trials remembered", OTHERS, runs // 4)
    scenario_table("Change, with base remembered as no better than head", HIDDEN, runs // 4)
    scenario_table("Change, with base recorded", REPLAYED, runs)
    decline_table(runs // 10)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
