"""What `paths` leaves out: a change there would run no case, and nobody would be told."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import product

from agent_eval.config.suites import EffectiveSuite
from agent_eval.core.finding import Finding
from agent_eval.core.text import count, names
from agent_eval.core.trial import TrialSummary
from agent_eval.plan.behaviour import ChangeClassifier, under_paths
from agent_eval.plan.plan import Plan
from agent_eval.repo.commands import is_source, is_test_code
from agent_eval.repo.manifests import is_manifest, is_project_metadata
from agent_eval.repo.paths import folders_above, is_within
from agent_eval.repo.patterns import Patterns
from agent_eval.repo.tree import Sides, Tree
from agent_eval.run.coverage.loaded import BySuite, unmasked

_MANY_FILES = 3
_MOST_FINDINGS = 5
_GITS_OWN = (".gitignore", ".gitattributes", ".gitmodules", ".mailmap")
_INSTRUCTIONS = (".md", ".mdc", ".markdown", ".txt")
_PLAIN_IN_YAML = re.compile(r"[\w./*-]+")


def gaps_in_paths(plan: Plan, loaded: BySuite, config: str) -> Iterator[Finding]:
    for suite in plan.suites:
        yield from _unmatched(plan, suite, config)
        if suite.name in loaded:
            yield from _read_unwatched(plan, suite, loaded[suite.name].head_trials)


def _unmatched(plan: Plan, suite: EffectiveSuite, config: str) -> Iterator[Finding]:
    base, head = plan.sides
    lines = suite.config.paths
    has_match = _matches(lines, head)
    if not has_match and not _matches(lines, base):
        yield Finding(
            gate="error",
            kind="paths-match-nothing",
            message=f"`paths` ({names(lines)}) matches no file on either side, so it watches nothing.",
            fix="Write the patterns from the repository's root, for the files that shape the agent.",
            suite=suite.name,
            path=config,
        )
        return
    gone = [change.path for change in plan.changes if change.path not in head.entries]
    emptied = [
        line
        for line in lines
        if any(map(Patterns([line], base.names).matching, gone)) and not _matches([line], head)
    ]
    moved = _moved_away(plan, filter(Patterns(emptied, base.names).matching, gone)) if emptied else []
    if moved or not has_match:
        yield Finding(
            gate="coverage",
            kind="paths-emptied",
            message=f"After this change, {names(emptied or lines)} in `paths` matches no file.",
            fix=f"Add {_lines(moved)} to `paths`."
            if moved
            else "Add the files that now shape the agent to `paths`.",
            suite=suite.name,
            path=config,
            acceptable=True,
        )


def _matches(lines: Sequence[str], tree: Tree) -> bool:
    return any(map(under_paths(Patterns(lines, tree.names), tree), tree.names))


def _moved_away(plan: Plan, gone: Iterable[str]) -> list[str]:
    """New files that nothing watches, with the name or the content of one that is gone."""
    base, head = plan.sides
    marks = {mark for path in gone for mark in (posixpath.basename(path), base.entries[path].oid)}
    return [
        path
        for change in plan.changes
        if (path := change.path) not in base.entries and not change.matches and not change.ignored_by
        if marks & {posixpath.basename(path), head.entries[path].oid}
    ]


def _read_unwatched(plan: Plan, suite: EffectiveSuite, trials: Sequence[TrialSummary]) -> Iterator[Finding]:
    tree = plan.sides.head
    read = {path for trial in trials if trial.reads for path in _used(trial)}
    loaded = {trial.files_read for trial in trials if trial.files_read and not trial.reads}
    read.update(_named_by_instructions(loaded, plan))
    read = set(filter(None, map(tree.file, unmasked(read, tree.names))))
    unwatched = sorted(read - _watched(plan, read, or_exempt=True))
    if not unwatched:
        return
    watched = _watched(plan, tree.entries)
    groups = _grouped(unwatched)
    for files_in_group in groups if len(groups) <= _MOST_FINDINGS else [unwatched]:
        yield _finding(files_in_group, watched, suite)


def _used(trial: TrialSummary) -> set[str]:
    """What a `command` agent read, without what git and build backends read for their own purposes."""
    assert trial.reads
    paths = {*trial.reads.trial, *(trial.files_read or ())}
    packages = {posixpath.dirname(path) for path in paths if path.endswith(("pyproject.toml", "setup.py"))}
    # A package manager reads the manifests of other folders too, where it only looks for its project.
    paths.update(path for path in trial.reads.setup if is_manifest(path) and "/" not in path)
    return {
        path
        for path in paths
        for folder, name in [posixpath.split(path)]
        if name not in _GITS_OWN and not (folder in packages and is_project_metadata(name))
    }


def _named_by_instructions(trials: Collection[Sequence[str]], plan: Plan) -> Iterator[str]:
    """A coding agent reads source as its work. Only other files that its instructions name are behaviour."""
    tree = plan.sides.head
    real = {path: file for read in trials for path in read if (file := tree.file(path))}
    watched = _watched(plan, real.values())
    others = {
        path
        for path, file in real.items()
        if file not in watched and not (is_source(path) or is_test_code(path) or is_manifest(path))
    }
    instructions = {path for path, file in real.items() if file in watched and path.endswith(_INSTRUCTIONS)}
    read_together = (product(instructions.intersection(read), others.intersection(read)) for read in trials)
    for source, path in set().union(*read_together):
        folders = {posixpath.dirname(name) or "." for name in (source, real[source])}
        spellings = "|".join(re.escape(posixpath.relpath(path, folder)) for folder in {".", *folders})
        # A path may follow `./` or a variable, but is not the end or the start of a longer one.
        pattern = rf"(?:(?<![\w./-])|(?<=[}}.A-Z]/))(?:{spellings})(?![\w/-]|\.\w)"
        if re.search(pattern, tree.text(source) or "", re.ASCII):
            yield path


def _watched(plan: Plan, paths: Iterable[str], *, or_exempt: bool = False) -> set[str]:
    head = plan.sides.head
    return {
        file.path
        for file in ChangeClassifier(Sides(head, head), paths).classified_by(plan.suites)
        if file.is_behaviour or (or_exempt and (file.ignored_by or file.untested))
    }


def _grouped(paths: Iterable[str]) -> list[list[str]]:
    """Many files below one top folder are one group, and any other file is its own."""
    by_top = defaultdict(list)
    for path in paths:
        by_top[path.partition("/")[0]].append(path)
    return [
        group
        for files in by_top.values()
        for group in ([files] if len(files) >= _MANY_FILES else [[file] for file in files])
    ]


def _finding(files: list[str], watched: Collection[str], suite: EffectiveSuite) -> Finding:
    subject = names(files) if len(files) == 1 else f"{count(len(files), 'file')} ({names(files, 3)})"
    to_watch, to_ignore = _lines(files), _lines(files, watched)
    other = "" if to_ignore == to_watch else f" {to_ignore}"
    return Finding(
        gate="coverage",
        kind="unwatched-file",
        message=f"The agent used {subject}, which nothing watches. A change there would run no case.",
        fix=f"Add {to_watch} to `paths`, or{other} to `ignore` if it has no effect on the agent.",
        suite=suite.name,
        path=files[0] if len(files) == 1 else posixpath.commonpath(files) or files[0],
        acceptable=True,
    )


def _lines(files: Iterable[str], sparing: Collection[str] = ()) -> str:
    """Patterns for these files, as they are typed in YAML. None of them matches a file in `sparing`."""
    taken = {folder for path in sparing for folder in folders_above(path)}
    lines: dict[str, None] = {}
    for group in _grouped(files):
        common = posixpath.commonpath(group)
        for path in group:
            free = [each for each in folders_above(path) if is_within(each, common) and each not in taken]
            line = f"{_escaped(free[-1])}/**" if free else _escaped(path)
            # Without a slash, a pattern would match that name in every folder.
            lines[line if "/" in line else f"/{line}"] = None
    return ", ".join(f"`{line if _PLAIN_IN_YAML.fullmatch(line) else json.dumps(line)}`" for line in lines)


def _escaped(path: str) -> str:
    return re.sub(r"^[!#]|[*?\[\]{}\\]", r"\\\g<0>", path)
