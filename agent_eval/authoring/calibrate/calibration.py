"""Runs the trials, and gathers the result."""

from dataclasses import replace
from typing import Any, Literal

from pydantic import BaseModel

from agent_eval.authoring.calibrate import advice
from agent_eval.authoring.calibrate.measuring import TRIALS_TRIED, CaseNoise, Rehearsed, case_noise, rehearse
from agent_eval.authoring.workbench import Workbench
from agent_eval.core.errors import FatalError
from agent_eval.core.options import Progress
from agent_eval.core.trial import NOT_RUN, CaseKey, Trial
from agent_eval.plan.selection import Selection
from agent_eval.run.scheduler import Scheduler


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
    observed: dict[CaseKey, list[Trial]] = {}
    errors = []
    if scheduler.stopped_by:
        errors.append(
            f"{scheduler.stopped_by.cause} The figures rest on fewer trials. Try a lower `--trials`."
        )
    for key, each in drawn.items():
        trials = [trial for pair in each for trial in pair if trial is not NOT_RUN]
        if completed := [trial for trial in trials if trial.error is None]:
            observed[key] = completed
        if cause := next((trial.error for trial in trials if trial.error is not None), None):
            errors.append(
                f"{len(trials) - len(completed)} of {len(trials)} trials of `{key.id}` errored: {cause}"
            )
    if not observed:
        raise FatalError(errors[0])
    suites = [
        _suite(replace(selection, cases=measured), observed, rig.session.spend.total_usd)
        for selection, rig in zip(bench.plan.selections, bench.rigs, strict=True)
        if (measured := [entry for key, entry in rig.cases.items() if key in observed])
    ]
    session = bench.session
    return Calibration(
        suites=suites, errors=errors, agent_calls=len(session.agent_calls), spend_usd=session.spend.total_usd
    )


def _suite(
    selection: Selection, observed: dict[CaseKey, list[Trial]], spent: float | None
) -> SuiteCalibration:
    cases = case_noise(selection, observed)
    rehearsals = [rehearse(selection, observed, trials) for trials in TRIALS_TRIED]
    run = advice.chosen(rehearsals)
    settings = advice.settings(
        cases, [observed[CaseKey(selection.suite.name, case.id)] for case in cases], run
    )
    if spent:
        settings = {
            "max_spend_usd": advice.spend_cap(spent, sum(case.trials for case in cases), run)
        } | settings
    return SuiteCalibration(
        name=selection.suite.name,
        mean_score=advice.mean_score(cases),
        cases=cases,
        rehearsals=rehearsals,
        settings=settings,
    )
