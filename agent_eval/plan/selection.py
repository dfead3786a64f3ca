"""Chooses the cases that a change is known to affect. Observation decides on the others."""

import fnmatch
from collections.abc import Sequence
from dataclasses import dataclass, replace

from agent_eval.config.suites import EffectiveCase, EffectiveSuite
from agent_eval.core.errors import FatalError
from agent_eval.core.results import PlannedSuite
from agent_eval.core.schema import did_you_mean
from agent_eval.plan.behaviour import Change
from agent_eval.plan.ties import Ties
from agent_eval.repo.tree import Sides


@dataclass(frozen=True)
class Selection:
    suite: EffectiveSuite
    cases: list[EffectiveCase]
    changes: list[Change]
    spot_checks: Sequence[EffectiveCase] = ()
    """Cases that are tied to something else. A replay or a trial has to show that each can be skipped."""
    changed_skills: frozenset[str] = frozenset()
    changes_listing: bool = False
    """Whether the list of skills changed, which every trial sees."""

    def summary(self) -> PlannedSuite:
        chosen = dict.fromkeys(entry.case.id for entry in self.cases)
        pairs = sum(entry.case.first_trials(self.suite.config.trials) for entry in self.cases)
        return PlannedSuite(
            name=self.suite.name,
            cases=list(chosen),
            resting=[entry.case.id for entry in self.suite.cases if entry.case.id not in chosen],
            spot_checks=[entry.case.id for entry in self.spot_checks],
            calls=2 * pairs + len(self.spot_checks),
            because=[change.path for change in self.changes],
        )


def select(
    sides: Sides, suite: EffectiveSuite, changes: Sequence[Change], *, run_all: bool
) -> Selection | None:
    """None if the change does not concern this suite."""
    own = [change for change in changes if any(match.suite is suite for match in change.matches)]
    if not own and not run_all:
        return None
    seen = [change for change in own if not change.is_unseen]
    if not seen and not run_all:
        return Selection(suite, [], own)
    if run_all or not any(entry.case.skill or entry.case.paths for entry in suite.cases):
        return Selection(suite, suite.cases, own)
    return _by_ties(sides, suite, seen)


def _by_ties(sides: Sides, suite: EffectiveSuite, changes: list[Change]) -> Selection:
    ties = Ties(sides, suite, changes)
    if ties.reaches_every_case:
        return Selection(suite, suite.cases, changes)
    tied = {entry.case.id for entry in suite.cases if ties.is_tied(entry.case)}
    cases = [entry for entry in suite.cases if entry.case.id in tied]
    others = [
        entry for entry in suite.cases if entry.case.id not in tied and entry.case.known_failing is None
    ]
    skills = frozenset(ties.changed_skills)
    return Selection(suite, cases, changes, others if ties.changes else (), skills, ties.changes_listing)


def narrowed(selections: Sequence[Selection], ids: Sequence[str], tags: Sequence[str]) -> list[Selection]:
    """The cases with any of these ids or tags. An id may be a glob."""
    cases = [entry.case for selection in selections for entry in selection.cases]
    known_ids, known_tags = [case.id for case in cases], {tag for case in cases for tag in case.tags}
    chosen: set[str] = set()
    for name in ids:
        if not (found := [name] if name in known_ids else fnmatch.filter(known_ids, name)):
            raise FatalError(f"No case has the id `{name}`.", fix=did_you_mean(name, known_ids))
        chosen.update(found)
    for tag in set(tags) - known_tags:
        fix = did_you_mean(tag, sorted(known_tags)) if known_tags else "Give some cases `tags`."
        raise FatalError(f"No case has the tag `{tag}`.", fix=fix)

    def wanted(entry: EffectiveCase) -> bool:
        return entry.case.id in chosen or not set(tags).isdisjoint(entry.case.tags)

    return [replace(each, cases=kept) for each in selections if (kept := list(filter(wanted, each.cases)))]
