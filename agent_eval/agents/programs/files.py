"""Works out which of one side's files and skills reached a program in a trial."""

import fnmatch
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import PurePosixPath

from agent_eval.agents.programs.log import ProgramLog, skill_asked_for
from agent_eval.core.schema import as_list
from agent_eval.core.transcript import SeenCall
from agent_eval.repo.commands import NamedFile, named_files
from agent_eval.repo.readers.file_text import bytes_of
from agent_eval.repo.references import SUFFIXES, references
from agent_eval.repo.skills import SKILL_FILE, Skill, find_skills, skill_at, split_skill
from agent_eval.repo.tree import Entry, Tree

_COMPARED_CHARACTERS = 200
_SHORTEST_BODY = 10
_READERS = {"Read", "Grep", "read_file", "read_many_files", "grep_search", "view_image", "view", "read"}
_PATH_KEYS = ("file_path", "filePath", "path", "dir_path", "include")
_GLOB = re.compile(r"[\w./-]*\*[\w.*/-]*")
# How skills and commands pull in a file, or a command's output.
_INLINED = re.compile(r"!`([^`\n]+)`|[!@]\{([^}\n]+)\}")
_SCRIPTS = (".py", ".sh", ".bash", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".php", ".ps1")
_SKILL_FOLDER = re.compile(r"\$\{?CLAUDE_SKILL_DIR\}?")


class SideFiles:
    """Many threads may ask at once."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._leads_to: dict[str, list[str]] = {}

    def with_skills_in(self, files: Mapping[str, str]) -> "SideFiles":
        """A case may bring a skill of its own."""
        added = {path: Entry.of(bytes_of(text)) for path, text in files.items() if path.endswith(SKILL_FILE)}
        return SideFiles(self._tree.changed(added)) if added else self

    def reached(
        self, log: ProgramLog, calls: Iterable[SeenCall]
    ) -> tuple[dict[str, SeenCall | None], tuple[str, ...]]:
        """The skills, each with the call that first loaded it if one did, and the files."""
        read, applied, skill_files = list(log.files), list(log.applied), list(log.skill_files)
        if added := _without_spacing(" ".join(log.context)):
            read += [path for path, body in self._bodies.items() if body in added]
        loaded_by: dict[str, SeenCall] = {}
        for call in calls:
            named = list(self._named_by(call))
            read += [file.path for file in named]
            applied += [file.path for file in named if file.is_program]
            shown = list(
                self._skills_shown(call.result or "", {self._tree.file(file.path) for file in named})
            )
            skill_files += shown
            asked = skill_asked_for(call)
            for name in (*map(self._skill_name, shown), asked, asked.rpartition(":")[2]):
                loaded_by.setdefault(name, call)
        skills = {name: loaded_by.get(name) for name in (*map(self._skill_name, skill_files), *log.skills)}
        files = filter(self._tree.file, [*read, *self.followed([*applied, *skill_files])])
        return skills, tuple(dict.fromkeys(files))

    def followed(self, paths: Iterable[str]) -> list[str]:
        """These files, with all that they import and run."""
        found: dict[str, None] = {}
        waiting = list(paths)[::-1]
        while waiting:
            path = waiting.pop()
            if path not in found and self._tree.file(path):
                found[path] = None
                if path not in self._leads_to:
                    self._leads_to[path] = list(self._brought_by(path))
                waiting += self._leads_to[path]
        return list(found)

    def led_to(self, paths: Iterable[str]) -> set[str]:
        """What `followed` gives, both as named and by its real path."""
        names = self.followed(paths)
        return {*names, *filter(None, map(self._tree.file, names))}

    def _brought_by(self, path: str) -> Iterator[str]:
        tree, folder = self._tree, posixpath.dirname(path)
        text = tree.text(path) or ""
        if path.endswith(SUFFIXES):
            yield from (target for _, target in references(tree, path))
            for inlined in _INLINED.finditer(text):
                command = _SKILL_FOLDER.sub(lambda _: folder, inlined[1] or inlined[2])
                roots = PurePosixPath(path).parents if "CLAUDE_PLUGIN_ROOT" in command else [""]
                yield from (file.path for root in roots for file in named_files(command, tree, str(root)))
        elif folder and (path.endswith(_SCRIPTS) or text.startswith("#!")):
            # No log shows what a script opens, so the files around it that it names are taken as read.
            words, skill = set(re.findall(r"[\w-]+", text)), skill_at(tree, path)
            for name in tree.walk(skill.folder if skill else folder):
                file_name = posixpath.basename(name)
                if file_name in text or (name.endswith(_SCRIPTS) and file_name.partition(".")[0] in words):
                    yield name

    def _named_by(self, call: SeenCall) -> Iterator[NamedFile]:
        name, args, output = call.name, call.args, call.result or ""
        if call.outcome != "run":
            return
        patterns: list[str] = []
        if isinstance(command := args.get("command"), str):
            folder = str(args.get("workdir") or args.get("dir_path") or "")
            named = named_files(command, self._tree, folder)
            runs_script = any(file.is_program for file in named)
            yield from (file for file in named if runs_script or self._quotes(output, file.path))
            patterns = [posixpath.join(folder, pattern) for pattern in _GLOB.findall(command)]
        elif name in _READERS and call.succeeded:
            values = (args[key] for key in _PATH_KEYS if key in args)
            patterns = [str(item) for value in values for item in as_list(value)]
        for pattern in map(posixpath.normpath, patterns):
            if self._tree.file(pattern):
                yield NamedFile(pattern, is_program=False)
            elif "/" in pattern.partition("*")[0] and "*" in pattern:
                names = fnmatch.filter(self._tree.walk(pattern.partition("*")[0].rpartition("/")[0]), pattern)
                yield from (NamedFile(n, is_program=False) for n in names if self._quotes(output, n))

    def _skills_shown(self, output: str, named: set[str | None]) -> Iterator[str]:
        """A skill is also loaded by reading it, which is how Codex loads all of them."""
        if not output:
            return
        for skill in self._skills:
            is_meant = self._tree.file(skill.path) in named or f"name: {skill.name}\n" in output
            if is_meant and self._opens_with(output, skill.path):
                yield skill.path

    def _opens_with(self, output: str, path: str) -> bool:
        _, body = split_skill(self._tree.text(path) or "")
        return body.strip().partition("\n")[0].strip()[:_COMPARED_CHARACTERS] in output

    def _quotes(self, output: str, path: str) -> bool:
        """`ls` names files too, and shows nothing of them. Data may be shown in another form, as by `jq`."""
        if not path.endswith((".md", ".txt")):
            return True
        lines = (line.strip()[:_COMPARED_CHARACTERS] for line in (self._tree.text(path) or "").splitlines())
        return any(line in output for line in lines if len(line) > len("---"))

    def _skill_name(self, path: str) -> str:
        skill = skill_at(self._tree, path) if self._tree.file(path) else None
        return skill.name if skill else posixpath.basename(path.removesuffix(f"/{SKILL_FILE}"))

    @cached_property
    def _skills(self) -> list[Skill]:
        return find_skills(self._tree, [""])

    @cached_property
    def _bodies(self) -> dict[str, str]:
        """Of the files that a hook may print for the model. A very short one could match by chance."""
        paths = (path for path in self._tree.entries if path.endswith((".md", ".txt")))
        bodies = {path: _without_spacing(split_skill(self._tree.text(path) or "")[1]) for path in paths}
        return {path: body for path, body in bodies.items() if len(body) >= _SHORTEST_BODY}


def _without_spacing(text: str) -> str:
    return "".join(text.split())


def files_under(tree: Tree, folder: str, suffix: str) -> list[str]:
    return [path for path in tree.at_or_below(folder) if path.endswith(suffix)]


def defining(tree: Tree, folder: str, names: Iterable[object]) -> list[str]:
    """The Markdown files in a folder that define these subagents or styles."""
    wanted = {name.lower() for name in names if isinstance(name, str)}

    def name_in(path: str) -> str:
        stem = posixpath.basename(path).removesuffix(".md")
        return str(split_skill(tree.text(path) or "")[0].get("name", stem)).lower()

    return [path for path in files_under(tree, folder, ".md") if name_in(path) in wanted] if wanted else []
