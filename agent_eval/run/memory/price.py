"""What a plan's first round would take: calls, and from memory dollars and minutes."""

from collections.abc import Iterator, Sequence
from math import ceil
from statistics import fmean

from agent_eval.core.results import PlannedSuite
from agent_eval.core.text import dollars
from agent_eval.plan.plan import Plan
from agent_eval.plan.selection import Selection
from agent_eval.repo.tree import Sides
from agent_eval.run.memory.history import Result
from agent_eval.run.memory.memory import Memories, SuiteMemory, widened
from agent_eval.run.trials.judging import examples_of, judge_calls
from agent_eval.run.trials.recordings import likely_free


def priced(plan: Plan, memories: Memories) -> list[PlannedSuite]:
    return [
        _priced(each, plan.sides, memories.get(each.suite.name))
        for each in widened(plan.selections, memories)
    ]


def over_the_limit(plan: Plan, suites: Sequence[PlannedSuite]) -> Iterator[str]:
    """Only a warning, as head may cost less than base did. The run stops once its own trials show it."""
    limits = [selection.suite.config.max_spend_usd for selection in plan.selections]
    totals = [
        (f"of suite `{s.name}` " if s.name else "", s.usd or 0, most)
        for s, most in zip(suites, limits, strict=True)
    ]
    totals.append(("", sum(suite.usd or 0 for suite in suites), max(limits, default=0)))
    for where, usd, most in totals:
        if usd > most:
            yield (
                f"By earlier runs, the first round {where}costs about {dollars(usd)}, and `max_spend_usd` is "
                f"${most:g}. Raise it, or lower `trials` or the number of cases."
            )
            return


def _priced(selection: Selection, sides: Sides, memory: SuiteMemory | None) -> PlannedSuite:
    summary, config = selection.summary(), selection.suite.config
    remembered = {key.id for key in memory.recall(selection)} if memory else set()
    entries = {each.case.id: each for each in selection.suite.cases}
    calls = dict.fromkeys(summary.spot_checks, 1) | {
        name: entries[name].case.first_trials(config.trials) * (1 if name in remembered else 2)
        for name in summary.cases
    }
    judged = sum(count * judge_calls(entries[name]) for name, count in calls.items())
    judged += sum(example.calls for name in calls for example in examples_of(entries[name].case))
    total = sum(calls.values())
    summary.calls, summary.judge_calls, summary.remembered = total, judged, len(remembered)
    if memory:
        trials = {name: memory.stored.trials(name) for name in calls}
        summary.likely_free = likely_free(selection, sides, memory.store, trials)
        known = {name: result for name in calls if (result := _last_result(memory, name))}
        if (usd := _total(calls, {name: each.cost_usd for name, each in known.items()})) is not None:
            summary.usd = usd + judged * (memory.history.usd_per_judge_call or 0)
        if (ms := _total(calls, {name: each.latency_ms for name, each in known.items()})) is not None:
            summary.minutes = ms / total * ceil(total / config.concurrency) / 60_000
    return summary


def _last_result(memory: SuiteMemory, case: str) -> Result | None:
    if trials := memory.stored.trials(case):
        return Result.of(trials)
    name = memory.names[case]
    return next((point.cases[name] for point in reversed(memory.history.points) if name in point.cases), None)


def _total(calls: dict[str, int], figures: dict[str, float | None]) -> float | None:
    """A case without a figure counts as the mean of the others."""
    known = {name: figure for name, figure in figures.items() if figure is not None}
    if not known:
        return None
    usual = fmean(known.values())
    return sum(count * known.get(name, usual) for name, count in calls.items())
