"""Decides by observation on the cases that are tied to something else than the change.

One is skipped only if a replay, its trials on this base, or one trial on head show no sign of the change."""

import logging
from collections.abc import Callable, Collection
from dataclasses import replace

from agent_eval.core.trial import CaseKey, Pair, Trial
from agent_eval.plan.selection import Selection
from agent_eval.plan.skill_links import folded
from agent_eval.repo.skills import SKILL_FILE, skill_at
from agent_eval.repo.tree import Sides, Tree
from agent_eval.run.coverage.loaded import Loaded, any_known
from agent_eval.run.sampling.comparison import Comparison

_log = logging.getLogger(__name__)


def with_known_cases(
    selection: Selection, sides: Sides, trials_of: Callable[[str], list[Trial]]
) -> Selection:
    """Settles what base's trials can. A replay shows more than they do, so a recorded case is left to it."""
    reached, unreached = set(), set()
    for case in (entry.case.id for entry in selection.spot_checks):
        trials = trials_of(case)
        if any(trial.recording for trial in trials):
            continue
        loaded = {_loaded(trial, selection, sides.base) for trial in trials}
        if True in loaded:
            reached.add(case)
        # Every trial sees the list of skills.
        elif loaded == {False} and not selection.changes_listing:
            unreached.add(case)
    return _settled(selection, reached, unreached)


def with_reached_cases(selection: Selection, sides: Sides, comparison: Comparison) -> Selection:
    """Replays each case that has recordings, and gives each other spot check one trial on head."""
    name, recordings = selection.suite.name, comparison.runner_of(selection.suite).recordings
    unknown = [CaseKey(name, entry.case.id) for entry in selection.spot_checks]
    recorded = [
        key for entry in selection.cases if comparison.recorded.get(key := CaseKey(name, entry.case.id))
    ]
    heads, reached = comparison.look_ahead([*recorded, *unknown]), set()
    for key in unknown:
        last, earlier = heads[key][-1], comparison.recorded.get(key, ())
        if key in comparison.unchanged:
            continue
        differs = (last.went_live or last.replayed) and recordings.never_repeating(earlier) is None
        sees_more = differs and not selection.changes_listing
        on_head = _loaded(last, selection, sides.head)
        on_base = any(_loaded(trial, selection, sides.base) for trial in earlier)
        _log.debug("Spot check of %s: loaded the change: %s", key.id, on_base or on_head)
        # A description can do harm without its skill being loaded.
        if sees_more or on_base or on_head is not False or not last.passed:
            reached.add(key.id)
    return _settled(selection, reached, {key.id for key in unknown})


def _settled(selection: Selection, reached: Collection[str], others: Collection[str]) -> Selection:
    chosen = {*reached, *(entry.case.id for entry in selection.cases)}
    return replace(
        selection,
        cases=[entry for entry in selection.suite.cases if entry.case.id in chosen],
        spot_checks=[e for e in selection.spot_checks if e.case.id not in chosen and e.case.id not in others],
    )


def _loaded(trial: Trial, selection: Selection, tree: Tree) -> bool | None:
    """None if the trial, which ran on `tree`, cannot say."""
    if trial.error or not trial.summary or not trial.transcript:
        return None
    skills = (name for skill in trial.summary.skills or () for name in (skill, skill.rpartition(":")[2]))
    if not selection.changed_skills.isdisjoint(map(folded, skills)):
        return True
    changes = [change for change in selection.changes if change.path not in selection.suite.case_files]
    # An agent may open every skill to list them. Any other file it can use without loading the skill.
    opened = trial.summary.reads.trial if trial.summary.reads else ()
    arguments = str([call.args for call in trial.transcript.load().seen_calls])
    for path in (change.path for change in changes):
        if "/".join(path.split("/")[-2:]) in arguments or (path in opened and not path.endswith(SKILL_FILE)):
            return True
    loaded, answers = Loaded(Sides(tree, tree), [Pair(trial, trial)]), set[bool | None]()
    for change in changes:
        if change.path in tree.entries:
            answers.add(loaded.includes(change))
        elif trial.summary.skills is None or not (skill_at(tree, change.path) or selection.changes_listing):
            answers.add(None)
    return any_known(answers)
