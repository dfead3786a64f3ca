"""Runs a `command` agent's `setup`, and follows what it read into what the trials use."""

import os
import posixpath
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from agent_eval.core import limits
from agent_eval.core.errors import FatalError, TrialError
from agent_eval.core.keys import key_of
from agent_eval.core.transcript import Reads
from agent_eval.repo.commands import is_test_code, named_files
from agent_eval.repo.manifests import is_manifest, is_project_metadata
from agent_eval.repo.tree import Tree
from agent_eval.runtime.folders import stamps, written_since
from agent_eval.runtime.processes import output_tail, shell
from agent_eval.runtime.session import Session
from agent_eval.workspaces.reads import ReadWatch
from agent_eval.workspaces.workspace import SIDE_VARIABLE, Workspace

_ABSOLUTE_PATH = re.compile(r"(?<![\w.$/:})~-])(?:/[\w.@+-]+){2,}")
_PACKAGE_FOLDERS = ("lib/python*/site-packages", "local/lib/python*/dist-packages")
_INSTALLED = re.compile(r"(^|/)(node_modules|site-packages)/")
_TOOLS_OWN = re.compile(r"(^|/)(__pycache__|\.git|\.cache|\.npm|[^/]+\.(egg|dist)-info)/")
# A compiler's output may stay the same after an edit, as of a comment.
_COMPILED = re.compile(r"\.([cm]?[jt]sx?|go|rs|java|kt|scala|cs|swift|[ch](c|pp)?)$")
_TIME = re.compile(rb"\d\d:\d\d:\d\d(\.\d+)?|\b1\d{9,}(\.\d+)?")
_MARKER_BYTES = 1024


class SetupResult(NamedTuple):
    """Paths are relative to the workspace's folder."""

    read: tuple[str, ...] = ()
    """Without the files that it installed as a package, which count only where their copy is read."""
    made: frozenset[str] = frozenset()
    copies: Mapping[str, str] = {}
    """The repository file behind each installed copy."""
    built: frozenset[str] = frozenset()
    """What it made other than copies and packages, such as a compiler's output."""
    sources: Mapping[str, frozenset[str]] = {}
    """For each repository file that may have gone into `built`, the files that it may be part of."""
    loaded: frozenset[str] = frozenset()
    """Those of `read` that it may have put into a database, and not into what it made."""
    checksums: Mapping[str, int] = {}
    """Of what it made."""
    names_side: Callable[[Collection[str]], bool] = lambda read: False
    """Whether both it and an agent that read these files use `$AGENT_EVAL_SIDE`."""
    side: str = ""

    def watch(self, workspace: Workspace, tree: Tree) -> ReadWatch:
        return ReadWatch(workspace.folder, {*tree.entries, *self.made})

    def reads(self, watch: ReadWatch, tree: Tree, case_files: Collection[str]) -> Reads:
        seen = watch.files_read()
        if seen is None:
            return Reads(visible=False)
        paths = {self.copies.get(path, path) for path in seen if path not in case_files}
        through_setup, is_apart = tuple(sorted(self.loaded - paths)), self.names_side(paths)
        got = {ascii(path): self.checksums[path] for path in seen & self.checksums.keys()}
        if built := seen & self.built:
            paths.update(path for path, outputs in self.sources.items() if not built.isdisjoint(outputs))
        in_trial = tuple(sorted(path for path in paths if path in tree.entries))
        used_setup = is_apart or not seen.isdisjoint(self.made)
        return Reads(in_trial, self.read, used_setup, through_setup, self.side if is_apart else key_of(got))


def run_setup(
    command: str,
    run: str,
    workspace: Workspace,
    tree: Tree,
    env: Mapping[str, str],
    timeout_s: float,
    session: Session,
) -> SetupResult:
    """`run` is the agent's command."""
    watch = ReadWatch(workspace.folder, tree.entries)
    before, shared = stamps(workspace.root), _SharedFolders(command, env, session)
    # A database that it starts serves all of the side's trials.
    session.processes.keep_daemons(workspace.folder)
    done = session.processes.run(shell(command), cwd=workspace.folder, env=env, timeout_s=timeout_s)
    read = sorted(watch.files_read() or ())
    if done.code:
        output = output_tail(done.stderr or done.stdout, session.secrets)
        raise TrialError(f"`setup` exited with {done.code}.\n{output}")
    originals = _Originals(tree, read)
    for path in shared.written():
        if path.suffix == ".dist-info" or originals.of(path):
            raise FatalError(
                f"`setup` installed `{path}`, outside its workspace, so both sides would run the same code.",
                fix="Install into the workspace: call `pip`, `python` or `uv` by name and without "
                "`--system`, and copy files to a relative path or to `$HOME`.",
            )
    written = written_since(before, workspace.root)
    made = frozenset(os.path.relpath(workspace.root / path, workspace.folder) for path in written)
    # This comes before `copies`, which reads some of the files.
    read_again = {path for path in made if _was_read_after_writing(workspace.folder / path)}
    copies = {
        path: source
        for path in made
        if path not in tree.entries and (source := originals.of(workspace.folder / path))
    }
    installed = {source for path, source in copies.items() if _INSTALLED.search(path)}
    read = [path for path in read if path not in installed or is_manifest(path)]
    built = _built(made - copies.keys(), workspace)
    scripts = {file.path for file in named_files(command, tree) if file.is_program}
    loaded = (
        path for path in read if not is_manifest(path) and (path in scripts or not _COMPILED.search(path))
    )
    checksums = {
        path: _checksum(path, workspace) for path in made - copies.keys() if not _TOOLS_OWN.search(path)
    }

    @cache
    def has_name(path: str) -> bool:
        return SIDE_VARIABLE.encode() in (tree.read(path, limits.MIB) or b"")

    uses_side = SIDE_VARIABLE in command or any(map(has_name, read))
    return SetupResult(
        tuple(read),
        made,
        copies,
        built,
        _sources(read, tree, built, copies, read_again),
        frozenset(loaded),
        checksums,
        lambda paths: uses_side and (SIDE_VARIABLE in run or any(map(has_name, paths))),
        workspace.side,
    )


def _checksum(path: str, workspace: Workspace) -> int:
    """Without what differs whatever the files are: the workspace's path, and the time in a marker file."""
    checksum, file = 0, workspace.folder / path
    with suppress(OSError), file.open("rb") if file.is_file() else BytesIO() as content:
        while block := content.read(limits.MIB).replace(os.fsencode(workspace.root.name), b""):
            checksum = zlib.crc32(_TIME.sub(b"", block) if len(block) < _MARKER_BYTES else block, checksum)
    return checksum


def _was_read_after_writing(file: Path) -> bool:
    with suppress(OSError):
        status = file.lstat()
        return status.st_atime_ns > status.st_mtime_ns
    return False


def _built(made: Collection[str], workspace: Workspace) -> frozenset[str]:
    environments = [posixpath.dirname(path) for path in made if path.endswith("/pyvenv.cfg")]
    folders = tuple(
        f"{path}/" for path in (*environments, os.path.relpath(workspace.prefix, workspace.folder))
    )
    return frozenset(
        path
        for path in made
        if not (path.startswith(folders) or _INSTALLED.search(path) or _TOOLS_OWN.search(path))
    )


def _sources(
    read: Collection[str],
    tree: Tree,
    built: frozenset[str],
    copies: Mapping[str, str],
    read_again: Collection[str],
) -> dict[str, frozenset[str]]:
    """A source with an output of its own, as `a.ts` has `a.js`, is part of only that, unless a later step
    read the output. Any other source may be part of anything, as in a bundle or a binary."""
    by_stem, copied = defaultdict(set), defaultdict(set)
    for path in built:
        by_stem[_stem(path)].add(path)
    for path, source in copies.items():
        copied[source].add(path)
    sources = {}
    for path in read:
        if is_manifest(path) or is_project_metadata(path) or is_test_code(path) or not tree.read(path, 1):
            continue
        outputs = frozenset(copied.get(path) or by_stem[_stem(path)])
        sources[path] = outputs if outputs and outputs.isdisjoint(read_again) else built
    return sources


def _stem(path: str) -> str:
    return posixpath.basename(path).partition(".")[0]


class _Originals:
    def __init__(self, tree: Tree, read: Collection[str]) -> None:
        self._tree = tree
        self._by_name = defaultdict(list)
        for path in read:
            self._by_name[posixpath.basename(path)].append(path)

    def of(self, file: Path) -> str | None:
        """The repository file of the same name and content. All empty files are alike, so none counts."""
        paths = self._by_name.get(file.name)
        content = file.read_bytes() if paths and file.is_file() else None
        return next((path for path in paths or () if content and self._tree.read(path) == content), None)


class _SharedFolders:
    """The places outside the workspace where a command is likely to install: PATH, and the paths it names."""

    def __init__(self, command: str, env: Mapping[str, str], session: Session) -> None:
        named = [Path(path) for path in _ABSOLUTE_PATH.findall(command)]
        folders = {*map(Path, os.get_exec_path(env)), *named, *(path.parent for path in named)}
        prefixes = {folder.parent for folder in folders if folder.name == "bin"}
        folders.update(found for root in prefixes for name in _PACKAGE_FOLDERS for found in root.glob(name))
        self._folders = sorted(
            folder
            for folder in folders
            if folder.is_absolute() and not folder.is_relative_to(session.scratch)
        )
        self._before = dict(self._stamps())

    def written(self) -> list[Path]:
        return [Path(path) for path, stamp in self._stamps() if self._before.get(path) != stamp]

    def _stamps(self) -> Iterator[tuple[str, int]]:
        for folder in self._folders:
            with suppress(OSError), os.scandir(folder) as entries:
                yield from ((entry.path, entry.stat(follow_symlinks=False).st_mtime_ns) for entry in entries)
