"""How often the gate blocks a noisy agent, and for how many calls, beside the usual rules.

Usage: python -m benchmarks.noise [RUNS]
"""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from math import comb, sqrt
from random import Random
from statistics import NormalDist, fmean

from agent_eval.core.finding import Finding
from agent_eval.core.gates import Gates
from agent_eval.core.results import Measurement
from agent_eval.core.transcript import Transcript
from agent_eval.core.trial import CaseKey, Pair, Trial
from agent_eval.stats.decide import Judgement, judge, summarize
from agent_eval.stats.design import CaseDesign, Level, SuiteDesign
from benchmarks.cores import on_all_cores
from benchmarks.tables import print_header, print_row

Agent = Callable[[Random], Trial]
Rates = Sequence[float]
Rule = Callable[[Rates, Rates, Random], tuple[bool, int]]
"""From each case's pass rate on base and on head: whether the change is blocked, and the calls made."""

USUAL = [0.99] * 35 + [0.9] * 10 + [0.6] * 5
CHANGES: dict[str, tuple[Rates, Rates]] = {
    "none": (USUAL, USUAL),
    "none, all at 70%": ([0.7] * 50, [0.7] * 50),
    "one case breaks": (USUAL, [0.02, *USUAL[1:]]),
    "one case halves": (USUAL, [0.5, *USUAL[1:]]),
    "all drop 10 points": (USUAL, [rate - 0.1 for rate in USUAL]),
}
PASS = Trial.of(Transcript.of("yes"), passed=True, score=1)
FAIL = Trial.of(Transcript.of("no"), passed=False, score=0)


def coin(rate: float) -> Agent:
    return lambda random: PASS if random.random() < rate else FAIL


@dataclass(frozen=True)
class Imagined:
    """A case, and how the agent behaves on it on each side."""

    design: CaseDesign
    base: Agent
    head: Agent


@dataclass(frozen=True)
class Run:
    judgement: Judgement
    draws: list[dict[CaseKey, int]]
    alone: int = 0

    @property
    def findings(self) -> list[Finding]:
        return [finding for own in self.judgement.findings.values() for finding in own]

    @cached_property
    def decision(self) -> Measurement:
        """With the figures of the report, which take as long again."""
        return summarize(self.judgement)

    @property
    def calls(self) -> int:
        return 2 * sum(sum(draw.values()) for draw in self.draws) + self.alone


def imagine(
    base: Sequence[Agent], head: Sequence[Agent], *, trials: int = 2, suites: int = 1
) -> list[Imagined]:
    return [
        Imagined(CaseDesign(CaseKey(f"s{index % suites}", f"c{index}"), trials), *agents)
        for index, agents in enumerate(zip(base, head, strict=True))
    ]


def simulate(cases: Sequence[Imagined], gates: Gates, random: Random, levels: Sequence[Level] = ()) -> Run:
    by_key = {case.design.key: case for case in cases}
    draws, alone = [], []

    def draw(wanted: Mapping[CaseKey, int]) -> dict[CaseKey, list[Pair]]:
        draws.append(dict(wanted))
        return {
            key: [Pair(by_key[key].base(random), by_key[key].head(random)) for _ in range(count)]
            for key, count in wanted.items()
        }

    def draw_alone(side: str, wanted: Mapping[CaseKey, int]) -> dict[CaseKey, list[Trial]]:
        alone.extend(wanted.values())
        return {
            key: [getattr(by_key[key], side)(random) for _ in range(count)] for key, count in wanted.items()
        }

    suites = [
        SuiteDesign(name, gates, [case.design for case in cases if case.design.key.suite == name], levels)
        for name in dict.fromkeys(key.suite for key in by_key)
    ]
    judgement = judge(suites, draw, partial(draw_alone, "head"), partial(draw_alone, "base"))
    return Run(judgement, draws, sum(alone))


def blocked_and_calls(runs: Iterable[Run]) -> tuple[float, float]:
    """The share of runs with any finding, and the mean number of calls."""
    blocked, calls = zip(*((bool(run.findings), run.calls) for run in runs), strict=True)
    return fmean(blocked), fmean(calls)


def agent_eval(base: Rates, head: Rates, random: Random) -> tuple[bool, int]:
    run = simulate(imagine([*map(coin, base)], [*map(coin, head)]), Gates(), random)
    return bool(run.findings), run.calls


def count_passes(rates: Rates, repeats: int, random: Random) -> list[int]:
    return [sum(random.random() < rate for _ in range(repeats)) for rate in rates]


def threshold(base: Rates, head: Rates, random: Random) -> tuple[bool, int]:
    return fmean(count_passes(head, 1, random)) < 0.95, len(head)


def repeated(blocks: Callable[[list[int], list[int], int], bool], repeats: int) -> Rule:
    def rule(base: Rates, head: Rates, random: Random) -> tuple[bool, int]:
        before, after = (count_passes(rates, repeats, random) for rates in (base, head))
        return blocks(before, after, repeats), 2 * repeats * len(base)

    return rule


def a_majority_flips(before: list[int], after: list[int], repeats: int) -> bool:
    return any(2 * was > repeats > 2 * now for was, now in zip(before, after, strict=True))


def mean_falls(by: float, before: list[int], after: list[int], repeats: int) -> bool:
    return (fmean(before) - fmean(after)) / repeats > by


@cache
def fisher_p(was: int, now: int, repeats: int) -> float:
    passes = was + now
    ways = sum(comb(repeats, on_head) * comb(repeats, passes - on_head) for on_head in range(now + 1))
    return ways / comb(2 * repeats, passes)


def exact_tests(before: list[int], after: list[int], repeats: int) -> bool:
    """Half of 5% for Fisher's test of each case, and half for a Mantel-Haenszel test of the suite."""
    cases = list(zip(before, after, strict=True))
    if any(fisher_p(was, now, repeats) < 0.025 / len(cases) for was, now in cases):
        return True
    shares = [(was + now) / (2 * repeats) for was, now in cases]
    variance = sum(share * (1 - share) for share in shares) * 4 * repeats**2 / (2 * repeats - 1)
    return sum(before) - sum(after) - 1 > NormalDist().inv_cdf(0.975) * sqrt(variance)


RULES: dict[str, Rule] = {
    "Pass rate under 95%": threshold,
    "Any case flips, 1 run": repeated(a_majority_flips, 1),
    "Any case flips, best of 3": repeated(a_majority_flips, 3),
    "Mean falls 5 points, 3 runs": repeated(partial(mean_falls, 0.05), 3),
    "Exact tests, 10 runs": repeated(exact_tests, 10),
    "Exact tests, 20 runs": repeated(exact_tests, 20),
    "agent-eval": agent_eval,
}


def measure(rule: Rule, change: str, runs: int) -> tuple[float, float]:
    """The share of runs blocked, and the mean number of calls."""
    random = Random(change)
    blocked, calls = zip(*(rule(*CHANGES[change], random) for _ in range(runs)), strict=True)
    return fmean(blocked), fmean(calls)


def cell(rule: str, change: str, runs: int) -> str:
    return "{:.1%}, {:,.0f}".format(*measure(RULES[rule], change, runs))


def main(runs: int = 2000) -> None:
    print_header("Rule", *CHANGES, runs=runs)
    for rule in RULES:
        print_row(rule, *on_all_cores(cell, [(rule, change, runs) for change in CHANGES]))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
