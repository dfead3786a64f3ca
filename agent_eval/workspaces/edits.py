"""Puts another side's version of a file into a workspace."""

import os
from collections.abc import Collection
from typing import NamedTuple

from agent_eval.repo.tree import SUBMODULE, SYMLINK, Sides, Tree
from agent_eval.workspaces.workspace import Workspace


class FileEdit(NamedTuple):
    """A file that differs between base and head."""

    path: str
    sides: Sides

    def has_head_version_in(self, workspace: Workspace) -> bool:
        """False in a trial on base, and where the agent or the case has written the file."""
        file, entry = workspace.folder / self.path, self.sides.head.entries.get(self.path)
        if entry is None:
            return not os.path.lexists(file)
        if entry.mode == SYMLINK:
            return file.is_symlink() and str(file.readlink()) == self.sides.head.links[self.path]
        return (
            entry.mode != SUBMODULE and file.is_file() and file.read_bytes() == self.sides.head.content(entry)
        )


def copy_files(paths: Collection[str], tree: Tree, workspace: Workspace) -> None:
    """Removes those that the tree does not have."""
    # Removals come first, as a file may have taken the place of a folder.
    for path in sorted(paths, key=lambda path: path in tree.entries):
        if path not in tree.entries:
            if os.path.lexists(workspace.folder / path):
                workspace.clear(path)
        elif (entry := tree.entries[path]).mode != SUBMODULE:
            workspace.write(path, tree.content(entry), entry.mode)
