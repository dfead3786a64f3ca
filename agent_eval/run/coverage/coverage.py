"""Whether each changed behaviour file reached the agent in some trial."""

import posixpath
import re
import shlex
from collections.abc import Sequence
from typing import Literal, NamedTuple

from agent_eval.checks.tools import SkillNotUsed
from agent_eval.config.cases import Case
from agent_eval.core.finding import Finding
from agent_eval.core.results import ChangedFile, Coverage
from agent_eval.core.text import count
from agent_eval.plan.behaviour import Change, SuiteMatch
from agent_eval.plan.visibility import NEVER_SEEN
from agent_eval.repo.diff import first_changed_line, is_unfetched_submodule
from agent_eval.repo.plugins import plugins_holding
from agent_eval.repo.skills import SKILL_FILE, skill_at, skill_file_at, split_skill
from agent_eval.repo.stored import stored_differently
from agent_eval.repo.tree import SUBMODULE, Sides
from agent_eval.run.coverage.cut_off import is_cut_off
from agent_eval.run.coverage.exemptions import exemption
from agent_eval.run.coverage.loaded import BySuite, Loaded, trees_with

_A_CASE = "a case that makes the agent use it"


class _Gap(NamedTuple):
    why: str
    fix: str
    wants_a_case: bool = False
    """Then `fix` goes on with `untested` and `suggest`."""


def covered(
    sides: Sides, changes: Sequence[Change], loaded: BySuite
) -> tuple[list[ChangedFile], list[Finding]]:
    """The files of one skill are one finding, as are a plugin's other files, and all of a new plugin."""
    rows = [_cover(sides, change, loaded) for change in changes]
    groups: dict[str, list[tuple[str, _Gap]]] = {}
    for row, gap in rows:
        if gap:
            groups.setdefault(_part_of(sides, row.path), []).append((row.path, gap))
    findings = []
    for part, group in groups.items():
        path, gap = min(group, key=lambda each: not each[0].endswith(SKILL_FILE))
        others = f" Also not evaluated: {count(len(group) - 1, 'related file')}." if len(group) > 1 else ""
        waiver = f", {_or_untested(sides, part, loaded)} {_suggest(sides, path)}"
        findings.append(
            Finding(
                gate="coverage",
                kind="not-evaluated",
                message=f"`{path}` changed, {gap.why}{others}",
                fix=gap.fix + (waiver if gap.wants_a_case else ""),
                path=path,
                line=first_changed_line(sides, path),
                acceptable=True,
            )
        )
    return [row for row, _ in rows], findings


def _or_untested(sides: Sides, part: str, loaded: BySuite) -> str:
    """A whole folder, or each later edit would be red again. But none that may hold something tested."""
    folder, is_tested = part, bool(sides.base.under(part))
    if part.endswith(SKILL_FILE):
        folder = posixpath.dirname(part)
        is_tested = any(run.includes(Change(part, [part])) for run in loaded.values())
    if is_tested or not (folder and sides.head.under(folder)):
        return "or list it under `untested`."
    return f"or add `{folder}/**` to `untested`. Accepting covers only this change."


def _part_of(sides: Sides, path: str) -> str:
    tree, other = (sides.head, sides.base) if path in sides.head.entries else sides
    plugin = next((plugin.root for plugin in plugins_holding(tree, path)), "")
    return (other.under(plugin) and skill_file_at(tree, path)) or plugin or path


def _cover(sides: Sides, change: Change, loaded: BySuite) -> tuple[ChangedFile, _Gap | None]:
    """The file's row in the report, and its gap unless that is excused."""
    kind: Literal["added", "edited", "deleted"] = "edited"
    if change.path not in sides.base.entries or change.path not in sides.head.entries:
        kind = "added" if change.path in sides.head.entries else "deleted"
    row = ChangedFile(path=change.path, change=kind, behaviour=change.is_behaviour, why=change.why)
    found = _coverage(sides, change, loaded) if change.is_behaviour else None
    if not isinstance(found, _Gap):
        row.coverage = "untested" if change.untested and found == "unknown" else found
    elif exempt := exemption(sides, change, loaded):
        row.coverage, row.why = exempt
    elif change.untested:
        row.coverage = "untested"
    else:
        row.coverage = "missing"
        return row, found
    return row, None


def _coverage(sides: Sides, change: Change, loaded: BySuite) -> Coverage | _Gap | None:
    # A suite that the change itself adds does not count as coverage for a file that an older suite watches.
    matches = [match for match in change.matches if not match.suite.added] or change.matches
    needing = [match for match in matches if match.needs_coverage or match.must_be_read]
    if not matches:
        why = f"and is {change.known}, but is under no suite's `paths`."
        return _Gap(why, "Add it to `paths` with a case that tests it", wants_a_case=True)
    if is_unfetched_submodule(sides, change.path):
        fix = "Fetch both of the submodule's commits, or review it and accept."
        return _Gap("but the files of this submodule were not available on both sides.", fix)
    trees = trees_with(sides, change.path)
    if not needing or any(tree.entries[change.path].mode == SUBMODULE for tree in trees):
        return None
    for tree in trees:
        if reason := stored_differently(tree, change.path):
            return _Gap(f"but it is {reason}.", "Review it and accept.")
    runs = [loaded[match.suite.name] for match in needing] if loaded else []
    return _by_trials(sides, change, needing, runs)


def _by_trials(
    sides: Sides, change: Change, needing: list[SuiteMatch], runs: list[Loaded]
) -> Coverage | _Gap | None:
    if plugin := next(filter(None, (run.broken_plugin(change) for run in runs)), None):
        return _Gap(
            f"but the plugin in `{plugin.folder}` does not load. {plugin.reason}",
            "Fix the plugin. `claude plugin validate` shows its errors.",
        )
    answers = {run.includes(change) for run in runs} or {None}
    if (
        runs
        and all(run.hid_description(change.path) for run in runs)
        and _same_but(sides, change, "description", "when_to_use")
    ):
        return _Gap(
            "but the agent did not show the model its whole description.",
            "Shorten the skills' descriptions, or raise `skillListingBudgetFraction` in "
            "`.claude/settings.json`, until all of them fit. "
            "A skill with `paths` is listed only once a matching file is read.",
        )
    if True in answers and is_cut_off(sides, change.path, [pair for run in runs for pair in run.pairs]):
        return _Gap(
            "and the model was sent some of its text, but never the changed words, or only some.",
            "If the agent cuts the file short, shorten it or raise the agent's limit. "
            "Otherwise add a case that makes the agent send this part",
            wants_a_case=True,
        )
    if True in answers or (False in answers and _only_description_changed(sides, change, needing)):
        return "evaluated"
    if reason := _never_loaded(sides, change, needing):
        return _Gap(f"but the agent never loads it. {reason}", "Give it to the agent", wants_a_case=True)
    if None in answers:
        return "unknown" if runs or change.untested else None
    return _not_reached(sides, change, runs)


def _not_reached(sides: Sides, change: Change, runs: list[Loaded]) -> _Gap:
    if any(run.reads_are_hidden for run in runs):
        return _Gap(
            "but nothing shows that the agent read it: the temporary folder's file system records no reads.",
            "Set `TMPDIR` to a folder not mounted with `noatime`, or have the agent report `files_read`.",
        )
    for case in (entry.case for match in change.matches for entry in match.suite.cases):
        if key := _key_that_replaces(change.path, case):
            why = f"but reached the agent in no trial. In `{case.id}`, a file from `{key}` takes its place."
            return _Gap(why, f"Add {_A_CASE}", wants_a_case=True)
    if not any(run.only_saw() for run in runs) or any(skill_at(tree, change.path) for tree in sides):
        return _Gap("but reached the agent in no trial.", f"Add {_A_CASE}", wants_a_case=True)
    if any(change.path in run.read_by_setup for run in runs):
        return _Gap(
            "and `setup` read it, but no trial used anything from it in which the sides differ.",
            "Have `setup` install into its working folder or `$HOME`, and run that copy. For a database, "
            f"put `$AGENT_EVAL_SIDE` into its name, in `setup` and in the agent. Or add {_A_CASE}",
            wants_a_case=True,
        )
    return _Gap(
        "but on neither side did the agent read it, or anything that `setup` made from it.",
        "If the agent runs a copy from outside its workspace, such as an editable install of the checkout, "
        f"install the project in `agent.setup` instead. Otherwise add {_A_CASE}",
        wants_a_case=True,
    )


def _key_that_replaces(path: str, case: Case) -> str | None:
    fixture = case.folders.get("workspace")
    if path in case.files:
        return "files"
    if fixture and path in fixture.entries:
        return "workspace"
    return "setup" if case.setup and re.search(rf"(?<!>)> *{re.escape(path)}(?!\S)", case.setup) else None


def _suggest(sides: Sides, file: str) -> str:
    """The command is there to be pasted into a shell. Without a path, it drafts for the whole change."""
    path = f"./{file}" if file.startswith("-") else file
    can_be_named = sides.head.file(file) and path.isprintable() and "`" not in path
    return f"To draft cases, run `agent-eval suggest {shlex.quote(path) if can_be_named else '--intended'}`."


def _same_but(sides: Sides, change: Change, *keys: str) -> bool:
    """Whether these keys of the front matter differ, and nothing else that a model sees."""
    if not all(tree.file(change.path) for tree in sides):
        return False
    (before, old), (after, new) = (split_skill(tree.text(change.path) or "") for tree in sides)
    differing = {key for key in {*before, *after} - {*NEVER_SEEN} if before.get(key) != after.get(key)}
    return old == new and bool(differing) and differing.issubset(keys)


def _only_description_changed(sides: Sides, change: Change, matches: list[SuiteMatch]) -> bool:
    """The model sees a description in every trial, so a case that wants the skill unused tests it."""
    skill = skill_at(sides.head, change.path)
    if not skill or not _same_but(sides, change, "description"):
        return False
    return any(
        isinstance(check, SkillNotUsed) and not skill.names.isdisjoint(check.skill_not_used)
        for match in matches
        if any(match.suite.config.agent.shows_description(name, sides.head) for name in change.names)
        for entry in match.suite.cases
        for check in entry.case.all_checks
    )


def _never_loaded(sides: Sides, change: Change, matches: list[SuiteMatch]) -> str | None:
    reasons = [
        agent.never_loads(name, tree)
        for match in matches
        for agent, tree in zip(match.suite.agents, sides, strict=True)
        if change.path in tree.entries
        for name in change.names
    ]
    return reasons[0] if all(reasons) else None
