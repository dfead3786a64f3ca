"""The files of each skill, and those that every trial may read."""

import posixpath
import re
import unicodedata
from collections.abc import Iterable
from functools import cached_property, lru_cache

from agent_eval.agents.registry import INSTRUCTIONS
from agent_eval.config.suites import EffectiveSuite
from agent_eval.repo.agent_files import AgentFiles
from agent_eval.repo.patterns import Patterns
from agent_eval.repo.references import ReferenceGraph
from agent_eval.repo.skills import SKILL_FILE, Skill, find_skills, skill_at
from agent_eval.repo.tree import Tree

_PROSE = (".md", ".mdx", ".markdown", ".txt", ".rst")
_NOTES = re.compile(
    r"(?i)(?:readme|change(?:log|s)|history|licen[cs]e|notice|contributing|todo|maintain\w+)\b"
)
_LOADED_FOLDERS = re.compile(r"(?:references?|scripts|assets|commands|agents|hooks|rules|\.[^/]*)/")


def folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


class SkillLinks:
    """For one side of one suite."""

    @classmethod
    def of(cls, tree: Tree, suite: EffectiveSuite) -> "SkillLinks":
        """Reading every skill takes a while, and callers ask again for each of thousands of files."""
        known = _by_suite(tree)
        if suite.name not in known or known[suite.name].suite is not suite:
            known[suite.name] = cls(tree, suite)
        return known[suite.name]

    def __init__(self, tree: Tree, suite: EffectiveSuite) -> None:
        self._tree, self.suite, self._graph = tree, suite, ReferenceGraph(tree)
        self.skills = find_skills(tree, [""])

    def with_references(self, names: Iterable[str]) -> set[str]:
        """These files, and what their symlinks and imports refer to."""
        return set(self._graph.follow((name, "") for name in names))

    def files_of(self, skill: Skill) -> set[str]:
        return self.with_references(self._tree.walk(skill.folder))

    @cached_property
    def instructions(self) -> set[str]:
        """What every trial reads."""
        given = (path for agent in self.suite.agents for path in agent.prompt_paths())
        return self.with_references(filter(self._tree.file, (*given, *INSTRUCTIONS)))

    @cached_property
    def shared(self) -> list[str]:
        """What any trial may read or run: instructions, hooks, commands and the agent's other files."""
        watched, known = Patterns(self.suite.config.paths), AgentFiles(self._tree)
        folders = tuple(posixpath.join(skill.folder, "") for skill in self.skills)
        outside = (name for name in self._tree.names if not name.startswith(folders))
        others = (name for name in outside if watched.matching(name) or known.reader(name))
        # A manifest lists skills, and loads none.
        return self._read_by_agents([*self.instructions, *(n for n in others if "-plugin/" not in n)])

    def is_a_note(self, path: str) -> bool:
        """Whether this is a text for maintainers in a skill's folder, which nothing names."""
        skill, name = skill_at(self._tree, path), posixpath.basename(path)
        if not skill or name in (SKILL_FILE, *INSTRUCTIONS) or path in self.instructions:
            return False
        inner = path.removeprefix(f"{skill.folder}/")
        if not _NOTES.match(name) and (_LOADED_FOLDERS.match(inner) or not name.lower().endswith(_PROSE)):
            return False
        signs = [name, f"*{posixpath.splitext(name)[1]}"] if "." in name else [name]
        signs += (f"{folder}/" for folder in inner.split("/")[:-1])
        own = self._read_by_agents(self.files_of(skill) - {path})
        if any(sign in self.text(file) for file in own for sign in signs):
            return False
        whole = posixpath.join(posixpath.basename(skill.folder), inner)
        return not any(whole in text for file, text in self._texts.items() if file != path)

    def is_named_in_code(self, skill: Skill) -> bool:
        """A hook or a script can give the model a skill's text, and no trial reports that as a load."""
        folder = re.compile(rf"(?<![\w-]){re.escape(posixpath.basename(skill.folder))}/")
        return any(
            folder.search(self.text(path)) for path in self.shared if not path.lower().endswith(_PROSE)
        )

    @cached_property
    def _texts(self) -> dict[str, str]:
        """All that an agent may read."""
        own = self._read_by_agents(file for skill in self.skills for file in self.files_of(skill))
        return {file: self.text(file) for file in (*self.shared, *own)}

    def _read_by_agents(self, paths: Iterable[str]) -> list[str]:
        real = dict.fromkeys(filter(None, map(self._tree.file, paths)))
        return [
            path
            for path in real
            if path not in self.suite.rule_files
            and (path in self.instructions or not _NOTES.match(posixpath.basename(path)))
        ]

    def text(self, path: str) -> str:
        return "" if b"\0" in (self._tree.read(path, most=1000) or b"") else self._tree.text(path) or ""


@lru_cache(maxsize=4)
def _by_suite(tree: Tree) -> dict[str | None, SkillLinks]:
    return {}
