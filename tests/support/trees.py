"""Trees held in memory, for code that only reads files."""

from pathlib import Path

from agent_eval.repo.git import Git
from agent_eval.repo.tree import SYMLINK, Entry, Tree
from tests.support.project import Symlink


def tree_of(files):
    def entry(content):
        if isinstance(content, Symlink):
            return Entry.of(content.target.encode(), SYMLINK)
        return Entry.of(content.encode() if isinstance(content, str) else content)

    return Tree(
        Git(Path()), "0" * 40, {path: entry(text) for path, text in files.items() if text is not None}
    )
