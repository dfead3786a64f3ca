"""Gets drafts for each topic, and runs them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from agent_eval.authoring.confirmation import FAILS, PASSES, Requirement, Series
from agent_eval.authoring.project import Project
from agent_eval.authoring.suggest.topics import Topic
from agent_eval.core.errors import FatalError, TrialError
from agent_eval.core.options import Progress
from agent_eval.core.text import count, name
from agent_eval.run.probes.drafts import Draft, Drafter
from agent_eval.run.trials.trial_runner import TrialRunner

_CALLS_PER_DRAFT = PASSES.needed + FAILS.needed


class Suggestion(NamedTuple):
    draft: Draft
    topic: Topic
    evidence: list[str]
    """Where and how often it passed, and then where it failed, in words."""


@dataclass
class SuggestResult:
    suggestions: list[Suggestion] = field(default_factory=list)
    dropped: list[tuple[str, str]] = field(default_factory=list)
    """Each draft's id, and why."""
    uncovered: list[str] = field(default_factory=list)
    """The topics that got no case."""
    errors: list[str] = field(default_factory=list)


class _Rejection(NamedTuple):
    why: str
    is_error: bool = False


def cost(topics: Sequence[Topic], project: Project) -> str:
    drafts = sum(topic.most_drafts for topic in topics)
    subject = count(len(topics), "surviving mutant" if topics[0].mutant else "file")
    return (
        f"Asking the judge about {subject}, for up to {count(drafts, 'draft')}. "
        f"Confirming a draft takes {_CALLS_PER_DRAFT} agent calls, or more if its results vary. "
        f"{project.spend_note}"
    )


class SuggestRun:
    def __init__(self, project: Project, topics: Sequence[Topic]) -> None:
        """Raises FatalError if there is no judge to ask."""
        self._project, self._topics, self._found = project, topics, SuggestResult()
        self._ids = {entry.case.id for suite in project.plan.suites for entry in suite.cases}
        for topic in topics:
            if not (judge := project.suite_runner(topic.suite).judge):
                fix = topic.suite.config.how_to_add_a_judge
                raise FatalError("The judge model writes the drafts, and the config has no `judge`.", fix=fix)
            judge.connect()

    def run(self, progress: Progress) -> SuggestResult:
        session, left = self._project.session, 0
        calls = session.agent_calls
        session.rate_limiters.on_wait = lambda reason: progress(len(calls), len(calls) + left, reason)
        try:
            for done, topic in enumerate(self._topics):
                left = sum(each.most_drafts for each in self._topics[done:]) * _CALLS_PER_DRAFT
                progress(len(calls), len(calls) + left)
                if not self._cover(topic):
                    self._found.uncovered.append(f"No draft fails {topic.bad_name}.")
        except (FatalError, OSError, KeyboardInterrupt) as error:
            self._found.errors.append(f"The run stopped early. {FatalError.of(error)}")
        return self._found

    def _cover(self, topic: Topic) -> bool:
        """Whether some case now fails on its wrong version."""
        suite_runner, found = self._project.suite_runner(topic.suite), self._found
        with suite_runner.variant(topic.good) as good, suite_runner.variant(topic.bad()) as bad:
            if self._covered_already(topic, bad):
                return True
            drafts = self._drafts(topic)
            jobs = [partial(self._tried, draft, topic, good, bad) for draft in drafts]
            outcomes: dict[int, Suggestion | _Rejection] = {}
            try:
                outcomes.update(suite_runner.pool.run(jobs))
            finally:
                for index, outcome in sorted(outcomes.items()):
                    if isinstance(outcome, Suggestion):
                        found.suggestions.append(outcome)
                    else:
                        found.dropped.append((drafts[index].case.id, outcome.why))
        if outcomes and all(isinstance(each, _Rejection) and each.is_error for each in outcomes.values()):
            found.errors.append(f"No draft for {name(topic.path)} could be tried.")
        return any(isinstance(each, Suggestion) and each.evidence[1:] for each in outcomes.values())

    def _covered_already(self, topic: Topic, bad: TrialRunner) -> bool:
        """By a draft for another mutant of the same rule."""
        for suggestion in self._found.suggestions:
            ours, theirs = topic.mutant, suggestion.topic.mutant
            if ours and theirs and (ours.path, ours.rule) == (theirs.path, theirs.rule):
                on_bad = self._series(FAILS, suggestion.draft, topic, bad)
                if on_bad.run():
                    suggestion.evidence.append(f"{on_bad} {topic.bad_name}.")
                    return True
        return False

    def _drafts(self, topic: Topic) -> list[Draft]:
        drafter, found = Drafter(self._project.suite_runner(topic.suite), self._ids), self._found
        drafts: list[Draft] = []
        try:
            earlier = [each.draft for each in found.suggestions]
            drafts.extend(drafter.drafts(topic.subject(), topic.most_drafts, earlier))
        except TrialError as error:
            found.errors.append(f"No {'more ' * bool(drafts)}drafts came for {name(topic.path)}. {error}")
        found.dropped += drafter.dropped
        if unreadable := drafter.unreadable:
            why = f"{count(len(unreadable), 'answer')} of the judge held no readable draft. {unreadable[0]}"
            if drafts or drafter.dropped:
                found.dropped.append((topic.path, why))
            else:
                found.errors.append(f"No drafts came for {name(topic.path)}. {why}")
        return drafts

    def _tried(
        self, draft: Draft, topic: Topic, good: TrialRunner, bad: TrialRunner
    ) -> Suggestion | _Rejection:
        """The trials most likely to drop it come first."""
        must_fail = not (topic.is_whole_file and draft.only_tests_the_trigger_of(topic.skill))
        on_good, on_bad = self._series(PASSES, draft, topic, good), self._series(FAILS, draft, topic, bad)
        if on_good.run(up_to=1) and (not must_fail or on_bad.run()) and on_good.run():
            fails = [f"{on_bad} {topic.bad_name}."] if must_fail else []
            return Suggestion(draft, topic, [f"{on_good} {topic.good_name}.", *fails])
        if error := on_good.error or on_bad.error:
            return _Rejection(f"It could not be tried. {error}", is_error=True)
        if on_bad.is_rejected:
            return _Rejection(f"It also passes {topic.bad_name}, so it would not notice.")
        if on_good.as_expected:
            return _Rejection(f"It is flaky {topic.good_name}. {on_good}.")
        reason = next(grade.reason for grade in on_good.trials[0].grades if not grade.passed)
        return _Rejection(f"It fails {topic.good_name}. {reason}{topic.hint}")

    def _series(self, requirement: Requirement, draft: Draft, topic: Topic, runner: TrialRunner) -> Series:
        return self._project.series(requirement, topic.suite, runner, draft.runnable(topic.suite))
