"""A private repository that borrows the checkout's objects and fetches the rest."""

import base64
import os
import shutil
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from subprocess import TimeoutExpired

from agent_eval.core.errors import FatalError
from agent_eval.github.job import Job
from agent_eval.repo.git import Git, GitFailed
from agent_eval.runtime.processes import output_tail
from agent_eval.runtime.session import Session

_FETCH_TIMEOUT_S = 600
_STALL_S = 30
_FETCH_WAITS_S = (0, 1, 3)
_NO_SUCH_REF = ("couldn't find remote ref", "not our ref", "unadvertised object", "invalid refspec")
# The last is git's own number for the whole history.
_DEPTHS = (50, 1000, 2**31 - 1)


class NoSuchRef(FatalError):
    pass


class Clone:
    def __init__(self, job: Job, session: Session) -> None:
        self._job, self._session = job, session
        self.url = f"{job.server_url}/{job.repository}.git"
        folder = session.scratch / "repository.git"
        folder.mkdir()
        self.git = session.cleanup.enter_context(Git(folder, {"GIT_DIR": str(folder)}))
        hashes = "sha256" if len(job.sha) == 64 else "sha1"
        self.git.output("init", "--bare", "--template=", f"--object-format={hashes}")
        self._checkout = job.workspace / ".git"
        self._borrow(list(_whole_repositories(self._checkout)))

    def commit(self, ref: str) -> str:
        """The commit at a full SHA or at a ref of the server's, fetched if need be."""
        return self.git.commit(ref) or self.fetch(ref)

    def named(self, ref: str) -> str:
        """The commit that a person means by `ref`, which an earlier step may have made in the checkout."""
        # Naming the folder, unlike finding it, works whoever owns it.
        local = Git(self.git.folder, {"GIT_DIR": str(self._checkout)}).commit(ref)
        return self.commit(local or ref.removeprefix("origin/"))

    def parents(self, commit: str) -> list[str]:
        # A shallow clone hides parents from every command but this one.
        header = self.git.text("cat-file", "commit", commit).partition("\n\n")[0]
        return [line.removeprefix("parent ") for line in header.split("\n") if line.startswith("parent ")]

    def branch_point(self, commit: str, branch: str) -> str | None:
        for depth in _DEPTHS:
            tip = self.fetch(f"refs/heads/{branch}", commit, depth=depth)
            if point := self._merge_base(tip, commit):
                return point
        return None

    def fetch_history(self, base: str, head: str) -> None:
        """Back to where the two meet."""
        for depth in _DEPTHS:
            self.fetch(base, head, depth=depth)
            if self._merge_base(base, head):
                return

    def contains(self, commit: str, ancestor: str) -> bool:
        """Goes by the history that has been fetched so far."""
        return self._merge_base(commit, ancestor) == ancestor

    def as_of(self, tip: str, moment: datetime) -> str:
        """Where a branch stood at that moment, or its tip if the fetched history does not show it."""
        before = f"--min-age={int(moment.timestamp())}"
        return self.git.text("rev-list", "--max-count=1", "--first-parent", before, tip) or tip

    def merge(self, base: str, head: str) -> str:
        """The same two commits always give the same merge commit. A conflict raises GitFailed."""
        git = Git.private(self.git.folder)
        git.env["GIT_DIR"] = str(self.git.folder)
        tree = git.text("merge-tree", "--write-tree", base, head)
        return git.text("commit-tree", tree, "-p", base, "-p", head, "-m", f"Merge {head} into {base}")

    def fetch(self, *refs: str, depth: int = 1, url: str | None = None) -> str:
        """Returns the commit at the first ref."""
        git = Git(self.git.folder, self._fetch_environment())
        command = ["fetch", "--quiet", "--no-tags", "--no-auto-gc", f"--depth={depth}"]
        for wait_s in _FETCH_WAITS_S:
            time.sleep(wait_s)
            try:
                git.output(*command, "--", url or self.url, *refs, timeout_s=_FETCH_TIMEOUT_S)
            except TimeoutExpired:
                said = f"git did not end within {_FETCH_TIMEOUT_S} s."
                break
            except GitFailed as failure:
                said = output_tail(failure.cause, self._session.secrets)
            else:
                return self._keep_fetched(refs[0])
            if any(words in said for words in _NO_SUCH_REF):
                raise _no_such_ref(refs[0])
        fix = "Check that the job has `contents: read`, then re-run it."
        raise FatalError(f"`{refs[0]}` could not be fetched. {said}", fix=fix)

    def _merge_base(self, first: str, second: str) -> str | None:
        try:
            return self.git.text("merge-base", first, second)
        except GitFailed:
            return None

    def _keep_fetched(self, ref: str) -> str:
        commit = self.git.commit("FETCH_HEAD")
        if commit is None:
            raise _no_such_ref(ref)
        # With a ref on it, the next fetch downloads only what differs.
        self.git.output("update-ref", f"refs/fetched/{commit}", commit)
        return commit

    def _fetch_environment(self) -> dict[str, str]:
        """The token goes to git in the environment of a fetch alone, and only for this server."""
        settings = {"http.lowSpeedLimit": "1", "http.lowSpeedTime": str(_STALL_S)}
        if self._job.token:
            login = base64.b64encode(f"x-access-token:{self._job.token}".encode()).decode()
            settings[f"http.{self._job.server_url}/.extraHeader"] = f"Authorization: Basic {login}"
        env = {**self.git.env, "LC_ALL": "C"}
        first = int(env.get("GIT_CONFIG_COUNT") or 0)
        for index, (key, value) in enumerate(settings.items(), first):
            env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        return env | {"GIT_CONFIG_COUNT": str(first + len(settings))}

    def _borrow(self, lenders: list[Path]) -> None:
        stores = b"".join(os.fsencode(lender / "objects") + b"\n" for lender in lenders)
        (self.git.folder / "objects/info/alternates").write_bytes(stores)
        # git has to know where the borrowed history ends.
        for shallow in filter(Path.is_file, (lender / "shallow" for lender in lenders)):
            with shallow.open("rb") as ends, (self.git.folder / "shallow").open("ab") as own:
                shutil.copyfileobj(ends, own)


def _whole_repositories(folder: Path) -> Iterator[Path]:
    """A git folder and its submodules', without partial clones, whose commits lack files."""
    if not os.access(folder, os.R_OK | os.X_OK) or not folder.is_dir():
        return
    if not (folder / "HEAD").is_file():
        for inner in folder.iterdir():
            yield from _whole_repositories(inner)
        return
    if not any(folder.glob("objects/pack/*.promisor")):
        yield folder
    yield from _whole_repositories(folder / "modules")


def _no_such_ref(ref: str) -> NoSuchRef:
    return NoSuchRef(f"The repository has no commit `{ref}`.", fix="Name a branch, a tag or a full SHA.")
