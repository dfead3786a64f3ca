"""Runs git."""

import os
import subprocess
import threading
from collections.abc import Generator, Mapping, Sequence
from pathlib import Path
from typing import IO, Self

from agent_eval.core.errors import FatalError
from agent_eval.core.text import decode

# Without these, a commit starts a background process.
NO_MAINTENANCE = ("-c", "gc.auto=0", "-c", "maintenance.auto=false")

_SMALL_BYTES, _KEPT_BYTES = 64 * 1024, 4 * 1024 * 1024
# So many names fit into the smallest pipe, so asking never waits for git, which may be waiting for us.
_ASKED_AT_ONCE = 60
_NO_USER_SETTINGS = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{role}_NAME": "agent-eval" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "agent-eval@localhost" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_DATE": "2000-01-01T00:00:00Z" for role in ("AUTHOR", "COMMITTER")},
}


class GitFailed(FatalError):
    pass


class Git:
    def __init__(self, folder: Path, env: Mapping[str, str] | None = None) -> None:
        self.folder = folder
        self.env = {**os.environ, "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", **(env or {})}
        self._reader: subprocess.Popen[bytes] | None = None
        self._reading = threading.Lock()
        self._small_blobs: dict[str, bytes] = {}
        self._kept_bytes = 0

    @classmethod
    def private(cls, folder: Path) -> Self:
        """For a repository of our own, which none of the user's settings or hooks may touch."""
        git = cls(folder)
        git.env = {"PATH": os.environ.get("PATH", os.defpath), **_NO_USER_SETTINGS}
        return git

    def output(self, *args: str, stdin: bytes = b"", timeout_s: float | None = None) -> bytes:
        try:
            done = subprocess.run(
                ["git", *args],
                cwd=self.folder,
                env=self.env,
                input=stdin,
                capture_output=True,
                timeout=timeout_s,
            )
        except FileNotFoundError:
            raise FatalError("git is not installed.", fix="Install it and put it on PATH.") from None
        if done.returncode:
            raise GitFailed(f"git failed: {decode(done.stderr, lossy=True).strip()}")
        return done.stdout

    def text(self, *args: str) -> str:
        return os.fsdecode(self.output(*args)).removesuffix("\n")

    def commit(self, ref: str) -> str | None:
        try:
            return self.text("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
        except GitFailed:
            return None

    def messages(self, base: str, head: str) -> str:
        """Of the commits that head adds, oldest first."""
        shown = ("--no-merges", "--no-show-signature", "--reverse", "--encoding=UTF-8", "--format=%B")
        return self.output("log", *shown, f"{base}..{head}", "--").decode(errors="replace").strip()

    def first_commit(self, refs: Sequence[str]) -> tuple[str, str] | None:
        """The first of these plain names that stands for a commit, and that commit."""
        asked = "".join(f"{ref}^{{commit}}\n" for ref in refs).encode()
        answers = self.output("cat-file", "--batch-check=%(objectname)", stdin=asked).decode().splitlines()
        return next(((ref, oid) for ref, oid in zip(refs, answers, strict=True) if oid.isalnum()), None)

    def blob(self, oid: str, most: int | None = None) -> bytes:
        """With `most`, only so many bytes of its start."""
        with self._reading:
            if oid in self._small_blobs:
                return self._small_blobs[oid][:most]
            return self._read(self._ask([oid]), oid, most)

    def blobs(self, oids: Sequence[str]) -> Generator[bytes, None, None]:
        """git unpacks the next ones while the caller works. Close this before asking for another blob."""
        for start in range(0, len(oids), _ASKED_AT_ONCE):
            with self._reading:
                replies = self._ask(batch := oids[start : start + _ASKED_AT_ONCE])
                unread = len(batch)
                try:
                    for oid in batch:
                        content, unread = self._read(replies, oid), unread - 1
                        yield content
                finally:
                    if unread:
                        self._end_reader()

    def _ask(self, oids: Sequence[str]) -> IO[bytes]:
        if self._reader is None:
            self._reader = subprocess.Popen(
                ["git", "cat-file", "--batch"],
                cwd=self.folder,
                env=self.env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                start_new_session=True,
            )
        requests, replies = self._reader.stdin, self._reader.stdout
        assert requests and replies
        requests.write("".join(f"{oid}\n" for oid in oids).encode())
        requests.flush()
        return replies

    def _read(self, replies: IO[bytes], oid: str, most: int | None = None) -> bytes:
        match replies.readline().split():
            case [_, b"blob", size] if most is not None and int(size) > max(most, _SMALL_BYTES):
                content = replies.read(most)
                self._end_reader()
                return content
            case [_, b"blob", size]:
                content = replies.read(int(size))
                replies.read(1)
                self._keep(oid, content)
                return content[:most]
        raise GitFailed(f"git has no object {oid}.", fix="Fetch the repository again.")

    def _keep(self, oid: str, content: bytes) -> None:
        """Each stage reads the changed files again, and asking git takes far longer than a look-up."""
        if len(content) <= _SMALL_BYTES and self._kept_bytes < _KEPT_BYTES:
            self._small_blobs[oid] = content
            self._kept_bytes += len(content) + len(oid)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._end_reader()

    def _end_reader(self) -> None:
        if self._reader:
            self._reader.kill()
            self._reader.communicate()
            self._reader = None
