"""Each suite's score and cost along the default branch, as line charts that need no script."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import pairwise
from math import floor
from xml.etree.ElementTree import Element

from agent_eval.core import text
from agent_eval.core.results import HistoryPoint, SuiteHistory
from agent_eval.report.format import Report
from agent_eval.report.html.elements import el, panel

_HEIGHT, _TOP, _BOTTOM = 190, 12, 162
_ABOUT = (
    "One point for each version of the agent on the default branch. The last, ringed point is head. "
    "A dashed line marks an accepted regression, where a new level starts. "
    "The mean can differ from a gate's: new cases count, and one that did not run has its last result."
)


def section(report: Report) -> Element:
    return panel("History", map(_suite, report.history), el("p.table-note", _ABOUT))


def _suite(history: SuiteHistory) -> Element:
    points = [*history.points, *filter(None, [history.head])]
    lowest = min(0.8, floor(5 * min(point.score for point in points) - 0.1) / 5)
    charts = [_chart("Mean score", history, lambda point: point.score, "{:.2f}".format, (max(0, lowest), 1))]
    if most := max(point.cost_usd or 0 for point in points):
        charts.append(_chart("Cost of a trial", history, lambda p: p.cost_usd, text.dollars, (0, 1.2 * most)))
    return el("div.history", el("h3", el("code", history.suite)) if history.suite else None, charts)


def _chart(
    title: str,
    history: SuiteHistory,
    value: Callable[[HistoryPoint], float | None],
    show: Callable[[float], str],
    span: tuple[float, float],
) -> Element:
    points = [*history.points, *filter(None, [history.head])]
    low, high = span

    # In percent, so that the chart takes any width and its text keeps its size.
    def x(index: int) -> str:
        return f"{3 + 94 * index / max(1, len(points) - 1):.2f}%"

    def y(figure: float) -> str:
        return f"{_BOTTOM - (_BOTTOM - _TOP) * (figure - low) / (high - low):.1f}"

    def day(point: HistoryPoint) -> str:
        return "head" if point is history.head else _day(point)

    def described(index: int, figure: float) -> str:
        point = points[index]
        commit = "" if point is history.head else f"{point.commit[:7]}, "
        return f"{commit}{day(point)}: {show(figure)}, over {text.count(point.cases, 'case')}"

    def shapes() -> Iterator[Element]:
        for figure in (low, (low + high) / 2, high):
            yield el("line.grid", x2="100%", y1=y(figure), y2=y(figure))
            yield el("text.end", show(figure), x="-8", y=y(figure), dy="4")
        for index in (index for index, point in enumerate(points) if point.accepted):
            yield el("line.accepted", x1=x(index), x2=x(index), y1=y(high), y2=y(low))
        for (start, before), (end, after) in pairwise(known):
            yield el("line.trend", x1=x(start), x2=x(end), y1=y(before), y2=y(after))
        for index, figure in known:
            kind, radius = ("circle.head", "5") if points[index] is history.head else ("circle", "3")
            yield el(kind, el("title", described(index, figure)), cx=x(index), cy=y(figure), r=radius)
        yield el("text", day(points[0]), y=str(_HEIGHT - 8))
        if len(points) > 1:
            yield el("text.end", day(points[-1]), x="100%", y=str(_HEIGHT - 8))

    known: Sequence[tuple[int, float]] = [
        (index, figure) for index, point in enumerate(points) if (figure := value(point)) is not None
    ]
    change = f"from {show(known[0][1])} to {show(known[-1][1])}" if known[1:] else show(known[0][1])
    drawing = el("svg", shapes(), height=str(_HEIGHT), role="img", aria_label=f"{title}: {change}")
    values = el("details", el("summary", "Values"), (el("p", described(*each)) for each in reversed(known)))
    return el("figure", el("figcaption", el("b", title), " ", el("span.quiet", change)), drawing, values)


def _day(point: HistoryPoint) -> str:
    try:
        return f"{datetime.fromtimestamp(point.time, UTC):%Y-%m-%d}"
    except (OverflowError, ValueError, OSError):
        return "no date"
