"""The project that a trial runs in: the repository, or a case's `workspace` with the agent's own files."""

import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from agent_eval.agents.agent import AgentSettings
from agent_eval.agents.programs.files import SideFiles
from agent_eval.agents.programs.log import relative
from agent_eval.agents.registry import INSTRUCTIONS
from agent_eval.config.world import Folder
from agent_eval.core import limits
from agent_eval.core.transcript import BrokenPlugin, Transcript
from agent_eval.repo.commands import named_files
from agent_eval.repo.manifests import manifests
from agent_eval.repo.paths import folders_above
from agent_eval.repo.patterns import Patterns
from agent_eval.repo.skills import skill_at
from agent_eval.repo.tree import Entry, Tree
from agent_eval.workspaces.workspace import PLUGINS_FOLDER


@dataclass(frozen=True)
class Project:
    tree: Tree
    agent: AgentSettings
    fixture: frozenset[str] | None = None
    """The files that come from the case's `workspace`. None in the repository."""
    _searched: dict[tuple[str, str], bool] = field(default_factory=dict, init=False, compare=False)

    def file_contains(self, path: str, word: str) -> bool:
        """Each file is searched once, however many trials ask."""
        if (path, word) not in self._searched:
            self._searched[path, word] = word.encode() in (self.tree.read(path, limits.ANSWER_BYTES) or b"")
        return self._searched[path, word]

    def in_repository_terms(self, transcript: Transcript) -> Transcript:
        """A fixture's file is no evidence for the repository's file of that name."""
        if self.fixture is None:
            return transcript
        reads, read = transcript.reads, transcript.files_read
        return replace(
            transcript,
            files_read=read and self._own(read),
            reads=reads and replace(reads, trial=self._own(reads.trial), setup=self._own(reads.setup)),
            names_only=self._own(transcript.names_only),
            broken_plugins=tuple(
                BrokenPlugin(_unmoved(each.folder), _unmoved(each.reason), self._own(each.files))
                for each in transcript.broken_plugins
            ),
        )

    def _own(self, paths: Iterable[str]) -> tuple[str, ...]:
        own = (path for path in paths if (self.tree.file(path) or "") not in (self.fixture or ()))
        present = filter(self.tree.file, own)
        return tuple(dict.fromkeys(path.removeprefix(f"{PLUGINS_FOLDER}/") for path in present))


def _unmoved(value: Any) -> Any:
    """With a plugin's paths as the repository has them."""
    return relative(value, PLUGINS_FOLDER)


def in_fixture(folder: Folder, side: Tree, agent: AgentSettings, paths: list[str]) -> Project:
    """`paths` is the suite's. Where both have a file, the fixture's is used, unless it defines the agent."""
    plugins = agent.plugin_folders()
    # A plugin's repository is not the project that the plugin is used in.
    watched = Patterns([] if plugins else paths, side.names)
    listed = [*filter(watched.matching, side.names), *manifests(agent.commands(), side)]
    own = _stored(side, _defining(agent, side))
    if plugins:
        inside = _stored(side, (name for name in side.names if not _is_instruction(side, name)))
        own |= {f"{PLUGINS_FOLDER}/{path}": entry for path, entry in inside.items()}
        agent = agent.with_plugins_under(PLUGINS_FOLDER)
    listed += SideFiles(side).followed(path for path in listed if agent.looks_for(path, side))
    fixture = _fitting(folder.entries, own)
    entries = own | fixture
    return Project(
        Tree(side.git, side.commit, entries | _fitting(_stored(side, listed), entries)),
        agent,
        frozenset(fixture),
    )


def _defining(agent: AgentSettings, side: Tree) -> list[str]:
    """What the config names, and a program's skills, subagents and settings with all that they bring."""
    found = [name for path in agent.prompt_paths() for name in (path, *side.walk(path))]
    found += [file.path for line in agent.commands() for file in named_files(line, side) if file.is_program]
    at_root = (name for name in side.names if name.startswith(".") and agent.looks_for(name, side))
    return found + SideFiles(side).followed(name for name in at_root if not _is_instruction(side, name))


def _is_instruction(tree: Tree, path: str) -> bool:
    if ".claude/rules/" in path:
        return True
    skill = posixpath.basename(path) in INSTRUCTIONS and skill_at(tree, path)
    return skill is None or bool(skill and not skill.folder)


def _stored(tree: Tree, names: Iterable[str]) -> dict[str, Entry]:
    """A symlink gives way to the file, as what it leads to may not be in the project."""
    return {name: tree.entries[real] for name in names if (real := tree.file(name))}


def _fitting(entries: Mapping[str, Entry], taken: Mapping[str, Entry]) -> dict[str, Entry]:
    """Those that need the place of no file or folder in `taken`."""
    folders = {folder for path in taken for folder in folders_above(path)}
    return {
        path: entry
        for path, entry in entries.items()
        if path not in taken and path not in folders and taken.keys().isdisjoint(folders_above(path))
    }
