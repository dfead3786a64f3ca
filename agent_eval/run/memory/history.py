"""One suite's results along the default branch. Cases are known by a digest of what they ask."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from statistics import fmean
from typing import Literal

from pydantic import FiniteFloat, ValidationError

from agent_eval.core.finding import Part
from agent_eval.core.keys import key_of
from agent_eval.core.results import HistoryPoint
from agent_eval.core.trial import Trial
from agent_eval.repo.diff import lines
from agent_eval.repo.tree import Sides, Tree
from agent_eval.runtime.store import Store
from agent_eval.stats.measures import COST, LATENCY, SCORE

MOST_POINTS = 100
MOST_FILES = MOST_LINES = 20
MOST_TRIALS_POOLED = 10
# If a commit now scores this much under its record, the provider or the machine has changed.
OUT_OF_DATE = 0.1
WHOLE_SUITE = "*"


class Result(Part):
    score: FiniteFloat
    cost_usd: FiniteFloat | None = None
    latency_ms: FiniteFloat | None = None
    out_of_date: bool = False
    rechecked_score: FiniteFloat = 0
    rechecked_trials: int = 0
    """Those that ran later, when this commit seemed to be better than some head."""

    @classmethod
    def of(cls, trials: Sequence[Trial]) -> "Result":
        score = fmean(SCORE.values(trials))
        return cls(score=score, cost_usd=COST.median(trials), latency_ms=LATENCY.median(trials))

    @property
    def level(self) -> float:
        return self.rechecked_score if self.rechecked_trials else self.score


class Point(Part):
    commit: str
    time: int
    version: str
    """A digest of the behaviour files and the agent's settings."""
    cases: dict[str, Result] = {}
    accepted: set[str] = set()
    """The cases whose level starts anew here, or WHOLE_SUITE."""


class FileEdit(Part):
    exists: bool
    added: set[str]
    removed: set[str]
    """Digests of lines that only one side has."""

    def is_in(self, tree: Tree, path: str) -> bool:
        own = _digests(tree, path)
        return (path in tree.entries) == self.exists and self.added <= own and not self.removed & own


class Edit(Part):
    """Recognizes a change on the default branch, however it was merged and whatever was merged before it."""

    after: int
    """The time of its base. An earlier commit may lack a removed line too."""
    files: dict[str, FileEdit]

    @classmethod
    def of(cls, sides: Sides, paths: Iterable[str], time: int) -> "Edit":
        files: dict[str, FileEdit] = {}
        for path in sorted(paths):
            before, after = (_digests(tree, path) for tree in sides)
            if before != after:
                added, removed = (set(sorted(each)[:MOST_LINES]) for each in (after - before, before - after))
                files[path] = FileEdit(exists=path in sides.head.entries, added=added, removed=removed)
            if len(files) == MOST_FILES:
                break
        return cls(after=time, files=files)

    def is_in(self, tree: Tree, time: int) -> bool:
        found = (edit.is_in(tree, path) for path, edit in self.files.items())
        return bool(self.files) and time >= self.after and all(found)


def _digests(tree: Tree, path: str) -> set[str]:
    return {key_of(line.strip().hex()) for line in lines(tree, path)}


class History(Part):
    format: Literal[1]
    points: list[Point] = []
    accepted: dict[str, set[str]] = {}
    """By version: what was accepted for a head that may yet be merged."""
    edits: dict[str, Edit] = {}
    """By the same versions. If another change is merged first, the branch never has that version."""
    last_passed: dict[str, str] = {}
    """By case: the last commit at which it passed every trial."""
    usd_per_judge_call: FiniteFloat | None = None
    remembered: str | None = None
    """The commit of the last run with `--remember`."""

    def add(self, commit: str, time: int, version: str, trials: Mapping[str, Sequence[Trial]]) -> Point:
        """A commit that changes no behaviour shares the point before it."""
        point = next((each for each in self.points if each.commit == commit), None)
        if point is None:
            earlier = [each for each in self.points if each.time <= time]
            if earlier and earlier[-1].version == version:
                point = earlier[-1]
            else:
                point = Point(commit=commit, time=time, version=version)
                self.points = [*earlier, point, *self.points[len(earlier) :]][-MOST_POINTS:]
        point.accepted |= self.accepted.pop(version, set())
        for case, own in trials.items():
            point.cases[case] = Result.of(own)
            if all(trial.passed for trial in own):
                self.last_passed[case] = point.commit
        return point

    def accept(self, version: str, cases: Collection[str], edit: Edit) -> None:
        self.accepted = dict(
            [*self.accepted.items(), (version, {*cases, *self.accepted.get(version, ())})][-MOST_POINTS:]
        )
        self.edits = {
            key: each for key, each in (self.edits | {version: edit}).items() if key in self.accepted
        }

    def note_merges(self, tree: Tree, time: int, version: str) -> None:
        """Moves the acceptances of the changes that a commit of the default branch holds to its version."""
        for head in [head for head, edit in self.edits.items() if edit.is_in(tree, time)]:
            del self.edits[head]
            cases = self.accepted.pop(head, set())
            self.accepted.setdefault(version, set()).update(cases)

    def up_to(self, commit: str, time: int) -> list[Point]:
        for index, point in enumerate(self.points):
            if point.commit == commit:
                return self.points[: index + 1]
        return [point for point in self.points if point.time <= time]

    def recheck(self, point: Point, scores: Mapping[str, Sequence[float]]) -> None:
        """Takes new scores of an old commit, so that a lucky or stale record is not suspected again."""
        fall = fmean(point.cases[case].level - fmean(own) for case, own in scores.items())
        if fall > OUT_OF_DATE:
            for other in self.points:
                for case in scores.keys() & other.cases.keys():
                    other.cases[case].out_of_date, other.cases[case].rechecked_trials = other is not point, 0
        for case, own in scores.items():
            result = point.cases[case]
            earlier = min(result.rechecked_trials, MOST_TRIALS_POOLED)
            result.rechecked_trials = earlier + len(own)
            result.rechecked_score = (earlier * result.rechecked_score + sum(own)) / result.rechecked_trials


def of_first_release(store: Store, key: str) -> History | None:
    """That kept the history at the top of the cache folder."""
    with suppress(OSError, ValidationError):
        if store.cache:
            return History.model_validate_json((store.cache / f"{key}.history.json").read_bytes())
    return None


def levels(
    points: Sequence[Point], accepted: Collection[str] = ()
) -> Iterator[tuple[Point, dict[str, float]]]:
    """Newest first, each with the scores that no later acceptance has replaced."""
    reset = set(accepted)
    for point in reversed(points):
        if WHOLE_SUITE in reset:
            return
        cases = point.cases.items()
        yield point, {case: each.level for case, each in cases if case not in reset and not each.out_of_date}
        reset |= point.accepted


def chart(points: Sequence[Point], weights: Mapping[str, float]) -> Iterator[HistoryPoint]:
    """Over today's cases. One that did not run at a commit keeps its last result."""
    known: dict[str, Result] = {}
    for point in points:
        known |= {case: result for case, result in point.cases.items() if case in weights}
        if known:
            costs = [result.cost_usd for result in known.values() if result.cost_usd is not None]
            yield HistoryPoint(
                commit=point.commit,
                time=point.time,
                score=fmean([result.score for result in known.values()], [weights[case] for case in known]),
                cost_usd=fmean(costs) if costs else None,
                cases=len(known),
                accepted=bool(point.accepted),
            )
