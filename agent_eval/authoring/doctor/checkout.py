"""The working tree by itself, which needs no commit."""

from pathlib import Path

from agent_eval.changes.local import _private_git, _working_tree, repository_root
from agent_eval.changes.tree import Tree
from agent_eval.session import Session


def working_tree(session: Session, folder: Path) -> Tree:
    """Its `commit` is empty before the first one."""
    git = _private_git(session, repository_root(folder))
    return _working_tree(git, git, git.commit("HEAD") or "", session.scratch)
