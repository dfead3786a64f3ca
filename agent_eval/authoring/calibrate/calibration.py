"""Runs the trials, and gathers the result."""

from typing import Any, Literal

from pydantic import BaseModel

from agent_eval.authoring.calibrate import advice
from agent_eval.authoring.calibrate.measuring import TRIALS_TRIED, CaseNoise, Rehearsed, case_noise, rehearse
from agent_eval.authoring.workbench import Workbench
from agent_eval.errors import Problem
from agent_eval.options import Progress
from agent_eval.planning.selection import Selection
from agent_eval.trials.rig import Rig
from agent_eval.trials.scheduler import Scheduler
from agent_eval.trials.trial import CaseKey, Trial


class SuiteCalibration(BaseModel):
    name: str | None
    mean_score: float
    cases: list[CaseNoise]
    rehearsals: list[Rehearsed]
    settings: dict[str, Any]


class Calibration(BaseModel):
    format: Literal[1] = 1
    suites: list[SuiteCalibration]
    errors: list[str]
    """Of trials that could not be measured, which the figures leave out."""
    agent_calls: int
    spend_usd: float | None


def calibrate(bench: Workbench, pairs: int, progress: Progress) -> Calibration:
    scheduler = Scheduler(bench.rigs, progress)
    drawn = scheduler.draw({key: pairs for rig in bench.rigs for key in rig.cases})
    if scheduler.stopped_by:
        raise scheduler.stopped_by
    observed: dict[CaseKey, list[Trial]] = {}
    errors = []
    for key, each in drawn.items():
        trials = [trial for pair in each for trial in pair]
        observed[key] = [trial for trial in trials if trial.error is None]
        if cause := next((trial.error for trial in trials if trial.error is not None), None):
            lost = len(trials) - len(observed[key])
            errors.append(f"{lost} of {len(trials)} trials of `{key.id}` errored: {cause}")
        if not observed[key]:
            raise Problem(errors[-1])
    suites = [
        _suite(selection, rig, observed, 2 * pairs)
        for selection, rig in zip(bench.plan.selections, bench.rigs, strict=True)
    ]
    session = bench.session
    return Calibration(
        suites=suites, errors=errors, agent_calls=len(session.agent_calls), spend_usd=session.spend.total_usd
    )


def _suite(
    selection: Selection, rig: Rig, observed: dict[CaseKey, list[Trial]], each: int
) -> SuiteCalibration:
    cases = case_noise(selection, observed)
    rehearsals = [rehearse(selection, observed, trials) for trials in TRIALS_TRIED]
    run = advice.chosen(rehearsals)
    settings = advice.settings(cases, [observed[key] for key in rig.cases], run)
    if spent := rig.session.spend.total_usd:
        settings = {"max_spend_usd": advice.spend_cap(spent, each * len(cases), run)} | settings
    return SuiteCalibration(
        name=selection.suite.name,
        mean_score=advice.mean_score(cases),
        cases=cases,
        rehearsals=rehearsals,
        settings=settings,
    )
