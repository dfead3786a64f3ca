"""Puts another side's version of a file into a workspace."""

from typing import NamedTuple

from agent_eval.agents.workspace import Workspace
from agent_eval.changes.tree import SYMLINK, Sides, Tree


class FileEdit(NamedTuple):
    """A file that differs between base and head."""

    path: str
    sides: Sides

    def is_heads_in(self, workspace: Workspace) -> bool:
        """False in a trial on base, and where the agent or the case has written the file."""
        file, entry = workspace.folder / self.path, self.sides.head.entries.get(self.path)
        if entry is None:
            return not file.exists() and not file.is_symlink()
        if entry.mode == SYMLINK:
            return file.is_symlink() and str(file.readlink()) == self.sides.head.links[self.path]
        return file.is_file() and file.read_bytes() == self.sides.head.content(entry)


def copy_file(path: str, tree: Tree, workspace: Workspace) -> None:
    """Removes the file if that tree has none."""
    if entry := tree.entries.get(path):
        workspace.write(path, tree.content(entry), entry.mode)
    else:
        workspace.clear(path)
