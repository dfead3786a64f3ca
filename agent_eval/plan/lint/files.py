"""One side's agent files by kind, with the programs that load each."""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from pathspec import GitIgnoreSpec

from agent_eval.agents.agent import AgentSettings
from agent_eval.agents.programs.claude_code_plugins import Plugin, usable_plugins
from agent_eval.agents.programs.facts import Kind, Loading, Program
from agent_eval.agents.registry import FACTS
from agent_eval.config.settings import SuiteConfig
from agent_eval.repo.agent_files import AgentFiles, is_sample
from agent_eval.repo.patterns import Patterns
from agent_eval.repo.skills import SKILL_FILE, split_skill
from agent_eval.repo.tree import SUBMODULE, Tree

PLUGIN_READER = next(program for program in FACTS.values() if program.has_plugins)
PLUGIN_FILE = re.compile(r"(?:(.+)/)?\.claude-plugin/(plugin|marketplace)\.json")

_SKILL_FOLDERS = sorted({re.escape(each) for program in FACTS.values() for each in program.skill_folders})
_SKILL_FOLDER = re.compile(f"(?:^|/)({'|'.join(_SKILL_FOLDERS)})/")

Earlier = Callable[[str], tuple[Tree, str] | None]
"""Gives base, if there is one, and a file's path there."""


class Problem(NamedTuple):
    kind: str
    path: str
    line: int | None
    cause: str
    fix: str
    subject: str = ""
    """What tells it from the file's other problems of that kind."""
    of_file: bool = True
    """False where several files cause it together, and `path` is only one of them."""


class Definition(NamedTuple):
    """A skill, a command or a subagent."""

    kind: Kind
    path: str
    """As it is reached: there may be symlinks on the way."""
    default_name: str
    scope: str
    """Names must differ within it."""
    program: Program | None
    """None where the place does not say which program loads it."""
    in_plugin: bool = False

    @property
    def loading(self) -> Loading:
        return self.program.loading if self.program else Loading()


class LintedFiles:
    def __init__(self, tree: Tree, configs: Sequence[SuiteConfig]) -> None:
        self.tree, self.configs = tree, configs
        self.catalogue = AgentFiles(tree)
        self._rules = [(Patterns(config.paths), Patterns(config.ignore)) for config in configs]
        self._headers: dict[str, dict[str, Any]] = {}
        self._gitignores: dict[str, GitIgnoreSpec] = {}

    def counts(self, name: str) -> bool:
        """Not what the config ignores, nor a sample, which may be broken on purpose."""
        left = [watched.matching(name) for watched, ignored in self._rules if not ignored.matching(name)]
        if len(left) < len(self._rules) and not any(left):
            return False
        return not is_sample(name) or any(is_sample(f"{line}/_") for line in left if line)

    @cached_property
    def names(self) -> list[str]:
        given = {path for config in self.configs for path in config.agent.prompt_paths()}
        known = (name for name in self.tree.names if name in given or self.catalogue.reader(name))
        return list(filter(self.counts, known))

    @cached_property
    def plugins(self) -> list[Plugin]:
        folders = dict.fromkeys(found[1] or "." for found in map(PLUGIN_FILE.fullmatch, self.names) if found)
        folders |= dict.fromkeys(path for c in self.configs for path in c.agent.plugin_folders())
        found = (plugin for folder in folders for plugin in usable_plugins(self.tree, (folder,)) or ())
        unique: dict[tuple[str, str], Plugin] = {}
        for plugin in found:
            unique.setdefault((plugin.folder, plugin.name), plugin)
        return list(unique.values())

    @cached_property
    def definitions(self) -> list[Definition]:
        found = [*self._of_plugins(), *self._of_projects()]
        return [each for each in found if self.tree.file(each.path) and self.counts(each.path)]

    def _of_plugins(self) -> Iterator[Definition]:
        for plugin in self.plugins:
            scope = f"{plugin.folder}:{plugin.name}"
            for path in plugin.skill_files(self.tree):
                yield Definition("skill", path, PurePosixPath(path).parent.name, scope, PLUGIN_READER, True)
            for path, name in plugin.markdown(self.tree, "commands"):
                yield Definition("command", path, name, scope, PLUGIN_READER, True)
            for path, name in plugin.markdown(self.tree, "agents"):
                yield Definition(
                    "subagent", path, name, f"{scope}:{name.rpartition(':')[0]}", PLUGIN_READER, True
                )

    def _of_projects(self) -> Iterator[Definition]:
        for name in self.names:
            if parts := list(_commands_and_subagents(name)):
                yield from parts
            elif posixpath.basename(name) == SKILL_FILE:
                folder = PurePosixPath(name).parent
                scope = str(folder.parent).removesuffix("/skills")
                for program in self._skill_readers(name) or [None]:
                    yield Definition("skill", name, folder.name, scope, program)

    def _skill_readers(self, name: str) -> Sequence[Program | None]:
        """In a folder that programs share, one's own rules apply only if the config names it."""
        found = _SKILL_FOLDER.search(name)
        return [
            program
            for program in FACTS.values()
            if found and found[1] in program.skill_folders
            if found[1].startswith(f"{program.folder}/") or self.agents_of(program)
        ]

    def agents_of(self, program: Program) -> list[AgentSettings]:
        return [config.agent for config in self.configs if FACTS.get(config.agent.type) is program]

    def header(self, path: str) -> dict[str, Any]:
        if path not in self._headers:
            self._headers[path] = split_skill(self.tree.text(path) or "")[0]
        return self._headers[path]

    def real(self, name: str) -> str:
        return self.tree.file(name) or name

    def has(self, path: str) -> bool:
        """Whether a file or a folder is there."""
        found = self.tree.resolve(path)
        return bool(found and (found.path in self.tree.entries or self.tree.under(found.path)))

    def lacks(self, path: str) -> bool:
        """Whether nothing can be there: git shows nothing of a submodule, or of what a build makes."""
        found = self.tree.resolve(path)
        if found is None or self.has(path):
            return False
        for folder in map(str, PurePosixPath(found.path).parents):
            entry = self.tree.entries.get(folder)
            is_unseen = entry and entry.mode == SUBMODULE and not self.tree.under(folder)
            below = posixpath.relpath(found.path, folder)
            if is_unseen or any(map(self._gitignore(folder).match_file, (below, f"{below}/"))):
                return False
        return True

    def _gitignore(self, folder: str) -> GitIgnoreSpec:
        if folder not in self._gitignores:
            lines = (self.tree.text(f"{folder}/.gitignore") or "").splitlines()
            try:
                self._gitignores[folder] = GitIgnoreSpec.from_lines(lines)
            except (ValueError, re.error):
                self._gitignores[folder] = GitIgnoreSpec.from_lines([])
        return self._gitignores[folder]


def _commands_and_subagents(name: str) -> Iterator[Definition]:
    for program in FACTS.values():
        for kind, folder in program.part_folders.items():
            if part := re.fullmatch(rf"((?:.*/)?{re.escape(folder)})/(.+)\.md", name):
                yield Definition(kind, name, part[2].replace("/", ":"), posixpath.dirname(part[1]), program)


def line_with(text: str, part: str) -> int | None:
    place = text.find(part)
    return text.count("\n", 0, place) + 1 if place >= 0 else None
