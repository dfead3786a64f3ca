"""Finds the skipped cases that the change reaches after all: by one trial on head, or by remembered ones."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace

from agent_eval.config.suites import EffectiveCase
from agent_eval.core.trial import Pair, Trial
from agent_eval.plan.selection import Selection
from agent_eval.plan.skill_links import folded
from agent_eval.repo.tree import Sides
from agent_eval.run.coverage.coverage import Loaded
from agent_eval.run.sampling.comparison import Comparison
from agent_eval.run.trials.scheduler import Job
from agent_eval.run.trials.suite_runner import skipped_in

_log = logging.getLogger(__name__)


def with_known_cases(
    selection: Selection, sides: Sides, trials_of: Callable[[str], list[Trial]]
) -> Selection:
    """Adds the cases in whose earlier trials the agent reported that it loaded what has changed.
    That it opened the file shows nothing here: many agents open every skill in order to list them."""
    if all(change.is_unseen for change in selection.changes):
        return selection
    chosen = {entry.case.id for entry in selection.cases}
    chosen.update(
        entry.case.id
        for entry in skipped_in(selection)
        if any(
            _reports_loading(trial) and _loaded(trial, selection, sides) for trial in trials_of(entry.case.id)
        )
    )
    return replace(
        selection,
        cases=[entry for entry in selection.suite.cases if entry.case.id in chosen],
        spot_checks=[entry for entry in selection.spot_checks if entry.case.id not in chosen],
    )


def _reports_loading(trial: Trial) -> bool:
    return bool(trial.summary and (trial.summary.skills or trial.summary.files_read))


def with_reached_cases(selection: Selection, sides: Sides, comparison: Comparison) -> Selection:
    """These trials only choose cases. The gates judge those by trials of their own."""
    if not selection.spot_checks:
        return selection
    suite = comparison.runner_of(selection.suite)
    chosen = {entry.case.id for entry in selection.cases}

    def check(entries: Sequence[EffectiveCase]) -> bool:
        """Whether any trial was seen to load the change."""
        was_seen = False
        for index, trial in comparison.sampler.run(suite, [Job(each, suite.runners[1]) for each in entries]):
            entry, loaded = entries[index], _loaded(trial, selection, sides)
            _log.debug("Spot check of %s: loaded the change: %s", entry.case.id, loaded)
            was_seen |= loaded is True
            # A description can do harm without its skill being loaded.
            if loaded is not False or (selection.changes_listing and not trial.passed):
                chosen.add(entry.case.id)
        return was_seen

    if check(selection.spot_checks):
        # The ties missed one case, so they may miss others.
        tried = {entry.case.id for entry in selection.spot_checks}
        check([entry for entry in skipped_in(selection) if entry.case.id not in tried])
    cases = [entry for entry in selection.suite.cases if entry.case.id in chosen]
    return replace(selection, cases=cases, spot_checks=[])


def _loaded(trial: Trial, selection: Selection, sides: Sides) -> bool | None:
    """None if the trial cannot say."""
    if trial.error or not trial.summary:
        return None
    skills = (name for skill in trial.summary.skills or () for name in (skill, skill.rpartition(":")[2]))
    if not selection.changed_skills.isdisjoint(map(folded, skills)):
        return True
    loaded = Loaded(Sides(sides.head, sides.head), [Pair(trial, trial)])
    changes = (change for change in selection.changes if change.path not in selection.suite.case_files)
    answers = {loaded.includes(change) for change in changes if change.path in sides.head.entries}
    if True in answers:
        return True
    return None if None in answers or (trial.summary.skills is None and not answers) else False
