"""The files that guards and checks grade with, as far as the config and their commands name them."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import PurePosixPath

from agent_eval.checks.code import code_checks
from agent_eval.config.folders import is_among_tests
from agent_eval.config.loading import LoadedSuite
from agent_eval.repo.commands import CODE, is_source, is_test_code, may_run_any_file, named_files
from agent_eval.repo.manifests import is_manifest
from agent_eval.repo.paths import joined
from agent_eval.repo.patterns import Patterns
from agent_eval.repo.python_imports import direct_imports
from agent_eval.repo.references import SUFFIXES
from agent_eval.repo.tasks import task_files, tasks_run
from agent_eval.repo.tree import Sides, Tree

_FOR_GRADING = r"(check|eval|guard|grade|lint|verify|validate)(e?r)?s?"
_NAMED_FOR_GRADING = re.compile(rf"(?<![a-z]){_FOR_GRADING}(?![a-z])")
_NOT_A_UNIT_TEST = re.compile(rf"(^|/)(_*(check|eval)s?_*/|{_FOR_GRADING}[._-](?!(test|spec)\.)[^/]*$)")
_TOOLING = re.compile(r"^(scripts?|tools?|bin|ci|hack|\.\w+)/|\.(ba)?sh$")
_COMMENT = re.compile(r"(?m)^\s*(#|//).*")
_IMPORT = re.compile(r"""(?:from|import|require\w*)[ (]*['"](\.[\w./-]+)""")
_NOT_CODE = (*SUFFIXES, ".mdx", ".txt", ".rst", ".prompt", ".j2", ".jinja", ".tmpl", ".xml")
_SOURCE_FOLDERS = ("src", "app", "apps", "packages")
_PACKAGE_FILES = ("__init__.py", "index.js", "index.ts")
_PROMPT_FOLDER = re.compile("prompt|skill")
_NAME = re.compile(r"[\w./-]*\w")


def is_unit_test(path: str) -> bool:
    """One of the project's own tests, where others are written for the gate."""
    return is_test_code(path) and not _NOT_A_UNIT_TEST.search(path)


class Scripts:
    """Of one side's suite."""

    def __init__(self, suite: LoadedSuite, tree: Tree, sides: Sides) -> None:
        self._tree, self._sides, self._watched = tree, sides, Patterns(suite.config.paths)
        commands = suite.config.agent.commands()
        self._agents_code = {file.path for command in commands for file in named_files(command, sides.base)}
        self._named: set[str] = set()
        self._own: set[str] = set()
        self._followed: set[tuple[str, bool]] = set()
        self._checks_wording = False
        """Whether the guard that is being followed has named a prompt."""
        cases = [placed.case for placed in suite.cases.values()]
        for guard in suite.config.guards:
            self._checks_wording = self._names_a_prompt(guard.run or "", or_folder=True)
            self._add_command(guard.run or "", is_guard=True)
        for command, project in {(line, case.workspace) for case in cases for line in case.commands}:
            self._add_command(command, is_guard=False, project=project)
        for command in {case.setup for case in cases if case.setup}:
            data = (file.path for file in named_files(command, tree, thorough=True))
            self._named.update(path for path in data if is_among_tests(path) and not self._is_subject(path))
        checks = code_checks([check for case in cases for check in case.all_checks])
        if files := {check.file: check.files_needed for check in checks if check.file}:
            # A file that head adds could take the place of a module that base imports.
            both, case_files = sides.head.changed(tree.entries), suite.case_files
            for file, needed in files.items():
                self._named |= needed(both, file, lambda p: p not in case_files and not self._is_subject(p))
        self.graders = {path for name in self._named for path in tree.route(name)}
        """An edit of one is a `rules` finding."""
        if lines := suite.config.graders:
            excluded = Patterns([line[1:] for line in lines if line.startswith("!")])
            self.graders = {path for path in self.graders if not excluded.matching(path)}
            self._own = {path for path in self._own if not excluded.matching(path)}
            listed = filter(Patterns(lines).matching, {*tree.names, *sides.head.names} - suite.case_files)
            self.graders.update(path for name in listed for path in (*tree.route(name), name))
        self.own = {path for name in self._own for path in tree.route(name)} - self.graders
        """The project's own tests and task files that the commands run."""

    def _is_subject(self, path: str) -> bool:
        """True for the agent's files, which a script only examines."""
        return path in self._agents_code or bool(self._watched.matching(path))

    def _is_prompt_or_settings(self, path: str) -> bool:
        """It only looks like a program, as in `jq . settings.json` or `python -c "…" AGENTS.md`."""
        return path.endswith(_NOT_CODE) and self._is_subject(path) and not task_files(path)

    def _looks_like_a_check(self, path: str) -> bool:
        """Where a command does not show which file it runs, the name decides."""
        is_product = self._is_subject(path) or path.partition("/")[0] in _SOURCE_FOLDERS
        return path.endswith(CODE) and bool(_NAMED_FOR_GRADING.search(path)) and not is_product

    def _add_command(self, command: str, *, is_guard: bool, project: str | None = None) -> None:
        named = named_files(command, self._tree, thorough=True)
        # What a fixture project has is not taken from the repository.
        named = [file for file in named if not (project and self._tree.file(f"{project}/{file.path}"))]
        programs = [
            path
            for path, is_program in named
            if is_program or (self._looks_like_a_check(path) and may_run_any_file(command))
            if not self._is_prompt_or_settings(path)
        ]
        for path in programs:
            if task_files(path):
                self._add_tasks(command, path, is_guard)
            elif project and is_unit_test(path):
                self._named.add(path)
            elif is_unit_test(path) and not (is_guard and self._names_a_prompt(self._tree.text(path) or "")):
                self._own.add(path)
            else:
                self._add_script(path, is_guard)
        # Data beside a script, such as a list of banned words.
        folders = tuple(f"{posixpath.dirname(path)}/" for path in self._named.intersection(programs))
        beside = (path for path, _ in named if path.startswith(folders) and path not in self._own)
        self._named.update(path for path in beside if not self._is_subject(path))

    def _add_tasks(self, command: str, path: str, is_guard: bool) -> None:
        """The file is a grader only if the change edits the tasks that run."""
        before, after = (tasks_run(command, path, tree) for tree in self._sides)
        if before != after:
            self._named.update(filter(self._sides.head.file, task_files(path)), [path])
        else:
            self._own.add(path)
        for task in tasks_run(command, path, self._tree):
            self._add_started(task, path, is_guard)

    def _add_script(self, path: str, is_guard: bool) -> None:
        self._named.add(path)
        if (path, is_guard) in self._followed:
            return
        self._followed.add((path, is_guard))
        text = _COMMENT.sub("", self._tree.text(path) or "")
        self._checks_wording |= is_guard and self._names_a_prompt(text, or_folder=True)
        if path.endswith("sh") or not path.endswith(CODE):
            self._add_started(text, path, is_guard)
        for helper in self._helpers(text, path, is_guard):
            if helper.endswith(CODE):
                self._add_script(helper, is_guard)
            self._named.add(helper)

    def _add_started(self, text: str, by: str, is_guard: bool) -> None:
        """A program under test is started too, and an agent may be asked to edit it. The name decides."""
        for path, is_program in named_files(text, self._tree, posixpath.dirname(by), thorough=True):
            if not is_program or task_files(path) or self._is_prompt_or_settings(path):
                continue
            if is_unit_test(path):
                self._own.add(path)
            elif _NAMED_FOR_GRADING.search(path) or (is_guard and _TOOLING.search(path)):
                self._add_script(path, is_guard)

    def _helpers(self, text: str, script: str, is_guard: bool) -> Iterator[str]:
        """The files in or below its folder that it names, and the lists that a guard's script names."""
        names = set(_NAME.findall(text))
        found = {name for name in names if is_guard and name.endswith(".txt") and self._tree.file(name)}
        # At the root, or as a test, it shares its folder with the code under test.
        if (folder := posixpath.dirname(script)) and not is_unit_test(script):
            words = {word for name in names for word in (posixpath.basename(name), *re.split("[./]", name))}
            # A file that head adds could take the place of a module.
            for path in {*self._tree.under(folder), *self._sides.head.under(folder)}:
                name = posixpath.basename(path)
                if name in words or (name.endswith(CODE) and name.rpartition(".")[0] in words):
                    found.add(path)
        modules: Iterable[str] = filter(self._tree.file, self._imports(text, script, names))
        if is_unit_test(script):
            modules = filter(is_test_code, modules)
        elif not is_guard:
            # A check imports the code that the agent is asked to edit, which must not be put back.
            modules = (path for path in modules if _NAMED_FOR_GRADING.fullmatch(path.partition("/")[0]))
        found.update(filter(self._is_a_helper, modules))
        return (path for path in found if not (self._is_subject(path) or is_manifest(path)))

    def _imports(self, text: str, script: str, names: set[str]) -> Iterator[str]:
        folder = posixpath.dirname(script)
        if script.endswith(".py"):
            # A folder that it names may be one that it adds to `sys.path`.
            near = (joined(top, name) for top in ("", folder) for name in names)
            yield from direct_imports(self._tree, script, ["", folder, *filter(self._tree.under, near)])
        for name in _IMPORT.findall(text):
            yield from (joined(folder, name + end) for end in ("", *CODE))

    def _is_a_helper(self, module: str) -> bool:
        """A guard may import the project's own code too. Other code then uses it, or it is in a package."""
        tree, top, folder = self._tree, module.partition("/")[0], posixpath.dirname(module)
        if _NAMED_FOR_GRADING.search(module) or _TOOLING.search(module):
            return True
        text = tree.text(module) or ""
        stem, package = map(re.escape, (PurePosixPath(module).stem, posixpath.basename(folder)))
        use = rf"\b(import|from|require)\b.*\b{stem}\b"
        if is_test_code(module):
            others = [p for p in tree.entries if is_source(p) or is_test_code(p)]
        elif top not in _SOURCE_FOLDERS and not any(tree.file(f"{top}/{name}") for name in _PACKAGE_FILES):
            others = [p for p in tree.entries if is_source(p) and posixpath.dirname(p) in ("", folder)]
        elif module.endswith(_PACKAGE_FILES) or "__main__" in text:
            return False
        elif self._checks_wording or self._names_a_prompt(text, or_folder=True):
            # There a test, an entry point or an import over several lines is a use too.
            use += rf"""|\b{package}[./]{stem}\b|/{stem}[.'"]|^\s+{stem},?$"""
            others = [p for p in tree.entries if is_source(p) or is_test_code(p) or is_manifest(p)]
        else:
            return False
        users = (path for path in others if path != module and path not in self._named)
        return not any(re.search(use, tree.text(path) or "", re.MULTILINE) for path in users)

    def _names_a_prompt(self, text: str, *, or_folder: bool = False) -> bool:
        """Then it is a wording check, and no test of the product."""
        names = set(_NAME.findall(text))
        folders = filter(_PROMPT_FOLDER.search, names) if or_folder else ()
        is_in_folder = any(self._is_subject(path) for name in folders for path in self._tree.under(name))
        return is_in_folder or not self._prompts.isdisjoint(map(posixpath.basename, names))

    @cached_property
    def _prompts(self) -> set[str]:
        paths = (path for path in self._tree.entries if not is_source(path) and not is_test_code(path))
        return {posixpath.basename(path) for path in paths if "." in path and self._is_subject(path)}
