"""What a `chat` agent can read, and what it has read in one trial."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence

from agent_eval.agents.chat_tools import ToolFailed, WorkingTool
from agent_eval.core import limits
from agent_eval.core.errors import FatalError, TrialError
from agent_eval.models.conversation import Json, Tool
from agent_eval.repo.skills import SKILL_FILE, Skill, find_skills
from agent_eval.repo.stored import stored_differently, written_text
from agent_eval.repo.tree import Tree

LISTED_FILES = 200
TEXT_SUFFIXES = (".md", ".mdx", ".txt", ".rst", ".csv", ".tsv", ".json", ".jsonl", ".yml", ".yaml", ".html")


class Library:
    """One side's instructions, skills and the other files in its skill folders."""

    def __init__(self, tree: Tree, instructions: Sequence[str], folders: Sequence[str]) -> None:
        self.tree = tree
        for path in instructions:
            if not tree.file(path) and tree.walk(path):
                raise TrialError(f"`instructions` names the folder `{path}`. List its files, in their order.")
        present = [posixpath.normpath(path) for path in instructions if tree.file(path)]
        self.instructions = [_for_the_model(tree, path) for path in present]
        self.instruction_files = [name for path in present for name in names_of(tree, path)]
        self.skills: dict[str, Skill] = {}
        for skill in find_skills(tree, folders):
            _for_the_model(tree, skill.path)  # Its description is in every request.
            self.skills.setdefault(skill.name, skill)
        self.skill_by_file = {tree.file(skill.path): skill for skill in self.skills.values()}
        searched = {*folders, *(skill.folder for skill in self.skills.values())}
        self.readable = {path for folder in searched for path in tree.walk(folder) if tree.file(path)}
        self.references = sorted(path for path in self.readable if posixpath.basename(path) != SKILL_FILE)
        self.catalogue = _catalogue(self.skills)


class Reading:
    def __init__(self, library: Library, case_files: Mapping[str, str]) -> None:
        self._library = library
        self._case_files = {posixpath.normpath(path): text for path, text in case_files.items()}
        self.skills: dict[str, Skill] = {}
        self.files = list(library.instruction_files)

    def tools(self) -> Iterator[WorkingTool]:
        if self._library.skills:
            about = "Loads the full instructions of one of the available skills."
            yield WorkingTool(Tool("load_skill", about, _one_text("name")), self._load_skill)
        if self._library.references or self._case_files:
            about = "Reads a text file." + _listing(" Files for this task:", list(self._case_files))
            yield WorkingTool(Tool("read_file", about, _one_text("path")), self._read_file)

    def _load_skill(self, args: Json) -> str:
        skill = self._library.skills.get(_text_at(args, "name"))
        if skill is None:
            raise ToolFailed(f"There is no such skill. The skills are: {', '.join(self._library.skills)}.")
        prefix = posixpath.join(skill.folder, "")
        own_files = [path for path in self._library.references if path.startswith(prefix)]
        return self._open(skill.path) + _listing("\n\nFiles of this skill:", own_files)

    def _read_file(self, args: Json) -> str:
        asked = _text_at(args, "path")
        # A skill names its files from its own folder.
        for folder in ("", *(skill.folder for skill in reversed(self.skills.values()))):
            path = posixpath.normpath(posixpath.join(folder, asked))
            if path in self._case_files:
                return self._case_files[path]
            if path in self._library.readable:
                return self._open(path)
        raise ToolFailed(f"There is no file {asked} among the files of the skills and the task.")

    def _open(self, path: str) -> str:
        try:
            text = _for_the_model(self._library.tree, path)
        except TrialError:
            if path.lower().endswith(TEXT_SUFFIXES) or stored_differently(self._library.tree, path):
                raise
            # To ask for a picture or an archive is the model's mistake.
            raise ToolFailed(f"{path} is not text.") from None
        if len(text) > limits.ANSWER_BYTES:
            raise ToolFailed(f"{path} is too long.")
        self.files += names_of(self._library.tree, path)
        if skill := self._library.skill_by_file.get(self._library.tree.file(path)):
            self.skills[skill.name] = skill
        return text


def _for_the_model(tree: Tree, path: str) -> str:
    try:
        return written_text(tree, path) or ""
    except FatalError as problem:
        raise TrialError(str(problem)) from None


def names_of(tree: Tree, path: str) -> tuple[str, ...]:
    """A change may be to a symlink on the way or to the file itself, so all count as read."""
    return (path, *tree.route(path))


def _catalogue(skills: Mapping[str, Skill]) -> str:
    opening = "These skills are available. When one fits the task, load it with the skill tool and follow it."
    rows = [f"- {skill.name}: {' '.join(skill.description.split())}" for skill in skills.values()]
    return "\n".join([opening, *rows]) if rows else ""


def _listing(title: str, paths: Sequence[str]) -> str:
    more = [f"and {len(paths) - LISTED_FILES} more"] if len(paths) > LISTED_FILES else []
    return "\n- ".join([title, *paths[:LISTED_FILES], *more]) if paths else ""


def _one_text(key: str) -> Json:
    return {"type": "object", "properties": {key: {"type": "string"}}, "required": [key]}


def _text_at(args: Json, key: str) -> str:
    value = args.get(key)
    if not isinstance(value, str):
        raise ToolFailed(f"`{key}` must be a string.")
    return value
