"""Private copies of one side's tree, clean for each trial."""

import hashlib
import mmap
import os
import posixpath
import shutil
import stat
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from agent_eval.core.errors import FatalError, TrialError
from agent_eval.repo.git import NO_MAINTENANCE, Git
from agent_eval.repo.tree import EXECUTABLE, SUBMODULE, SYMLINK, Tree
from agent_eval.runtime.environment import without_github_token
from agent_eval.runtime.folders import remove, stamps, written_since
from agent_eval.runtime.session import Session
from agent_eval.workspaces.reads import mark_unread

INHERITED = (
    *("PATH", "LD_LIBRARY_PATH", "LANG", "LANGUAGE", "TZ"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("http_proxy", "https_proxy", "all_proxy", "no_proxy"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
    *("PIP_CERT", "GIT_SSL_CAINFO"),
)
PLUGINS_FOLDER = ".agent-eval-plugins"
"""Holds the agent's plugins in the tree of a fixture project. On disk it lies beside the project, where the
project's own tests and searches do not find it."""
SIDE_VARIABLE = "AGENT_EVAL_SIDE"
_GIT_IDENTITY = "[user]\n\tname = Agent\n\temail = agent@example.invalid\n"
# Each file has its own second, long ago, so that any write or swap shows in its mtime.
_LONG_AGO = 946684800
_COPY_TIMEOUT_S = 3600
# Threads that scan at once hand the interpreter over at every file, and take three times as long in all.
_SCANNING = threading.Lock()


@dataclass(frozen=True)
class Workspace:
    """Three sibling folders: agents misbehave when their work lies inside HOME, or HOME inside TMPDIR."""

    root: Path
    side: str = ""
    """It depends only on the files, so it is the same in each run and does not tell which is head."""

    @property
    def folder(self) -> Path:
        return self.root / "work"

    @property
    def home(self) -> Path:
        return self.root / "home"

    @property
    def temp(self) -> Path:
        return self.root / "tmp"

    @property
    def prefix(self) -> Path:
        """Where packages are installed. Only an agent with a `setup` has this folder."""
        return self.root / "prefix"

    @property
    def fake_commands(self) -> Path:
        """Only a case with fakes has this folder."""
        return self.root / "fakes/bin"

    @property
    def fake_tools(self) -> Path:
        """The program that serves the case's fake tools, if it has any."""
        return self.root / "fakes/tools"

    @classmethod
    def create(cls, tree: Tree, session: Session, whole: Tree | None = None) -> "Workspace":
        """The tree as a repository of its own, with one commit and so no history to find answers in."""
        trees = [tree] if whole is None else [tree, whole]
        listing = ascii(sorted((path, entry[:2]) for each in trees for path, entry in each.entries.items()))
        side = f"s{hashlib.sha256(listing.encode()).hexdigest()[:11]}"
        workspace = cls(Path(tempfile.mkdtemp(dir=session.scratch)), side)
        for folder in (workspace.folder, workspace.home, workspace.temp):
            folder.mkdir()
        (workspace.home / ".gitconfig").write_text(_GIT_IDENTITY, encoding="ascii")
        workspace._lay_out(tree, session)
        if tree.under(PLUGINS_FOLDER):
            (workspace.folder / PLUGINS_FOLDER).rename(workspace.root / PLUGINS_FOLDER)
        git = Git.private(workspace.folder)
        git.output("init", "--quiet", "--template=", "--initial-branch=main")
        # A copy has other inodes and ctimes, for which each trial's `git status` would read every file.
        with (workspace.folder / ".git/config").open("a") as config:
            config.write("[core]\n\tcheckStat = minimal\n\ttrustctime = false\n")
        # The files are written as git stores them, so it must not convert them a second time.
        workspace.write(".git/info/attributes", b"* !working-tree-encoding\n")
        # The threshold sends all files into one pack, which is far quicker to copy than loose objects.
        git.output("-c", "core.bigFileThreshold=1", "-c", "core.compression=0", "add", "--all", "--force")
        git.output(*NO_MAINTENANCE, "commit", "--quiet", "--allow-empty", "--message=Start")
        return workspace

    def _lay_out(self, tree: Tree, session: Session) -> None:
        root, entries = str(self.folder), tree.entries.items()
        files = {name: entry for name, entry in entries if entry.mode not in (SUBMODULE, SYMLINK)}
        submodules = (name for name, entry in entries if entry.mode == SUBMODULE)
        for inner in {*submodules, *map(posixpath.dirname, files)}:
            (self.folder / inner).mkdir(parents=True, exist_ok=True)
        with closing(tree.git.blobs([each.oid for each in files.values() if each.content is None])) as blobs:
            for second, (name, entry) in enumerate(files.items(), _LONG_AGO):
                session.stop_if_asked()
                content = next(blobs) if entry.content is None else entry.content
                if not _created(f"{root}/{name}", content, entry.mode, second):
                    self.write(name, content, entry.mode)
        # Links come last, so that nothing is written through one.
        for name, entry in entries:
            if entry.mode == SYMLINK:
                self.write(name, tree.content(entry), SYMLINK)

    def path_of(self, name: str) -> Path:
        """Where a file or folder of the tree is."""
        return (self.root if name.partition("/")[0] == PLUGINS_FOLDER else self.folder) / name

    def environment(self, names: Sequence[str] = ()) -> dict[str, str]:
        passed = {
            name: value
            for name, value in without_github_token().items()
            if name in INHERITED or name in names or name.startswith("LC_")
        }
        if self.prefix.is_dir():
            passed["PATH"] = f"{self.prefix}/bin:{passed.get('PATH', os.defpath)}"
            passed["npm_config_prefix"] = str(self.prefix)
            # Elsewhere these tools would look for an environment named after the copy's own path.
            passed |= {"POETRY_VIRTUALENVS_IN_PROJECT": "true", "PIPENV_VENV_IN_PROJECT": "1"}
        if self.fake_commands.is_dir():
            passed["PATH"] = f"{self.fake_commands}:{passed.get('PATH', os.defpath)}"
        if self.fake_tools.is_file():
            passed["AGENT_EVAL_TOOLS"] = str(self.fake_tools)
        return passed | {"HOME": str(self.home), "TMPDIR": str(self.temp), SIDE_VARIABLE: self.side}

    def write(self, name: str, content: bytes, mode: str | None = None) -> None:
        path = self.clear(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if mode == SYMLINK:
            path.symlink_to(os.fsdecode(content))
        else:
            _created(path, content, mode)

    def clear(self, name: str) -> Path:
        path = self.folder / name
        self.require_inside(path.parent)
        remove(path)
        return path

    def require_inside(self, path: Path) -> None:
        if not Path(os.path.realpath(path)).is_relative_to(self.folder):
            raise TrialError(f"{os.path.relpath(path, self.folder)} leads out of the workspace.")


def _created(path: str | Path, content: bytes, mode: str | None, second: int | None = None) -> bool:
    """False if something has that name, as another spelling can where letter case is ignored."""
    try:
        with open(path, "xb") as file:  # noqa: PTH123
            file.write(content)
            file.flush()
            if mode == EXECUTABLE:
                os.fchmod(file.fileno(), 0o755)
            if second:
                os.utime(file.fileno(), (second, second))
    except FileExistsError:
        return False
    return True


class WorkspacePool:
    """A pool of copies of one template. A returned copy is restored, which costs one `stat` a file."""

    def __init__(
        self, tree: Tree, session: Session, prepare: Callable[[Workspace], None], whole: Tree | None = None
    ) -> None:
        """`whole` is the side that `tree` takes only some files of. Two sides may share all of those."""
        self._tree, self._session, self._prepare, self._whole = tree, session, prepare, whole
        self._template: _Template | TrialError | FatalError | None = None
        self._idle: list[_Copy] = []
        self._lock = threading.Lock()

    @contextmanager
    def acquire(self) -> Iterator[Workspace]:
        with self._lock:
            template = self._prepared()
            copy = self._idle.pop() if self._idle else _Copy(template, self._session)
        copy.restore()
        try:
            yield copy.workspace
        finally:
            self._idle.append(copy)
            template.require_unused()

    def _prepared(self) -> "_Template":
        if self._template is None:
            try:
                workspace = Workspace.create(self._tree, self._session, self._whole)
                self._template = _Template(workspace, self._prepare)
            except (TrialError, FatalError) as error:
                self._template = error
        if isinstance(self._template, TrialError):
            raise TrialError(str(self._template))
        if isinstance(self._template, FatalError):
            raise self._template
        return self._template


class _Template:
    """A prepared workspace. Installers record its absolute path, and each copy gets its own path there."""

    def __init__(self, workspace: Workspace, prepare: Callable[[Workspace], None]) -> None:
        self._old_root, self.root = workspace.root, workspace.root.with_suffix(".template")
        self.side = workspace.side
        before = stamps(workspace.root)
        prepare(workspace)
        written = written_since(before, workspace.root)
        workspace.root.rename(self.root)
        self._old_name = os.fsencode(f"/{self._old_root.name}")
        self.with_old_path = {path for path in written if _holds(self.root / path, self._old_name)}
        # Nothing can be written through this link, and its access time shows an attempt.
        self._old_root.symlink_to("removed")
        os.utime(self._old_root, (_LONG_AGO, _LONG_AGO), follow_symlinks=False)

    def relocate(self, path: str, root: Path) -> None:
        """All roots have names of one length, so this is safe in binary files too."""
        source, target, name = self.root / path, root / path, os.fsencode(f"/{root.name}")
        target.parent.chmod(target.parent.stat().st_mode | stat.S_IRWXU)
        target.unlink()
        if source.is_symlink():
            target.symlink_to(os.fsdecode(bytes(source.readlink()).replace(self._old_name, name)))
        else:
            target.write_bytes(source.read_bytes().replace(self._old_name, name))
            shutil.copystat(source, target)

    def require_unused(self) -> None:
        if self._old_root.lstat().st_atime != _LONG_AGO:
            raise TrialError(
                "A trial used the folder in which `setup` ran, not its own copy: `setup` stored that path "
                "outside the workspace, or in an encoded form. "
                "Store a relative path, or move that step to `run`."
            )


def _holds(path: Path, text: bytes) -> bool:
    if path.is_symlink():
        return text in bytes(path.readlink())
    if path.is_file():
        # An empty file cannot be mapped.
        with suppress(OSError, ValueError), path.open("rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ).find(text) >= 0
    return False


class _Copy:
    def __init__(self, template: _Template, session: Session) -> None:
        self.workspace = Workspace(Path(tempfile.mkdtemp(dir=session.scratch)), template.side)
        self._template, self._session = template, session
        self._clean: dict[str, dict[str, tuple[int, ...]]] = {}

    def restore(self) -> None:
        self.workspace.root.mkdir(exist_ok=True)
        is_new = not self._clean and self._copied()
        with _SCANNING:
            if is_new:
                for path in self._template.with_old_path:
                    self._template.relocate(path, self.workspace.root)
                self._note(str(self.workspace.root))
            else:
                self._restore(str(self._template.root), str(self.workspace.root))

    def _copied(self) -> bool:
        """`cp` is several times quicker than Python, and uses another core. `_restore` does the rest."""
        root = self.workspace.root
        command = ["cp", "-pPR", f"{self._template.root}/.", str(root)]
        env = {"PATH": os.environ.get("PATH", os.defpath)}
        return not self._session.processes.run(command, cwd=root, env=env, timeout_s=_COPY_TIMEOUT_S).code

    def _note(self, folder: str) -> None:
        self._session.stop_if_asked()
        clean = self._clean[folder] = _signatures(folder)
        for name, (mode, *_) in clean.items():
            if stat.S_ISDIR(mode):
                if ~mode & stat.S_IRWXU:
                    clean[name] = _open_folder(Path(folder, name), mode)
                self._note(f"{folder}/{name}")
            elif mark_unread(file := f"{folder}/{name}"):
                # Left to a ReadWatch, this would move each ctime, and every file would be copied again.
                clean[name] = _signature(os.lstat(file))
        # So that `ls -l` reads the same in every trial, and a recording can answer.
        os.utime(folder, (_LONG_AGO, _LONG_AGO))

    def _restore(self, source: str, folder: str) -> None:
        self._session.stop_if_asked()
        clean = self._clean.get(folder)
        if clean is None:
            clean = self._clean[folder] = dict.fromkeys(os.listdir(source), ())  # noqa: PTH208
        found = _signatures(folder)
        for name in found.keys() - clean.keys():
            remove(Path(folder, name))
        for name, signature in clean.items():
            if found.get(name) != signature:
                signature = clean[name] = self._replace(Path(source, name), Path(folder, name))
            if signature and stat.S_ISDIR(signature[0]):
                self._restore(f"{source}/{name}", f"{folder}/{name}")
        os.utime(folder, (_LONG_AGO, _LONG_AGO))

    def _replace(self, source: Path, target: Path) -> tuple[int, ...]:
        remove(target)
        mode = source.lstat().st_mode
        if stat.S_ISDIR(mode):
            target.mkdir()
            return _open_folder(target, mode)
        if not (stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
            return ()
        shutil.copy2(source, target, follow_symlinks=False)
        if (path := str(source.relative_to(self._template.root))) in self._template.with_old_path:
            self._template.relocate(path, self.workspace.root)
        mark_unread(target)
        return _signature(target.lstat())


def _open_folder(folder: Path, mode: int) -> tuple[int, ...]:
    """Nothing could be restored in a read-only folder."""
    folder.chmod(stat.S_IMODE(mode) | stat.S_IRWXU)
    return _signature(folder.lstat())


def _signatures(folder: str) -> dict[str, tuple[int, ...]]:
    with os.scandir(folder) as entries:
        return {entry.name: _signature(entry.stat(follow_symlinks=False)) for entry in entries}


def _signature(status: os.stat_result) -> tuple[int, ...]:
    if stat.S_ISDIR(status.st_mode):
        return (status.st_mode,)
    return status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
