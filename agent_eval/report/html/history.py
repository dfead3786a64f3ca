"""Each suite's score and cost along the default branch, as line charts that need no script."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from math import floor
from xml.etree.ElementTree import Element

from agent_eval.core import text
from agent_eval.core.results import HistoryPoint, SuiteHistory
from agent_eval.report.format import Report
from agent_eval.report.html.elements import el, panel

_WIDTH, _HEIGHT = 560, 190
_RIGHT, _TOP, _BOTTOM = 538, 12, 162
_DIGIT_WIDTH = 8
_ABOUT = (
    "One point for each version of the agent on the default branch. The last, ringed point is head. "
    "A dashed line marks an accepted regression, where a new level starts."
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
    ticks = low, (low + high) / 2, high
    left = 12 + _DIGIT_WIDTH * max(len(show(figure)) for figure in ticks)

    def x(index: int) -> float:
        return left + 12 + (_RIGHT - left - 24) * index / max(1, len(points) - 1)

    def y(figure: float) -> float:
        return _BOTTOM - (_BOTTOM - _TOP) * (figure - low) / (high - low)

    def label(point: HistoryPoint) -> str:
        return "head" if point is history.head else f"{point.commit[:7]}, {_day(point)}"

    def shapes() -> Iterator[Element]:
        for figure in ticks:
            yield _shape("line.grid", x1=left, x2=_RIGHT, y1=y(figure), y2=y(figure))
            yield _shape("text.end", show(figure), x=left - 8, y=y(figure) + 4)
        for index in (index for index, point in enumerate(points) if point.accepted):
            yield _shape("line.accepted", x1=x(index), x2=x(index), y1=_TOP, y2=_BOTTOM)
        yield el("polyline", points=" ".join(f"{x(index):.1f},{y(figure):.1f}" for index, figure in known))
        for index, figure in known:
            point = points[index]
            tip = el("title", f"{label(point)}: {show(figure)}, over {text.count(point.cases, 'case')}")
            kind, radius = ("circle.head", 5) if point is history.head else ("circle", 3)
            yield _shape(kind, tip, cx=x(index), cy=y(figure), r=radius)
        yield _shape("text", label(points[0]), x=left, y=_HEIGHT - 8)
        if len(points) > 1:
            yield _shape("text.end", label(points[-1]), x=_RIGHT, y=_HEIGHT - 8)

    known: Sequence[tuple[int, float]] = [
        (index, figure) for index, point in enumerate(points) if (figure := value(point)) is not None
    ]
    change = f"from {show(known[0][1])} to {show(known[-1][1])}" if known[1:] else show(known[0][1])
    drawing = el(
        "svg", shapes(), viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img", aria_label=f"{title}: {change}"
    )
    return el("figure", el("figcaption", el("b", title), " ", el("span.quiet", change)), drawing)


def _shape(selector: str, content: str | Element | None = None, **numbers: float) -> Element:
    return el(selector, content, **{name: f"{number:.1f}" for name, number in numbers.items()})


def _day(point: HistoryPoint) -> str:
    try:
        return f"{datetime.fromtimestamp(point.time, UTC):%Y-%m-%d}"
    except (OverflowError, ValueError, OSError):
        return "no date"
