"""One side's agent files by kind, with the programs that load each."""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from pathspec import GitIgnoreSpec

from agent_eval.agents.agent import AgentSettings
from agent_eval.agents.programs.claude_code_plugins import Plugin, usable_plugins
from agent_eval.agents.programs.facts import Kind, Loading, Program
from agent_eval.agents.registry import FACTS
from agent_eval.config.settings import SuiteConfig
from agent_eval.repo.agent_files import AgentFiles, is_sample
from agent_eval.repo.paths import folders_above, is_within, joined, reachable
from agent_eval.repo.patterns import Patterns
from agent_eval.repo.plugins import plugin_of
from agent_eval.repo.references import imports
from agent_eval.repo.skills import SKILL_FILE, skill_file_at, split_skill
from agent_eval.repo.tree import SUBMODULE, Tree

READERS: list[Program] = list(FACTS.values())
PLUGIN_READER = next(program for program in FACTS.values() if program.has_plugins)
_PLUGIN_FILE = re.compile(r"(?:(.+)/)?\.claude-plugin/(plugin|marketplace)\.json")

_SKILL_FOLDERS = sorted({re.escape(each) for program in READERS for each in program.skill_folders})
_SKILL_FOLDER = re.compile(f"(?:^|/)({'|'.join(_SKILL_FOLDERS)})/")
_SHARED_FOLDER = ".agents/skills"
_MARKDOWN = (".md", ".mdc")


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
    prefix: str = ""
    """What the program puts before its name."""

    @property
    def loading(self) -> Loading:
        return self.program.loading if self.program else Loading()


class Changed(NamedTuple):
    """The files to look at. With `base`, the rules also look for what these lost."""

    paths: Collection[str]
    base: "LintedFiles | None" = None
    origins: Mapping[str, str] = {}

    def on_base(self, path: str) -> str:
        return self.origins.get(path, path)


class LintedFiles:
    def __init__(self, tree: Tree, configs: Sequence[SuiteConfig]) -> None:
        self.tree, self.configs = tree, configs
        self.catalogue = AgentFiles(tree)
        self._rules = [(Patterns(config.paths), Patterns(config.ignore)) for config in configs]
        self._given = {path for config in configs for path in config.agent.prompt_paths()}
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
        known = (name for name in self.tree.names if name in self._given or self.catalogue.reader(name))
        return list(filter(self.counts, known))

    @cached_property
    def plugins(self) -> list[Plugin]:
        folders = dict.fromkeys(found[1] or "." for found in map(_PLUGIN_FILE.fullmatch, self.names) if found)
        folders |= dict.fromkeys(path for c in self.configs for path in c.agent.plugin_folders())
        unique: dict[tuple[str, str], Plugin] = {}
        for folder in folders:
            for plugin in usable_plugins(self.tree, (folder,)) or ():
                unique.setdefault((plugin.folder, plugin.name), plugin)
        return list(unique.values())

    @cached_property
    def definitions(self) -> list[Definition]:
        found = [*self._of_plugins(), *self._of_projects()]
        return [each for each in found if self.tree.file(each.path) and self.counts(each.path)]

    def _of_plugins(self) -> Iterator[Definition]:
        for plugin in self.plugins:
            scope = f"{plugin.folder}:{plugin.name}"
            part = partial(Definition, program=PLUGIN_READER, in_plugin=True, prefix=f"{plugin.name}:")
            for path in plugin.skill_files(self.tree):
                yield part("skill", path, PurePosixPath(path).parent.name, scope)
            for path, name in plugin.markdown(self.tree, "commands"):
                yield part("command", path, name, scope)
            for path, name in plugin.markdown(self.tree, "agents"):
                yield part("subagent", path, name, f"{scope}:{name.rpartition(':')[0]}")

    def _of_projects(self) -> Iterator[Definition]:
        for name in (name for name in self.names if name.endswith(".md")):
            if parts := list(_commands_and_subagents(name)):
                yield from parts
            elif posixpath.basename(name) == SKILL_FILE:
                folder = PurePosixPath(name).parent
                scope = str(folder.parent).removesuffix("/skills")
                yield from self._of_other_plugins(name)
                for program in self._skill_readers(name) or [None]:
                    yield Definition("skill", name, folder.name, scope, program)

    def _of_other_plugins(self, path: str) -> Iterator[Definition]:
        folder, plugin = PurePosixPath(path).parent, plugin_of(self.tree, path)
        if plugin and {str(folder), str(folder.parent)} & {
            *(plugin.declared("skills") or [plugin.at("skills")])
        }:
            for program in READERS:
                if program is not PLUGIN_READER and plugin.formats & {*program.plugins.formats}:
                    yield Definition("skill", path, folder.name, f"{plugin.root}:", program, True)

    def _skill_readers(self, name: str) -> Sequence[Program | None]:
        """A program may also read another's folder. Its rules apply there only if the config names it."""
        found = _SKILL_FOLDER.search(name)
        return [
            program
            for program in READERS
            if found and found[1] in program.skill_folders
            if found[1].startswith(f"{program.folder}/")
            or self.agents_of(program)
            or (found[1] == _SHARED_FOLDER and self.ships_to(program))
        ]

    def ships_to(self, program: Program) -> bool:
        """Whether the config names it, or the repository has its instructions or its folder."""
        usual = program.instructions[0]
        # Nearly every repository has `.github`.
        has_folder = program.folder != ".github" and self.tree.has(program.folder)
        is_others = program.reads_others_files and "/" not in usual
        has_usual = self.tree.has(usual) and not (is_others or self.is_given(usual))
        return bool(self.agents_of(program)) or has_folder or has_usual

    def agents_of(self, program: Program) -> list[AgentSettings]:
        return [config.agent for config in self.configs if FACTS.get(config.agent.type) is program]

    def is_given(self, path: str) -> bool:
        """Whether the config hands it to an agent that has no limits of its own."""
        return any(is_within(path, each) for each in self._given)

    @cached_property
    def documents(self) -> list[str]:
        """By their real paths, with all that the instructions import."""

        def markdown(names: Iterable[str]) -> Iterator[str]:
            return filter(None, (self.tree.file(name) for name in names if name.endswith(_MARKDOWN)))

        found = set(markdown([*self.names, *(each.path for each in self.definitions)]))
        instructions = (path for path in found if not skill_file_at(self.tree, path))
        return sorted(found | reachable(instructions, lambda path: markdown(imports(self.tree, path))))

    def is_pointed_to(self, path: str) -> bool:
        """No agent reads a skill's README or notes, unless the skill leads to them."""
        skill, name = skill_file_at(self.tree, path), posixpath.basename(path)
        if not skill or name == SKILL_FILE:
            return name.upper() not in ("README.MD", "CHANGELOG.MD") or not plugin_of(self.tree, path)
        folder = posixpath.relpath(posixpath.dirname(path) or ".", posixpath.dirname(skill) or ".")
        text = self.tree.text(skill) or ""
        return name in text or (folder != "." and f"{folder}/" in text and "assets" not in folder)

    def header(self, path: str) -> dict[str, Any]:
        if path not in self._headers:
            self._headers[path] = split_skill(self.tree.text(path) or "")[0]
        return self._headers[path]

    def real(self, name: str) -> str:
        return self.tree.file(name) or name

    def line_with(self, path: str, part: str) -> int | None:
        text = self.tree.text(path) or ""
        return text.count("\n", 0, text.index(part)) + 1 if part in text else None

    def lacks(self, path: str) -> bool:
        """Whether nothing can be there: git shows nothing of a submodule, or of what a build makes."""
        found = self.tree.resolve(path)
        if found is None or self.tree.has(path):
            return False
        for folder in folders_above(found.path):
            entry = self.tree.entries.get(folder)
            is_unseen = entry and entry.mode == SUBMODULE and not self.tree.under(folder)
            below = found.path.removeprefix(f"{folder}/")
            if is_unseen or any(map(self._gitignore(folder).match_file, (below, f"{below}/"))):
                return False
        return True

    def _gitignore(self, folder: str) -> GitIgnoreSpec:
        if folder not in self._gitignores:
            lines = (self.tree.text(joined(folder, ".gitignore")) or "").splitlines()
            try:
                self._gitignores[folder] = GitIgnoreSpec.from_lines(lines)
            except (ValueError, re.error):
                self._gitignores[folder] = GitIgnoreSpec.from_lines([])
        return self._gitignores[folder]


def _commands_and_subagents(name: str) -> Iterator[Definition]:
    for program in READERS:
        for kind, folder in program.part_folders.items():
            if part := re.fullmatch(rf"((?:.*/)?{re.escape(folder)})/(.+)\.md", name):
                yield Definition(kind, name, part[2].replace("/", ":"), posixpath.dirname(part[1]), program)
