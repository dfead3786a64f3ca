"""Whether each changed behaviour file reached the agent in some trial."""

import re
import shlex
from collections.abc import Collection, Iterable, Mapping
from typing import Literal

from agent_eval.changes.diff import first_changed_line, out_of_sight
from agent_eval.changes.skills import skill_at, split_skill
from agent_eval.changes.tree import SUBMODULE, SYMLINK, Sides, Tree
from agent_eval.graders.tools import SkillNotUsed
from agent_eval.masking import MASK
from agent_eval.planning.behaviour import Change, Claim
from agent_eval.reports.report import ChangedFile, Coverage, Finding
from agent_eval.trials.trial import Pair

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_OR_UNTESTED = "or list it under `untested`."


class Loaded:
    """What reached the agent in some trials, on either side."""

    def __init__(self, sides: Sides, pairs: Iterable[Pair]) -> None:
        self._sides = sides
        self._skills: set[str] | None = None
        self._files: set[str] | None = None
        self._ran = self._head_errored = False
        read: list[set[str]] = [set(), set()]
        for pair in pairs:
            self._ran = True
            self._head_errored |= pair.head.trace is None
            for side, trace in enumerate(trial.trace for trial in pair):
                if trace and trace.skills is not None:
                    self._skills = self._skills or set()
                    self._skills.update(trace.skills)
                if trace and trace.files_read is not None:
                    self._files = set()
                    read[side].update(trace.files_read)
        if self._files is not None:
            for tree, names in zip(sides, read, strict=True):
                self._files.update(*map(tree.route, _unmasked(names, tree.names)))

    def includes(self, change: Change) -> bool | None:
        """None if the agent cannot say."""
        if not self._ran:
            return False
        answers = {
            self._includes(tree, path)
            for tree in self._sides
            if change.path in tree.entries
            for path in _led_to(tree, change)
        }
        if True in answers:
            return True
        return None if None in answers or self._head_errored else False

    def _includes(self, tree: Tree, path: str) -> bool | None:
        if self._files is not None and path in self._files:
            return True
        skill = skill_at(tree, path)
        if skill and self._skills is not None:
            if _unmasked(self._skills, skill.names).isdisjoint(skill.names):
                return False
            if path == tree.file(skill.path):
                return True
        return None if self._files is None else False


def _unmasked(names: set[str], real: Collection[str]) -> set[str]:
    """A name is masked where a value from `agent.env` happens to be part of it."""
    patterns = (re.compile(".+".join(map(re.escape, name.split(MASK)))) for name in names if MASK in name)
    return names.union(*(filter(pattern.fullmatch, real) for pattern in patterns))


def _led_to(tree: Tree, change: Change) -> set[str]:
    if tree.entries[change.path].mode != SYMLINK:
        return {change.path}
    return set(filter(None, map(tree.file, change.names)))


def cover(
    sides: Sides, change: Change, loaded: Mapping[str | None, Loaded] | None
) -> tuple[ChangedFile, Finding | None]:
    """`loaded` is by suite, and None if no trial was to run."""
    kind: Literal["added", "edited", "deleted"] = "edited"
    if change.path not in sides.base.entries or change.path not in sides.head.entries:
        kind = "added" if change.path in sides.head.entries else "deleted"
    row = ChangedFile(path=change.path, change=kind, behaviour=change.is_behaviour, why=change.why)
    if not change.is_behaviour:
        return row, None
    row.coverage, gap = _coverage(sides, change, loaded)
    if change.untested and row.coverage in ("missing", "unknown"):
        row.coverage = "untested"
    if row.coverage != "missing":
        return row, None
    message, fix = gap
    return row, Finding(
        gate="coverage",
        message=f"`{change.path}` changed, {message}",
        fix=fix,
        path=change.path,
        line=first_changed_line(sides, change.path),
        acceptable=True,
    )


def _coverage(
    sides: Sides, change: Change, loaded: Mapping[str | None, Loaded] | None
) -> tuple[Coverage | None, tuple[str, str]]:
    no_gap = ("", "")
    # A suite that the change itself adds cannot vouch for a file that an older suite holds.
    claims = [claim for claim in change.claims if not claim.suite.added] or change.claims
    needing = [claim for claim in claims if claim.needs_coverage]
    if not claims:
        fix = f"Add it to `paths` with a case that tests it, {_OR_UNTESTED} {_suggest(sides, change)}"
        return "missing", (f"and is {change.known}, but is under no suite's `paths`.", fix)
    if out_of_sight(sides, change.path):
        fix = "Fetch both of the submodule's commits, or review it and accept."
        return "missing", ("but the files of this submodule were not at hand on both sides.", fix)
    entries = [(tree, tree.entries[change.path]) for tree in sides if change.path in tree.entries]
    if not needing or any(entry.mode == SUBMODULE for _, entry in entries):
        return None, no_gap
    if any(tree.content(entry).startswith(_LFS_POINTER) for tree, entry in entries):
        return "missing", (
            "but it is in Git LFS, so the agent saw only its pointer.",
            "Review it and accept.",
        )
    answers = (
        {loaded[claim.suite.name].includes(change) for claim in needing} if loaded is not None else {None}
    )
    if True in answers or (False in answers and _only_description_changed(sides, change, needing)):
        return "evaluated", no_gap
    if reason := _never_loaded(sides, change, needing):
        fix = f"Give it to the agent, {_OR_UNTESTED} {_suggest(sides, change)}"
        return "missing", (f"but the agent never loads it. {reason}", fix)
    if None in answers:
        return ("unknown" if loaded is not None or change.untested else None), no_gap
    return "missing", (
        "but reached the agent in no trial.",
        f"Add a case that makes the agent use it, {_OR_UNTESTED} {_suggest(sides, change)}",
    )


def _suggest(sides: Sides, change: Change) -> str:
    """The command is there to be pasted into a shell. Without a path, it drafts for the whole change."""
    path = f"./{change.path}" if change.path.startswith("-") else change.path
    can_be_named = sides.head.file(change.path) and path.isprintable() and "`" not in path
    return f"To draft cases, run `agent-eval suggest {shlex.quote(path) if can_be_named else '--intended'}`."


def _only_description_changed(sides: Sides, change: Change, claims: list[Claim]) -> bool:
    """The model sees a description in every trial, so a case that wants the skill unused tests it."""
    skill = skill_at(sides.head, change.path)
    if not skill or not all(tree.file(change.path) for tree in sides):
        return False
    before, after = (
        (header | {"description": ""}, body)
        for header, body in (split_skill(tree.text(change.path) or "") for tree in sides)
    )
    return before == after and any(
        isinstance(check, SkillNotUsed) and not skill.names.isdisjoint(check.skill_not_used)
        for claim in claims
        if any(claim.suite.config.agent.shows_description(name, sides.head) for name in change.names)
        for entry in claim.suite.cases
        for check in entry.case.checks
    )


def _never_loaded(sides: Sides, change: Change, claims: list[Claim]) -> str | None:
    reasons = [
        agent.never_loads(name, tree)
        for claim in claims
        for agent, tree in zip(claim.suite.agents, sides, strict=True)
        if change.path in tree.entries
        for name in change.names
    ]
    return reasons[0] if all(reasons) else None
