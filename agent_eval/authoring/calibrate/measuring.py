"""What repeated trials of an unchanged agent show."""

from collections.abc import Mapping, Sequence
from random import Random
from statistics import fmean, median

from pydantic import BaseModel

from agent_eval.core.trial import CaseKey, Pair, Trial
from agent_eval.plan.selection import Selection
from agent_eval.run.evaluation import design
from agent_eval.stats.decide import decide
from agent_eval.stats.measures import COST, LATENCY, SCORE, TOKENS

TRIALS_TRIED = (1, 2, 3, 5, 10)
# Rehearsals get fewer as the suite grows, so that they take seconds.
MOST_REHEARSALS, FEWEST_REHEARSALS, CASES_REHEARSED = 200, 5, 5_000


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


class Rehearsed(BaseModel):
    """Runs on an unchanged agent at one setting of `trials`."""

    trials: int
    blocked: float
    calls: float
    cost_usd: float | None
    case_drop: float | None
    suite_drop: float | None


def case_noise(selection: Selection, observed: Mapping[CaseKey, Sequence[Trial]]) -> list[CaseNoise]:
    suite, rows = selection.suite, []
    for case in (entry.case for entry in selection.cases):
        trials = observed[CaseKey(suite.name, case.id)]
        passed = sum(trial.passed for trial in trials)
        needed = case.model_copy(update={"critical": True}).first_trials(suite.config.trials)
        rows.append(
            CaseNoise(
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
                blocks_if_critical=1 - (passed / len(trials)) ** needed,
            )
        )
    return rows


def rehearse(selection: Selection, observed: Mapping[CaseKey, Sequence[Trial]], trials: int) -> Rehearsed:
    """Puts the observed trials, drawn again at random, through the gate's own decision."""
    random, drawn = Random(trials), list[Trial]()

    def draw(counts: Mapping[CaseKey, int]) -> dict[CaseKey, list[Pair]]:
        pairs = {
            key: [Pair(*random.choices(observed[key], k=2)) for _ in range(count)]
            for key, count in counts.items()
        }
        drawn.extend(trial for each in pairs.values() for pair in each for trial in pair)
        return pairs

    runs = max(FEWEST_REHEARSALS, min(MOST_REHEARSALS, CASES_REHEARSED // len(selection.cases)))
    suite = design(selection, trials=trials)
    blocked, seen = 0, []
    for _ in range(runs):
        decision = decide([suite], draw)
        blocked += bool(decision.findings)
        seen += decision.sensitivity
    costs = COST.values(drawn)
    return Rehearsed(
        trials=trials,
        blocked=blocked / runs,
        calls=len(drawn) / runs,
        cost_usd=fmean(costs) * len(drawn) / runs if costs else None,
        case_drop=_usual([each.case_drop for each in seen]),
        suite_drop=_usual([each.suite_drop for each in seen]),
    )


def _usual(drops: Sequence[float | None]) -> float | None:
    known = [drop for drop in drops if drop is not None]
    return round(median(known), 2) if 2 * len(known) > len(drops) else None
