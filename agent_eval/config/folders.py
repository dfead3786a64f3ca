"""Reads the folders that cases name in `workspace` and `files`."""

import posixpath
from dataclasses import replace
from functools import cached_property

from agent_eval.config.case_files import LocatedCase
from agent_eval.config.settings import Config, SuiteConfig
from agent_eval.config.world import Folder, FolderFiles, NoFiles
from agent_eval.core import limits
from agent_eval.core.errors import FatalError
from agent_eval.repo.agent_files import AgentFiles
from agent_eval.repo.patterns import Patterns
from agent_eval.repo.readers.file_text import text_or_binary
from agent_eval.repo.skills import skill_at
from agent_eval.repo.stored import stored_differently
from agent_eval.repo.tree import EXECUTABLE, SUBMODULE, SYMLINK, Tree

_FOR_TESTS = {"evals", "eval", "tests", "test", "fixtures", "testdata"}


def is_among_tests(path: str) -> bool:
    return not _FOR_TESTS.isdisjoint(path.split("/"))


class FolderReader:
    """For one suite on one side. Each folder is read once, however many cases name it."""

    def __init__(self, tree: Tree, config: Config, suite: str | None) -> None:
        self._tree, self._config, self._suite = tree, config, suite
        self._read: dict[tuple[str, str], Folder | FolderFiles] = {}
        self._private: dict[tuple[frozenset[str], str, str], frozenset[str]] = {}

    def filled(self, placed: LocatedCase) -> LocatedCase:
        for key, folder in placed.case.folders.items():
            if isinstance(folder, NoFiles):
                continue
            try:
                placed = self._with_folder(placed, key)
            except FatalError as error:
                if key in placed.inherited:
                    raise self._problem_in_defaults(key, error) from None
                cause, line = f"Case `{placed.case.id}`: `{key}`: {error.cause}", placed.folder_lines[key]
                raise FatalError(cause, fix=error.fix, path=placed.path, line=line) from None
        return placed

    def _with_folder(self, placed: LocatedCase, key: str) -> LocatedCase:
        name = str(placed.case.folders[key])
        case = placed.case.model_copy(update={key: self._contents(key, name)})
        if (known_by := (placed.fixtures, name, placed.path)) not in self._private:
            own = case.folders[key].stored if self._is_private(name, placed.path) else ()
            self._private[known_by] = placed.fixtures.union(own)
        return replace(placed, case=case, fixtures=self._private[known_by])

    def filled_config(self) -> SuiteConfig:
        """With the folders of its `defaults`, for the cases that the judge drafts."""
        config, contents = self._config.suites[self._suite], {}
        for key, folder in config.defaults.folders.items():
            try:
                contents[key] = self._contents(key, str(folder))
            except FatalError as error:
                raise self._problem_in_defaults(key, error) from None
        defaults = config.defaults.model_copy(update=contents)
        return config.model_copy(update={"defaults": defaults}) if contents else config

    def _problem_in_defaults(self, key: str, error: FatalError) -> FatalError:
        location = self._config.location(self._suite, "defaults", key)
        return self._config.document.problem(location, f"`{key}`: {error.cause}", error.fix or "")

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
            if reason := stored_differently(tree, path):
                raise FatalError(f"`{path}` is {reason}.", fix="Commit the file itself, without the filter.")
        folder.entries = {path[len(name) + 1 :]: tree.entries[path] for path in paths}
        return folder

    def _files(self, folder: Folder) -> FolderFiles:
        tree, files, room = self._tree, FolderFiles(folder), limits.EXPANDED_CHARACTERS
        for path in tree.walk(folder):
            entry = tree.entries.get(tree.file(path) or "")
            if entry and entry.mode != SUBMODULE:
                content = tree.content(entry, room + 1)
                if (room := room - len(content)) < 0:
                    cause = f"`{folder}` holds more than {limits.EXPANDED_CHARACTERS // limits.MIB} MiB."
                    raise FatalError(cause, fix="Use smaller files, or name it as the `workspace`.")
                files[path[len(folder) + 1 :]] = text_or_binary(content, executable=entry.mode == EXECUTABLE)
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


def _stays_inside(tree: Tree, link: str, folder: str) -> bool:
    target = posixpath.join(posixpath.dirname(link[len(folder) + 1 :]), tree.links[link])
    return posixpath.normpath(target).partition("/")[0] not in ("", "..")
