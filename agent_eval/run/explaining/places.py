"""Points a case's finding at the first change in a file that the agent loaded, or else may have."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial

from agent_eval.core.finding import Finding
from agent_eval.core.trial import CaseKey
from agent_eval.plan.plan import Plan
from agent_eval.plan.selection import Selection
from agent_eval.repo import diff
from agent_eval.repo.tree import Sides
from agent_eval.run.blame.pieces import hunk_text
from agent_eval.run.coverage.loaded import Loaded
from agent_eval.run.sampling.comparison import Comparison


def with_places(findings: Sequence[Finding], plan: Plan, comparison: Comparison) -> Iterator[Finding]:
    selections = {selection.suite.name: selection for selection in plan.selections}
    first_change: Callable[[str], dict[str, object]] = cache(partial(_first_change, plan.sides))
    for finding in findings:
        path = None
        if finding.case and finding.gate != "error":
            loaded = Loaded(plan.sides, comparison.pairs[CaseKey(finding.suite, finding.case)])
            path = _likeliest_file(selections[finding.suite], loaded)
        yield finding.model_copy(update=first_change(path)) if path else finding


def _likeliest_file(selection: Selection, loaded: Loaded) -> str | None:
    rules = {*selection.suite.rule_files, *selection.suite.scripts}
    likeliest = min(
        (change for change in selection.changes if change.path not in rules),
        key=lambda change: ((True, None, False).index(loaded.includes(change)), not change.known),
        default=None,
    )
    return likeliest.path if likeliest else None


def _first_change(sides: Sides, path: str) -> dict[str, object]:
    shown = next((hunk_text(sides, hunk) for hunk in diff.hunks(sides, path)), None)
    return {"path": path, "line": diff.first_changed_line(sides, path), "diff": shown or None}
