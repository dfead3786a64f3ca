"""A calibration in the terminal."""

from collections.abc import Iterator, Sequence

import yaml
from rich.text import Text

from agent_eval.authoring.calibrate.agreement import ExampleResult
from agent_eval.authoring.calibrate.calibration import Calibration, CaseNoise, SuiteCalibration, chosen
from agent_eval.core.text import clip, one_line
from agent_eval.report import wording
from agent_eval.report.console import columns, plain, print_lines, sentence, titled
from agent_eval.stats.measures import COST, LATENCY, TOKENS

_UNKNOWN = "unknown"
_TOO_OFTEN_BLOCKED = 0.05


def show(calibration: Calibration) -> None:
    lines: list[Text] = []
    for suite in calibration.suites:
        of = f" of {suite.name}" if suite.name else ""
        lines += titled(f"Cases{of}", _cases(suite))
        lines += titled(f"The judge{of}, on the rubrics' examples", map(sentence, _agreement(suite.examples)))
        lines += titled(f"A run{of} when nothing changed", _simulations(suite))
        lines += titled(f"A plan for changing the agent{of}", map(sentence, _plan(suite)))
    lines += titled("Not measured", map(sentence, calibration.errors))
    lines += [Text(), Text("Proposed for the config", "bold"), *map(plain, snippet(calibration).splitlines())]
    bill = ", ".join(wording.bill(calibration.agent_calls, calibration.spend_usd))
    print_lines([*lines, Text(), plain(bill, "dim")])


def snippet(calibration: Calibration) -> str:
    by_name = {suite.name: suite.settings for suite in calibration.suites}
    return yaml.safe_dump(by_name.get(None) or {"suites": by_name}, sort_keys=False, allow_unicode=True)


def _cases(suite: SuiteCalibration) -> Iterator[Text]:
    def row(case: CaseNoise) -> list[str]:
        cost = TOKENS.show(case.tokens) if case.tokens is not None else _UNKNOWN
        cost = COST.show(case.cost_usd) if case.cost_usd is not None else cost
        latency = LATENCY.show(case.latency_ms or 0)
        return [case.id, f"{case.passed}/{case.trials}", cost, latency, _remark(case)]

    cases = sorted(suite.cases, key=lambda case: (case.passed == case.trials, not case.critical, case.score))
    return columns([list(map(plain, row(case))) for case in cases], ["case", "passed", "cost", "latency", ""])


def _remark(case: CaseNoise) -> str:
    if case.passed == case.trials:
        return "passes now: remove known_failing" if case.known_failing else ""
    if case.known_failing:
        return "known failing"
    if not case.passed:
        return "always fails" + (", and so blocks every run" if case.critical else "")
    blocks = f"blocks {case.blocks_if_critical:.0%} of unchanged runs"
    if case.blocks_if_critical >= _TOO_OFTEN_BLOCKED:
        return f"too flaky to be critical: {blocks}" if case.critical else "flaky: do not make it critical"
    return f"flaky: {blocks}" if case.critical else "flaky"


def _agreement(examples: Sequence[ExampleResult]) -> Iterator[str]:
    if not examples:
        return
    asked, wrong = sum(each.asked for each in examples), sum(each.wrong for each in examples)
    yield f"It agreed in {asked - wrong} of {asked} verdicts ({(asked - wrong) * 100 // asked}%)."
    for name, should_pass in (("False passes", False), ("False failures", True)):
        kind = [each for each in examples if each.should_pass == should_pass]
        counted = f"{sum(each.wrong for each in kind)} of {sum(each.asked for each in kind)}."
        unknown = f"unknown. Add examples under `{'pass' if should_pass else 'fail'}`."
        yield f"{name}: {counted if kind else unknown}"
    for each in (each for each in examples if each.wrong):
        answer, reason = (clip(one_line(text), 120) for text in (each.answer, each.reason or ""))
        verb = "failed" if each.should_pass else "passed"
        yield f'In `{each.case}` it {verb} "{answer}" {each.wrong} of {each.asked} times, saying: {reason}'
    if wrong:
        yield "Two wrong verdicts in a row on one example are an error in a run. Make those rubrics clearer."


def _simulations(suite: SuiteCalibration) -> Iterator[Text]:
    def drop(size: float | None) -> str:
        return "none" if size is None else f"{size:.2f}"

    rows = [
        [
            str(run.trials),
            f"{run.calls:,.0f}",
            _UNKNOWN if run.cost_usd is None else COST.show(run.cost_usd),
            f"{run.blocked:.0%}",
            drop(run.case_drop),
            drop(run.suite_drop),
        ]
        for run in suite.rehearsals
    ]
    titles = ["trials", "calls", "agent's cost", "red", "sees a drop in a case of", "in the mean of"]
    return columns([list(map(plain, row)) for row in rows], titles)


def _plan(suite: SuiteCalibration) -> Iterator[str]:
    mean, step = suite.mean_score, chosen(suite.rehearsals).suite_drop
    yield f"Baseline: a mean score of {mean:.2f}."
    if step is None:
        yield "No drop of any size could be confirmed. Fix the failing cases first."
        return
    if floor := suite.settings["gates"]["min_score"]:
        drop = min(step, mean - floor)
        yield f"Reject below {mean - drop:.2f}, with `max_score_drop: {drop:.2f}`, or keep the stricter 0."
    if mean + step <= 1:
        yield f"Adopt only above {mean + step:.2f}, with `min_score_gain: {step:g}`."
    else:
        yield "There is no room for a gain that stands out from the noise. Add harder cases."
