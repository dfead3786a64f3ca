"""Finds the files that grade a change, by watching base's guards and `command` checks run.

A command reads its own scripts and data, and also the files that it examines. Experiments tell them apart.
"""

import posixpath
from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from agent_eval.config.scripts import ScriptUse
from agent_eval.config.suites import EffectiveSuite
from agent_eval.plan.behaviour import Change, ChangeClassifier
from agent_eval.plan.script_runs import Files, Run, ScriptRuns
from agent_eval.repo.commands import is_source, is_test_beside_source
from agent_eval.repo.tree import SYMLINK, Entry, Sides
from agent_eval.runtime.session import Session

_MOST_RUNS = 8
"""For each experiment that goes file by file, as a guard may be a whole test suite."""


class ScriptFinder:
    """Uses base's suites, so that head cannot turn a script into behaviour by adding it to `paths`."""

    def __init__(
        self, sides: Sides, suites: Sequence[EffectiveSuite], session: Session, *, may_run_head: bool
    ) -> None:
        self.sides, self.may_run_head = sides, may_run_head
        self.runs = ScriptRuns(sides.base, session)
        self.changed = set(ChangeClassifier(sides).paths)
        self._rule_files = {path for suite in suites for path in suite.rule_files}
        # Being named by a guard or a check does not make a file part of the agent.
        self._suites = [
            replace(suite, config=suite.config.model_copy(update={"guards": []}), scripts={})
            for suite in suites
        ]
        self._classified: dict[str, Change] = {}

    def used_by(self, suite: EffectiveSuite) -> ScriptUse:
        known, others = set(suite.scripts), self.others(self.changed)
        unevaluated = others | self.untested(self.changed)
        checks = {
            line
            for entry in suite.cases
            for check in entry.case.all_checks
            for line in check.commands()
            # In a fixture project, a command has only the repository's scripts that it names.
            if not entry.case.workspace or any(path in line for path in known)
        }
        guards = {guard.run for guard in suite.config.guards if guard.run and unevaluated - known}
        scripts: set[str] = set()
        for line in sorted(checks | guards):
            scripts |= _Command(self, line, suite.config.timeout_s, known, is_check=line in checks).scripts()
        return ScriptUse(scripts, others - scripts - known)

    def behaviour(self, paths: Collection[str]) -> set[str]:
        return {change.path for change in self._classify(paths) if change.is_behaviour} - self._rule_files

    def untested(self, paths: Collection[str]) -> set[str]:
        return {change.path for change in self._classify(paths) if change.untested} - self._rule_files

    def _classify(self, paths: Collection[str]) -> list[Change]:
        if new := set(paths) - self._classified.keys():
            changes = ChangeClassifier(self.sides, new).classified_by(self._suites)
            self._classified |= {change.path: change for change in changes}
        return [self._classified[path] for path in paths]

    def others(self, paths: Collection[str]) -> set[str]:
        """Those that are neither behaviour, nor the config or a case file."""
        return set(paths) - self.behaviour(paths) - self._rule_files


class _Command:
    def __init__(
        self, finder: ScriptFinder, line: str, timeout_s: float, known: set[str], *, is_check: bool
    ) -> None:
        """`known` are the scripts that the suite's commands name."""
        self._finder, self._line, self._timeout_s, self._is_check = finder, line, timeout_s, is_check
        self._base, self._head = finder.sides
        self._on_base = self._run({})
        self._known = known
        self._used = finder.others(self._on_base.read) - known

    def scripts(self) -> set[str]:
        edited = self._used & self._finder.changed
        if self._on_base.code is None:
            return set() if self._is_check else edited
        # An agent may edit any script of a check, so those matter even if the change leaves them alone.
        wanted = self._used if self._is_check else edited
        # No case covers an `untested` file, so a script among those is no safer than any other.
        found = self._programs(wanted | self._finder.untested(self._on_base.read & self._finder.changed))
        found |= self._needed_beside(found | (self._known & self._on_base.read), wanted - found)
        self._known = self._known | found
        # If head may not run, each edited file that the command reads counts as a script.
        return found | (self._weakening() if self._finder.may_run_head else edited)

    def _run(self, files: Files, stubs: Collection[str] = (), stdin: str = "") -> Run:
        return self._finder.runs.run(self._line, self._timeout_s, files, stubs, stdin)

    def _programs(self, wanted: set[str]) -> set[str]:
        """The files that it starts, and that make it pass by doing nothing, in the folders of `wanted` or
        above. A program under test is started too, but then the test fails."""
        groups: dict[tuple[str, str], set[str]] = defaultdict(set)
        near = {folder for path in wanted for folder in _folders(path)}
        for path in sorted(self._used | wanted):
            folder = posixpath.dirname(path)
            if (path in wanted or folder in near) and (language := self._finder.runs.language(path)):
                groups[folder, language].add(path)
        waiting, found = deque(sorted(groups.values(), key=len)), set[str]()
        for _ in range(_MOST_RUNS):
            if not waiting:
                break
            group = waiting.popleft()
            run = self._run({}, group)
            if run.passed:
                found |= run.started
                # A stub does not start the scripts that the real file would.
                waiting += [group - run.started] if run.started and group - run.started else []
            elif len(group) > 1:
                waiting += ({path} for path in sorted(run.started or group & self._finder.changed)[:3])
        return found

    def _needed_beside(self, programs: set[str], wanted: set[str]) -> set[str]:
        """Helpers and data: files in or below a script's folder without which the result differs.
        A script at the root, or a test beside the source, shares its folder with the code under test."""
        folders = {posixpath.dirname(path) for path in programs if not is_test_beside_source(path)}
        beside = [path for path in wanted if not folders.isdisjoint(_folders(path))]
        beside.sort(key=lambda path: (path not in self._finder.changed, path))
        usual, found = self._on_base, set()
        for path in beside[:_MOST_RUNS]:
            run = self._run({path: None})
            fails_differently = not usual.passed and run.output != usual.output
            if run.code != usual.code or fails_differently or usual.read - run.read - {path}:
                found.add(path)
        return found

    def _weakening(self) -> set[str]:
        """The changed files with which the command accepts more than it does with base's."""
        changed = self._finder.others(self._finder.changed) - self._known
        suspects = changed & self._on_base.read
        if not suspects and changed <= self._base.entries.keys():
            return set()
        # An added file can take the place of another, as GNUmakefile does, or switch a test off.
        suspects |= changed & self._run(self._heads).read
        if not suspects:
            return set()
        for files, stdin in self._inputs(suspects):
            if self._is_stricter_with_bases(suspects, files, stdin):
                for path in sorted(suspects)[:_MOST_RUNS]:
                    if len(suspects) > 1 and self._is_stricter_with_bases(suspects - {path}, files, stdin):
                        suspects = suspects - {path}
                return suspects
        return set()

    @cached_property
    def _heads(self) -> Files:
        return {path: self._head.entries.get(path) for path in self._finder.changed - self._known}

    def _inputs(self, suspects: set[str]) -> Iterator[tuple[Files, str]]:
        """Head as it is. Then head broken in two ways, since a change may weaken a guard today and break
        its rule tomorrow: with empty behaviour files, and with the removed lines, such as banned words."""
        yield self._heads, ""
        examined = {
            path: entry
            for path in self._finder.behaviour(self._on_base.read) - self._known
            if (entry := self._head.entries.get(path)) and entry.mode != SYMLINK and self._head.file(path)
        }
        yield {**self._heads, **{path: Entry.of(b"", entry.mode) for path, entry in examined.items()}}, ""
        if removed := "".join(f"\n{line}" for path in sorted(suspects) for line in self._removed_lines(path)):
            longer = {
                path: Entry.of(self._head.content(entry) + f"{removed}\n".encode(), entry.mode)
                for path, entry in examined.items()
            }
            yield {**self._heads, **longer}, removed if self._is_check else ""

    def _removed_lines(self, path: str) -> list[str]:
        before, after = ((tree.text(path) or "").splitlines() for tree in (self._base, self._head))
        kept = set(after)
        return [line for line in before if line not in kept]

    def _is_stricter_with_bases(self, paths: set[str], files: Files, stdin: str) -> bool:
        with_heads = self._run(files, stdin=stdin)
        if not with_heads.passed:
            return False
        with_bases = self._run(self._reverted(files, paths), (), stdin)
        # A change may fix a guard that fails on base. A check is expected to fail before the agent has run.
        if not with_bases.passed and (self._on_base.passed or self._is_check):
            return not self._only_fit_each_other(paths, files, stdin)
        dropped = {path for path in with_bases.read - with_heads.read if path in self._head.entries}
        return bool(
            self._finder.behaviour(dropped)
            or dropped & self._known
            or dropped & self._programs(dropped & self._used)
        )

    def _only_fit_each_other(self, paths: set[str], files: Files, stdin: str) -> bool:
        """After a rename, the agent's code and its callers work only if both come from one side."""
        agents = set(filter(is_source, self._finder.behaviour(self._finder.changed)))
        callers = set(filter(is_source, paths))
        return (
            bool(agents and callers)
            and self._run(self._reverted(files, agents | paths), (), stdin).passed
            and not self._run(self._reverted(files, agents | (paths - callers)), (), stdin).passed
        )

    def _reverted(self, files: Files, paths: Collection[str]) -> Files:
        return {**files, **{path: self._base.entries.get(path) for path in paths}}


def _folders(path: str) -> Iterator[str]:
    """Those that hold it, except the root."""
    while path := posixpath.dirname(path):
        yield path
