import os
import shutil
from pathlib import Path

import pytest

from agent_eval.core.errors import TrialError
from agent_eval.core.masking import Secrets
from agent_eval.repo.git import Git
from agent_eval.runtime.session import open_session
from agent_eval.workspaces.workspace import WorkspacePool
from tests.support.project import Symlink
from tests.support.trees import tree_of

FILES = {"a.txt": "one", "deep/er/b.txt": "two", "link": Symlink("a.txt"), "out": Symlink("/")}


@pytest.fixture
def workspaces():
    with open_session(Secrets()) as session:
        yield WorkspacePool(tree_of(FILES), session, lambda template: (template.home / "set-up").touch())


def contents(root):
    paths = [Path(top, name) for top, folders, files in os.walk(root) for name in folders + files]
    return {path: (path.lstat().st_mode, path.is_file() and path.read_bytes()) for path in paths}


def same_size_and_time(folder):
    status = (folder / "a.txt").stat()
    (folder / "a.txt").write_text("eno")
    os.utime(folder / "a.txt", ns=(status.st_atime_ns, status.st_mtime_ns))


def folder_becomes_link(folder):
    shutil.rmtree(folder / "deep")
    (folder / "deep").symlink_to(folder.parent / "home")


@pytest.mark.parametrize(
    "mischief",
    [
        lambda folder: (folder / "a.txt").write_text("eno"),
        lambda folder: (folder / "a.txt").chmod(0o777),
        lambda folder: (folder / "deep/er/new").mkdir(mode=0),
        lambda folder: (folder / "deep").chmod(0o500),
        lambda folder: (folder / "link").unlink(),
        lambda folder: (folder / "../home/memory").touch(),
        lambda folder: (folder / ".git/HEAD").write_text("broken"),
        lambda folder: shutil.rmtree(folder.parent),
        same_size_and_time,
        folder_becomes_link,
    ],
)
def test_the_next_trial_sees_nothing_of_the_last(workspaces, mischief):
    with workspaces.acquire() as first:
        clean = contents(first.root)
        mischief(first.folder)
    with workspaces.acquire() as second:
        assert second == first and contents(second.root) == clean
        assert (second.home / "set-up").exists()


def test_trials_at_the_same_time_have_a_copy_each(workspaces):
    with workspaces.acquire() as first, workspaces.acquire() as second:
        (first.folder / "a.txt").write_text("changed")
        assert (second.folder / "a.txt").read_text() == "one"


def test_a_cases_file_is_never_written_through_a_link(workspaces, tmp_path):
    with workspaces.acquire() as workspace:
        workspace.write("link", b"own")
        assert (workspace.folder / "a.txt").read_text() == "one"
        with pytest.raises(TrialError, match="leads out"):
            workspace.write(f"out{tmp_path}/escaped", b"")
    assert not (tmp_path / "escaped").exists()


def test_git_sees_exactly_what_changed_in_a_copy(workspaces):
    with workspaces.acquire() as workspace:
        git = Git.private(workspace.folder)
        assert git.text("diff-files", "--name-only", "--", "*.txt") == ""
        (workspace.folder / "deep/er/b.txt").rename(workspace.folder / "a.txt")
        workspace.write("deep/er/b.txt", b"owt")
        assert git.text("status", "--short").splitlines() == [" M a.txt", " M deep/er/b.txt"]


def test_a_read_only_folder_from_the_set_up_is_the_same_in_every_trial():
    with open_session(Secrets()) as session:
        workspaces = WorkspacePool(tree_of(FILES), session, lambda made: (made.folder / "deep").chmod(0o550))
        with workspaces.acquire() as first:
            clean = contents(first.root)
            shutil.rmtree(first.folder / "deep")
        with workspaces.acquire() as second:
            assert contents(second.root) == clean
