"""Detects where git does not store the file as it was written: an LFS pointer, or filtered text."""

import os
import posixpath
import tempfile
from functools import lru_cache
from pathlib import Path

from agent_eval.core.errors import FatalError
from agent_eval.repo.git import Git
from agent_eval.repo.readers.file_text import decoded
from agent_eval.repo.tree import SYMLINK, Entry, Tree

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
# With `lfs`, the content itself shows whether it is a pointer.
_NO_FILTER = ("unspecified", "unset", "set", "lfs")


def is_lfs_pointer(content: bytes) -> bool:
    return content.startswith(_LFS_POINTER)


def stored_differently(tree: Tree, path: str) -> str | None:
    """Why git's copy is not the file as written, as the end of the sentence "The file is …"."""
    real = tree.file(path)
    if real is None:
        return None
    if _is_pointer(tree.git, tree.entries[real]):
        return "in Git LFS, so git holds only a pointer to it"
    name = _filters(tree).get(real)
    return name and f"under the git filter `{name}`, so git may hold other text than was written"


def require_stored_whole(tree: Tree, path: str) -> None:
    if reason := stored_differently(tree, path):
        fix = "Set `-filter` for it in `.gitattributes`, then run `git add --renormalize` on the real file."
        raise FatalError(f"The file is {reason}.", fix=fix, path=path)


def written_text(tree: Tree, path: str) -> str | None:
    """For text that a model or a check gets. Raises FatalError if that would not be what was written."""
    require_stored_whole(tree, path)
    content = tree.read(path)
    return None if content is None else decoded(path, content)


@lru_cache(maxsize=65_536)
def _is_pointer(git: Git, entry: Entry) -> bool:
    """Cached, as each trial asks about each file that it read."""
    return is_lfs_pointer(Tree(git, "", {}).content(entry))


@lru_cache(maxsize=8)
def _filters(tree: Tree) -> dict[str, str]:
    """Git matches the patterns, in an empty repository that has only this tree's attributes."""
    attributes = {
        path: tree.content(entry)
        for path, entry in tree.entries.items()
        if posixpath.basename(path) == ".gitattributes" and entry.mode != SYMLINK and tree.file(path)
    }
    if not any(b"filter=" in content for content in attributes.values()):
        return {}
    with tempfile.TemporaryDirectory() as folder:
        for path, content in attributes.items():
            Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, path).write_bytes(content)
        git = Git.private(Path(folder))
        git.output("init", "--quiet", "--template=")
        names = os.fsencode("\0".join(tree.entries))
        fields = os.fsdecode(git.output("check-attr", "--stdin", "-z", "filter", stdin=names)).split("\0")
    rows = zip(fields[::3], fields[2::3], strict=False)
    return {path: name for path, name in rows if name not in _NO_FILTER}
