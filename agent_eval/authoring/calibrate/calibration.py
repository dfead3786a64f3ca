"""Measures the noise of an unchanged agent, and works out the settings that fit it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from math import ceil, floor, log10, sqrt
from random import Random
from statistics import fmean, median, pvariance
from typing import Any, Literal

from pydantic import BaseModel

from agent_eval.authoring.calibrate.agreement import ExampleResult, judge_examples
from agent_eval.authoring.project import Project
from agent_eval.config.cases import Case
from agent_eval.config.settings import SuiteConfig
from agent_eval.core import limits
from agent_eval.core.errors import FatalError
from agent_eval.core.gates import Gates
from agent_eval.core.options import Progress
from agent_eval.core.trial import NOT_RUN, CaseKey, Pair, Trial, TrialSummary
from agent_eval.plan.selection import Selection
from agent_eval.run.sampling.comparison import Comparison
from agent_eval.run.sampling.design import design
from agent_eval.run.sampling.sampler import Sampler
from agent_eval.run.sampling.status import RunStatus
from agent_eval.stats.decide import decide
from agent_eval.stats.design import CaseDesign, SuiteDesign
from agent_eval.stats.measures import COST, LATENCY, SCORE, TOKENS

TRIALS_TRIED = (1, 2, 3, 5, 10)
# There are fewer simulations as the suite grows, so that they take seconds.
MOST_SIMULATIONS, FEWEST_SIMULATIONS, CASES_SIMULATED = 200, 5, 5_000

# Two trials are the fewest that the gate was tuned for. More are advised until a halved case shows.
FEWEST_TRIALS, WANTED_CASE_DROP = 2, 0.5
FLOOR_ERRORS, FLOOR_MARGIN = 3, 0.1
USAGE_FACTOR, SPEND_FACTOR, TIMEOUT_FACTOR, SHORTEST_TIMEOUT_S = 2, 5, 5, 60
CALIBRATING_FACTOR = 1.5
SHORTEST_LATENCY_LIMIT_MS = 1_000


class CaseNoise(BaseModel):
    id: str
    critical: bool
    known_failing: bool
    weight: float
    trials: int
    """Completed ones."""
    passed: int
    score: float
    cost_usd: float | None
    """This, `tokens` and `latency_ms` are medians."""
    tokens: float | None
    latency_ms: float | None
    blocks_if_critical: float
    """The share of unchanged pull requests that it would stop as a critical case."""


class SimulatedRuns(BaseModel):
    """Runs on an unchanged agent at one setting of `trials`."""

    trials: int
    blocked: float
    calls: float
    cost_usd: float | None
    case_drop: float | None
    suite_drop: float | None


class _Resampler:
    """Takes the scheduler's place: it draws the observed trials again, at random."""

    def __init__(self, observed: Mapping[CaseKey, Sequence[Trial]], seed: int) -> None:
        self._observed, self._random = observed, Random(seed)
        self.drawn: list[Trial] = []

    def __call__(self, counts: Mapping[CaseKey, int]) -> dict[CaseKey, list[Pair]]:
        pairs = {
            key: [Pair(*self._random.choices(self._observed[key], k=2)) for _ in range(count)]
            for key, count in counts.items()
        }
        self.drawn.extend(trial for each in pairs.values() for pair in each for trial in pair)
        return pairs


@cache
def _blocks_if_critical(passed: int, trials: int, first_trials: int, min_pass_rate: float) -> float:
    """By the gate's own decision, on a suite that has only this case."""
    if passed == trials:
        return 0
    case = CaseDesign(CaseKey(None, "case"), first_trials, critical=True)
    results = [Trial(n < passed, n < passed, summary=TrialSummary()) for n in range(trials)]
    suite = SuiteDesign(None, Gates(min_critical_pass_rate=min_pass_rate), [case])
    draw = _Resampler({case.key: results}, seed=0)
    decisions = (decide([suite], draw) for _ in range(MOST_SIMULATIONS))
    return fmean(any(each.gate != "score" for each in decision.findings) for decision in decisions)


def _case_noise(case: Case, trials: Sequence[Trial], config: SuiteConfig) -> CaseNoise:
    passed = sum(trial.passed for trial in trials)
    needed = case.model_copy(update={"critical": True}).first_trials(config.trials)
    blocks = _blocks_if_critical(passed, len(trials), needed, config.gates.min_critical_pass_rate)
    return CaseNoise(
        id=case.id,
        critical=case.critical,
        known_failing=case.known_failing is not None,
        weight=case.weight,
        trials=len(trials),
        passed=passed,
        score=fmean(SCORE.values(trials)),
        cost_usd=COST.median(trials),
        tokens=TOKENS.median(trials),
        latency_ms=LATENCY.median(trials),
        blocks_if_critical=blocks,
    )


def simulate(selection: Selection, observed: Mapping[CaseKey, Sequence[Trial]], trials: int) -> SimulatedRuns:
    """Puts the observed trials, drawn again at random, through the gate's own decision."""
    draw = _Resampler(observed, seed=trials)
    runs = max(FEWEST_SIMULATIONS, min(MOST_SIMULATIONS, CASES_SIMULATED // len(selection.cases)))
    suite = design(selection, trials=trials)
    blocked, seen = 0, []
    for _ in range(runs):
        decision = decide([suite], draw)
        blocked += bool(decision.findings)
        seen += decision.sensitivity
    costs = COST.values(draw.drawn)
    return SimulatedRuns(
        trials=trials,
        blocked=blocked / runs,
        calls=len(draw.drawn) / runs,
        cost_usd=fmean(costs) * len(draw.drawn) / runs if costs else None,
        case_drop=_usual([each.case_drop for each in seen]),
        suite_drop=_usual([each.suite_drop for each in seen]),
    )


def _usual(drops: Sequence[float | None]) -> float | None:
    known = [drop for drop in drops if drop is not None]
    return round(median(known), 2) if 2 * len(known) > len(drops) else None


def mean_score(cases: Sequence[CaseNoise]) -> float:
    """As the `score` gate counts it."""
    counted = [case for case in cases if not case.known_failing] or cases
    return fmean([case.score for case in counted], [case.weight for case in counted])


def chosen(simulations: Sequence[SimulatedRuns]) -> SimulatedRuns:
    enough = [each for each in simulations if each.trials >= FEWEST_TRIALS]
    sensitive = (each for each in enough if each.case_drop is not None and each.case_drop <= WANTED_CASE_DROP)
    return next(sensitive, min(enough, key=lambda each: each.case_drop or 1))


def _proposed_settings(
    cases: Sequence[CaseNoise], observed: Sequence[Sequence[Trial]], run: SimulatedRuns
) -> dict[str, Any]:
    """`observed` has the trials of each of the `cases`."""
    weights = sum(case.weight for case in cases)
    variance = sum(
        (case.weight / weights) ** 2 * pvariance(SCORE.values(trials)) / run.trials
        for case, trials in zip(cases, observed, strict=True)
    )
    least = mean_score(cases) - max(FLOOR_ERRORS * sqrt(variance), FLOOR_MARGIN)
    everything = [trial for trials in observed for trial in trials]
    slowest_ms, highest_cost = max(LATENCY.values(everything)), max(COST.values(everything), default=0)
    timeout_s = min(_rounded_up(TIMEOUT_FACTOR * slowest_ms / 1000), limits.TIMEOUT_SECONDS)
    advised: dict[str, Any] = {"trials": run.trials, "timeout_s": max(SHORTEST_TIMEOUT_S, timeout_s)}
    gates = {
        "min_score": max(0, floor(round(least * 20, 6)) / 20),
        "max_latency_ms": max(SHORTEST_LATENCY_LIMIT_MS, _rounded_up(USAGE_FACTOR * slowest_ms)),
    }
    if highest_cost and all(case.cost_usd is not None for case in cases):
        gates["max_cost_usd"] = _rounded_up(USAGE_FACTOR * highest_cost)
    return advised | {"gates": gates}


def spend_cap(spent_usd: float, calls: int, run: SimulatedRuns) -> float:
    """From what was spent, so the judge is included. A red run takes several times a green one."""
    # It also has to let this calibration run again.
    return max(1, _rounded_up(spent_usd * max(SPEND_FACTOR * run.calls / calls, CALIBRATING_FACTOR)))


def _rounded_up(value: float) -> float:
    """To two figures."""
    if value <= 0:
        return 0
    digits = 1 - floor(log10(value))
    rounded = round(ceil(round(value * 10**digits, 6)) / 10**digits, digits)
    return int(rounded) if rounded >= 10 else float(rounded)


class SuiteCalibration(BaseModel):
    name: str | None
    mean_score: float
    cases: list[CaseNoise]
    rehearsals: list[SimulatedRuns]
    settings: dict[str, Any]
    examples: list[ExampleResult] = []


class Calibration(BaseModel):
    format: Literal[1] = 1
    suites: list[SuiteCalibration]
    errors: list[str]
    """Of trials that could not be measured, which the figures leave out."""
    agent_calls: int
    spend_usd: float | None


def calibrate(project: Project, pairs: int, progress: Progress) -> Calibration:
    session, runners = project.session, project.suite_runners
    for runner in runners:
        if runner.judging:
            runner.judging.requires_examples = False  # A poor judge is measured, not refused.
    status = RunStatus(session, progress)
    wanted = {key: pairs for runner in runners for key in runner.cases}
    drawn = Comparison(runners, Sampler(status)).draw(wanted)
    observed: dict[CaseKey, list[Trial]] = {}
    errors, suites = [], []
    if stop := status.stopped_by:
        errors.append(f"{stop.cause} The figures come from fewer trials. Try a lower `--trials`.")
    for key, each in drawn.items():
        trials = [trial for pair in each for trial in pair if trial is not NOT_RUN]
        if completed := [trial for trial in trials if trial.error is None]:
            observed[key] = completed
        if causes := [trial.error for trial in trials if trial.error is not None]:
            errors.append(f"{len(causes)} of {len(trials)} trials of `{key.id}` errored: {causes[0]}")
    if not observed:
        raise FatalError(errors[0])
    for selection, runner in zip(project.plan.selections, runners, strict=True):
        if measured := [entry for key, entry in runner.cases.items() if key in observed]:
            suite = _suite(replace(selection, cases=measured), observed, runner.session.spend.total_usd)
            suite.examples, failures = ([], []) if stop else judge_examples(runner, pairs)
            suites.append(suite)
            errors += failures
    calls, spent = len(session.agent_calls), session.spend.total_usd
    return Calibration(suites=suites, errors=errors, agent_calls=calls, spend_usd=spent)


def _suite(
    selection: Selection, observed: dict[CaseKey, list[Trial]], spent: float | None
) -> SuiteCalibration:
    name, config = selection.suite.name, selection.suite.config
    by_case = {entry.case.id: observed[CaseKey(name, entry.case.id)] for entry in selection.cases}
    cases = [_case_noise(entry.case, by_case[entry.case.id], config) for entry in selection.cases]
    simulations = [simulate(selection, observed, trials) for trials in TRIALS_TRIED]
    run = chosen(simulations)
    settings = _proposed_settings(cases, list(by_case.values()), run)
    if spent:
        settings = {"max_spend_usd": spend_cap(spent, sum(case.trials for case in cases), run)} | settings
    return SuiteCalibration(
        name=name, mean_score=mean_score(cases), cases=cases, rehearsals=simulations, settings=settings
    )
