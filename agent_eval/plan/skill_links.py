"""Which skills a text leads an agent to. It either requires one, or only mentions it."""

import posixpath
import re
import unicodedata
from collections.abc import Collection, Iterable
from enum import IntEnum
from functools import cached_property, lru_cache

from agent_eval.agents.registry import INSTRUCTIONS
from agent_eval.config.suites import EffectiveSuite
from agent_eval.repo.agent_files import AgentFiles
from agent_eval.repo.patterns import Patterns
from agent_eval.repo.references import ReferenceGraph
from agent_eval.repo.skills import SKILL_FILE, Skill, find_skills, skill_at, split_skill
from agent_eval.repo.tree import Tree

_PROSE = (".md", ".mdx", ".markdown", ".txt", ".rst")
_NOTES = re.compile(
    r"(?i)(?:readme|change(?:log|s)|history|licen[cs]e|notice|contributing|todo|maintain\w+)\b"
)
_LOADED_FOLDERS = re.compile(r"(?:references?|scripts|assets|commands|agents|hooks|rules|\.[^/]*)/")

_WORD = re.compile(r"[a-z0-9_]+(?:-[a-z0-9_]+)*")
_SEE_ALSO = re.compile(r"[#*\s]*(?:related|see also|other skills|further reading|関連|参考)")
_VERB = r"\b(?:use|using|invoke|load|run|follow|call|apply|read|activate|delegate to|hand off to|switch to)"
_ORDER_BEFORE = re.compile(rf"{_VERB}(?: the| your)?(?: skill)?\W{{1,4}}\Z")
_ORDER_AFTER = re.compile(r"\W{0,3}(?:スキル)?\W?(?:を|に従)")
_BINDING = re.compile(
    r"\b(?:must|always|requires?|required|sub-?skills?|prerequisites?|depends on)\b|必ず|必須"
)
# "For pricing pages, use X" points to another task.
_POINTER = re.compile(r"[\W\d]*for\b")
_SENTENCE_END = re.compile(r"[.!?。]\s")
_MARKED_BEFORE = re.compile(r"(?:`|\*\*|\b(?:see|skills?)\W{1,3}|[^\x00-\u2fff] ?)\Z")
_MARKED_AFTER = re.compile(r"\W{0,3}(?:skills?\b|スキル)")
_CALL_BEFORE = re.compile(r"(?:[a-z0-9]:|(?<![^\s`(\"'])[/$]|skill\(\W?)\Z")
_FOLDER_BEFORE = re.compile(r"(?:\.\.|skills)[/\\]\Z")
_NEAR = 80
_MOST_USERS_OF_A_NAME = 10


class Link(IntEnum):
    NONE = 0
    MENTIONS = 1
    REQUIRES = 2


def folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


class SkillLinks:
    """For one side of one suite. A skill is known by its folded names."""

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
        self._known: dict[str, dict[str, Link]] = {}
        self._names = {folded(name) for skill in self.skills for name in skill.names}
        self._unusual = [name for name in self._names if not _WORD.fullmatch(name)]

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

    def from_shared(self, names: Collection[str]) -> Link:
        return self._strongest(self.shared, names)

    def leading_to(self, names: set[str], paths: Collection[str] = ()) -> set[str]:
        """These skills, those that name one of these paths, and all that require any of them in turn."""
        found = set(names)
        for skill in self.skills if paths else ():
            if any(path in self.text(own) for own in self._own[skill] for path in paths):
                found |= names_of(skill)
        while added := self._linking(found, Link.REQUIRES) - found:
            found |= added
        return found

    def mentioning(self, names: Collection[str]) -> set[str]:
        """A name counts even as a plain word, unless so many skills use it that it is an everyday one."""
        found = self._linking(names, Link.MENTIONS)
        for name in names:
            users = [s for s in self.skills if any(name in self._of_file(path) for path in self._own[s])]
            if len(users) <= _MOST_USERS_OF_A_NAME:
                found.update(*map(names_of, users))
        return found

    def _linking(self, names: Collection[str], at_least: Link) -> set[str]:
        linked = (skill for skill in self.skills if self._strongest(self._own[skill], names) >= at_least)
        return {name for skill in linked for name in names_of(skill)}

    def in_text(self, text: str, *, is_prose: bool = True) -> dict[str, Link]:
        found: dict[str, Link] = {}
        is_aside = False
        for line in folded(text).splitlines():
            if line.startswith("#") or _SEE_ALSO.match(line):
                is_aside = bool(_SEE_ALSO.match(line))
            places = [word for word in _WORD.finditer(line) if word[0] in self._names]
            places += (word for name in self._unusual for word in re.finditer(re.escape(name), line))
            for word in places:
                before = line[max(word.start() - _NEAR, 0) : word.start()]
                link = _link(before, word[0], line[word.end() : word.end() + _NEAR], is_aside, is_prose)
                found[word[0]] = max(link, found.get(word[0], link))
            is_aside &= line.startswith("#") or not _SEE_ALSO.match(line) or not places
        return found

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

    @cached_property
    def _texts(self) -> dict[str, str]:
        """All that an agent may read."""
        return {file: self.text(file) for files in (self.shared, *self._own.values()) for file in files}

    @cached_property
    def _own(self) -> dict[Skill, list[str]]:
        return {skill: self._read_by_agents(self.files_of(skill)) for skill in self.skills}

    def _read_by_agents(self, paths: Iterable[str]) -> list[str]:
        real = dict.fromkeys(filter(None, map(self._tree.file, paths)))
        return [
            path
            for path in real
            if path not in self.suite.rule_files
            and (path in self.instructions or not _NOTES.match(posixpath.basename(path)))
        ]

    def _strongest(self, paths: Iterable[str], names: Collection[str]) -> Link:
        links = (link for path in paths for name, link in self._of_file(path).items() if name in names)
        return max(links, default=Link.NONE)

    def _of_file(self, path: str) -> dict[str, Link]:
        if path not in self._known:
            text = self.text(path)
            is_prose = path.lower().endswith(_PROSE) or path in self.instructions
            header, body = split_skill(text) if is_prose else ({}, text)
            found = self.in_text(body, is_prose=is_prose)
            for key, value in header.items():
                # A key such as `skills` or `requires` lists names. A description only helps to choose.
                said = self.in_text(
                    str(value) if key in ("description", "when_to_use") else f"{key}: {value}"
                )
                for name, link in said.items():
                    found[name] = max(found.get(name, link), Link.REQUIRES if key == "skills" else link)
            self._known[path] = found
        return self._known[path]

    def text(self, path: str) -> str:
        return "" if b"\0" in (self._tree.read(path, most=1000) or b"") else self._tree.text(path) or ""


@lru_cache(maxsize=4)
def _by_suite(tree: Tree) -> dict[str | None, SkillLinks]:
    return {}


def names_of(skill: Skill) -> set[str]:
    return set(map(folded, skill.names))


def _link(before: str, name: str, after: str, is_aside: bool, is_prose: bool) -> Link:
    """`before` and `after` are what stands around a skill's name in its line."""
    if _FOLDER_BEFORE.search(before) or after.startswith("/skill.md"):
        return Link.REQUIRES
    if re.match(r"[./][a-z]", after):
        return Link.NONE  # Part of another file's name.
    if not is_prose:
        return Link.MENTIONS if "-" in name or before.endswith(("'", '"', "(", ":")) else Link.NONE
    opening = _SENTENCE_END.split(before)[-1]
    is_call, is_ordered = (
        _CALL_BEFORE.search(before),
        _ORDER_BEFORE.search(before) or _ORDER_AFTER.match(after),
    )
    # Many skills are called by an everyday word, such as `video`.
    is_marked = is_call or "-" in name or _MARKED_BEFORE.search(before) or _MARKED_AFTER.match(after)
    if not is_marked and not is_ordered:
        return Link.NONE
    if _BINDING.search(opening + _SENTENCE_END.split(after)[0]):
        return Link.REQUIRES
    is_pointer = is_aside or _POINTER.match(opening)
    return Link.REQUIRES if is_marked and (is_call or is_ordered) and not is_pointer else Link.MENTIONS
