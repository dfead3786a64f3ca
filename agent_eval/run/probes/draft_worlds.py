"""Picks the world that a drafted case runs in, from the cases that people wrote."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from pydantic_core import to_jsonable_python

from agent_eval.checks.tools import SkillUsed
from agent_eval.config.cases import Case
from agent_eval.config.world import World, as_written
from agent_eval.core.keys import meaning
from agent_eval.repo.patterns import Patterns
from agent_eval.run.probes.draft_requests import Subject


def world_for(subject: Subject, cases: Sequence[Case], defaults: World) -> dict[str, Any]:
    """The keys of the most usual world among the cases for this file. If it has no case, those that all
    cases share. `cases` have their defaults, and the result leaves these out."""
    if own := [_own_keys(case, defaults) for case in cases if _tests(case, subject)]:
        counts = Counter(map(meaning, own))
        return max(own, key=lambda world: (bool(world), counts[meaning(world)]))
    first, *others = [_own_keys(case, defaults) for case in cases] or [{}]
    shared = (key for key in first if all(meaning(each.get(key)) == meaning(first[key]) for each in others))
    return {key: first[key] for key in shared}


def as_data(world: dict[str, Any]) -> dict[str, Any]:
    """As it is written in a case file."""
    return {
        key: value.model_dump(mode="json", exclude_defaults=True, by_alias=True)
        if key == "fakes"
        else to_jsonable_python(as_written(value))
        for key, value in world.items()
    }


def _tests(case: Case, subject: Subject) -> bool:
    used = (name for check in case.all_checks if isinstance(check, SkillUsed) for name in check.skill_used)
    if subject.skill and not subject.skill.names.isdisjoint([*case.skill, *used]):
        return True
    return bool(Patterns(case.paths).matching(subject.path))


def _own_keys(case: Case, defaults: World) -> dict[str, Any]:
    differing = (
        key
        for key in World.model_fields
        if as_written(getattr(case, key)) != as_written(getattr(defaults, key))
    )
    return {
        key: case.fakes.without(defaults.fakes) if key == "fakes" else getattr(case, key) for key in differing
    }
