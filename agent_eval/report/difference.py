"""The headline of `compare`: what differs between the sides, with cost and time."""

from collections.abc import Iterator
from statistics import fmean

from agent_eval.core.text import count, dollars
from agent_eval.report.format import Report

OUTCOMES = {"better": "Better", "worse": "Worse", "none": "No confirmed difference"}


def reason(report: Report) -> str:
    statuses = [case.status for case in report.cases]
    moved = [f"{statuses.count(each):,} {each}" for each in ("regressed", "improved") if each in statuses]
    cases = count(len(statuses), "case")
    parts = [f"{' and '.join(moved)} of {cases}" if moved else f"{cases} ran"]
    if any(finding.kind == "more-errors" for finding in report.findings):
        parts.append("head errors more often")
    return "; ".join([*parts, *_figures(report)])


def _figures(report: Report) -> Iterator[str]:
    if score := _means(report, "score"):
        yield "score {:.2f} → {:.2f}".format(*score)
    if cost := _means(report, "cost_usd"):
        yield "cost {} → {} a trial".format(*map(dollars, cost))
    elif tokens := _means(report, "tokens"):
        yield "cost {:,.0f} → {:,.0f} tokens a trial".format(*tokens)
    else:
        yield "cost unknown"
    if time := _means(report, "latency_ms"):
        yield "time {:,.2f} s → {:,.2f} s a trial".format(*(each / 1000 for each in time))


def _means(report: Report, figure: str) -> list[float]:
    """Base's and head's, over the cases that have the figure on both sides."""
    pairs = [(getattr(case.base, figure), getattr(case.head, figure)) for case in report.cases]
    return list(map(fmean, zip(*(pair for pair in pairs if None not in pair), strict=True)))
