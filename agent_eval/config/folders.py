"""Reads the folders and the files that cases name."""

import posixpath
from collections.abc import Sequence
from functools import cached_property

from agent_eval.config.cases import LocatedCase
from agent_eval.config.settings import Config, SuiteConfig
from agent_eval.config.world import Folder, FolderFiles, NoFiles
from agent_eval.core import limits
from agent_eval.core.errors import FatalError
from agent_eval.repo.agent_files import AgentFiles
from agent_eval.repo.patterns import Patterns
from agent_eval.repo.readers.file_text import bytes_of, text_or_binary
from agent_eval.repo.skills import SKILL_FILE, skill_at
from agent_eval.repo.stored import stored_differently
from agent_eval.repo.tree import EXECUTABLE, SYMLINK, Tree

_FOR_TESTS = {"evals", "eval", "tests", "test", "fixtures", "testdata"}
_LIMIT = f"{limits.EXPANDED_CHARACTERS // limits.MIB} MiB"


def is_among_tests(path: str) -> bool:
    return not _FOR_TESTS.isdisjoint(path.split("/"))


class FolderReader:
    """For one suite on one side. Each folder is read once, however many cases name it."""

    def __init__(self, tree: Tree, config: Config, suite: str | None) -> None:
        self._tree, self._config, self._suite = tree, config, suite
        self._read: dict[tuple[str, str], Folder | FolderFiles] = {}
        self._private: dict[tuple[frozenset[str], str, str], frozenset[str]] = {}

    def filled_config(self) -> SuiteConfig:
        """With the folders of its `defaults`."""
        config, contents = self._config.suites[self._suite], {}
        for key, folder in config.defaults.folders.items():
            try:
                contents[key] = self._contents(key, str(folder))
            except FatalError as error:
                at, cause = self._config.location(self._suite, "defaults", key), f"`{key}`: {error.cause}"
                raise self._config.document.problem(at, cause, error.fix or "") from None
        defaults = config.defaults.model_copy(update=contents)
        return config.model_copy(update={"defaults": defaults}) if contents else config

    def filled(self, placed: LocatedCase) -> LocatedCase:
        for key, folder in placed.case.folders.items():
            if isinstance(folder, NoFiles):
                continue
            try:
                placed = self._with_folder(placed, key)
            except FatalError as error:
                cause, line = f"Case `{placed.case.id}`: `{key}`: {error.cause}", placed.folder_lines.get(key)
                raise FatalError(cause, fix=error.fix, path=placed.path, line=line) from None
        return placed

    def _with_folder(self, placed: LocatedCase, key: str) -> LocatedCase:
        name = str(placed.case.folders[key])
        case = placed.case.model_copy(update={key: self._contents(key, name)})
        if (known_by := (placed.fixtures, name, placed.path)) not in self._private:
            own = case.folders[key].stored if self._is_private(name, placed.path) else ()
            self._private[known_by] = placed.fixtures.union(own)
        return placed._replace(case=case, fixtures=self._private[known_by])

    def _contents(self, key: str, name: str) -> Folder | FolderFiles:
        if (key, name) not in self._read:
            folder = self._folder(name)
            self._read[key, name] = folder if key == "workspace" else self._files(folder)
        return self._read[key, name]

    def _folder(self, name: str) -> Folder:
        tree, folder = self._tree, Folder(name)
        if not (paths := tree.under(name)):
            if tree.route(name)[-1:] != (name,):
                raise FatalError(f"`{name}` leads through a symlink.", fix="Name the folder itself.")
            what = "is a file" if tree.file(name) else "is not in the repository"
            fix = "Name a folder from the repository's root. It needs a file that git does not ignore."
            raise FatalError(f"`{name}` {what}.", fix=fix)
        for path in paths:
            if tree.entries[path].mode == SYMLINK and not _stays_inside(tree, path, name):
                fix = "Copy what it leads to. The agent's own skills and settings need no link."
                raise FatalError(f"`{path}` is a symlink that leads out of `{name}`.", fix=fix)
            _require_unfiltered(tree, path)
        folder.entries = {path[len(name) + 1 :]: tree.entries[path] for path in paths}
        return folder

    def _files(self, folder: Folder) -> FolderFiles:
        files, room = FolderFiles(folder), limits.EXPANDED_CHARACTERS
        for path in self._tree.walk(folder):
            if real := self._tree.file(path):
                file = files[path[len(folder) + 1 :]] = _file(self._tree, real)
                if (room := room - len(bytes_of(file))) < 0:
                    cause = f"`{folder}` holds more than {_LIMIT}."
                    raise FatalError(cause, fix="Use smaller files, or name it as the `workspace`.")
        return files

    def _is_private(self, name: str, case_file: str) -> bool:
        """Whether it exists for tests alone. Its files are then hidden from other trials and need no
        coverage. If that held for any folder, a new case could exempt a skill by naming its folder."""
        inside = f"{name}/-"
        if skill := skill_at(self._tree, inside):
            return is_among_tests(name[len(skill.folder) :])
        if not is_among_tests(name) or self._agent_files.reader(inside):
            return False
        watched = Patterns(self._config.suites[self._suite].paths)
        return watched.matching(inside) in (None, watched.matching(case_file))

    @cached_property
    def _agent_files(self) -> AgentFiles:
        return AgentFiles(self._tree)


class Fixtures:
    """The files that the evals in one folder name. Each path is looked for under `roots`, in order."""

    def __init__(self, tree: Tree, folder: str, roots: Sequence[str]) -> None:
        self.private: set[str] = set()
        """Those in the evals' folder. Any other may be a behaviour file, and must still count as one."""
        self._tree, self._folder, self._roots, self._size = tree, folder, roots, 0

    def at(self, path: str) -> dict[str, str]:
        for root in self._roots:
            start = posixpath.join(root, path)
            names = [start] if self._tree.file(start) else filter(self._tree.file, self._tree.walk(start))
            if found := {path + name[len(start) :]: self._read(name) for name in names}:
                return found
        cause = f"`{posixpath.join(self._roots[0], path)}` is not in the repository."
        fix = "Write the path from the skill's folder, and check that git does not ignore it."
        raise FatalError(cause, fix=fix)

    def folder(self, path: str) -> str | None:
        places = (posixpath.join(root, path) for root in (*self._roots, ""))
        return next(filter(self._tree.under, places), None)

    def _read(self, name: str) -> str:
        _require_unfiltered(self._tree, name)
        real = self._tree.file(name) or name
        file = _file(self._tree, real)
        self._size += len(bytes_of(file))
        if self._size > limits.EXPANDED_CHARACTERS:
            raise FatalError(f"The evals' files add up to more than {_LIMIT}.", fix="Use smaller ones.")
        if real.startswith(f"{self._folder}/") and self._is_for_evals(real):
            self.private.add(real)
        return file

    def _is_for_evals(self, path: str) -> bool:
        skill = skill_at(self._tree, path)
        below_skill = self._folder[len(skill.folder) :] if skill else self._folder
        return "evals" in below_skill.split("/") and posixpath.basename(path) != SKILL_FILE


def _file(tree: Tree, real: str) -> str:
    """Of a file that is over the limit, only enough to show that."""
    entry = tree.entries[real]
    content = tree.content(entry, limits.EXPANDED_CHARACTERS + 1)
    return text_or_binary(content, executable=entry.mode == EXECUTABLE)


def _require_unfiltered(tree: Tree, path: str) -> None:
    if reason := stored_differently(tree, path):
        raise FatalError(f"`{path}` is {reason}.", fix="Commit the file itself, without the filter.")


def _stays_inside(tree: Tree, link: str, folder: str) -> bool:
    target = posixpath.join(posixpath.dirname(link[len(folder) + 1 :]), tree.links[link])
    return posixpath.normpath(target).partition("/")[0] not in ("", "..")
