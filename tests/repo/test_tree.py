from contextlib import closing

import pytest

from agent_eval.core.errors import FatalError
from agent_eval.core.masking import Secrets
from agent_eval.repo.diff import changed_paths
from agent_eval.repo.git import Git
from agent_eval.repo.local import open_sides
from agent_eval.repo.tree import Tree
from agent_eval.runtime.session import open_session
from tests.support.project import Symlink
from tests.support.trees import tree_of


def test_reading_follows_chains_of_symlinks():
    tree = tree_of(
        {"real/a.md": "text", ".agents/skills": Symlink("../real"), "b": Symlink(".agents/skills")}
    )
    assert tree.text("b/a.md") == "text"
    assert tree.resolve("b/a.md") == ("real/a.md", ("b", ".agents/skills"))
    assert {"b/a.md", ".agents/skills/a.md"} < set(tree.names)


@pytest.mark.parametrize("target", ["/etc/hostname", "../outside", "link"])
def test_a_link_out_of_the_tree_or_in_a_loop_reads_as_nothing(target):
    assert tree_of({"link": Symlink(target)}).read("link") is None


def test_folders_that_link_to_each_other_are_listed_finitely():
    tree = tree_of(
        {"a/file": "", "a/to_b": Symlink("../b"), "b/to_a": Symlink("../a"), "a/up": Symlink("..")}
    )
    assert "b/to_a/file" in tree.names and len(tree.names) < 20


def test_links_that_multiply_are_refused(monkeypatch):
    monkeypatch.setattr("agent_eval.core.limits.SYMLINK_NAMES", 1000)
    links = {f"d{level}/{name}": Symlink(f"../d{level + 1}") for level in range(30) for name in "xy"}
    with pytest.raises(FatalError, match="Symlinked folders"):
        len(tree_of(links).names)


def test_each_file_gets_its_own_content_however_the_last_reading_ended(project):
    files = {f"{number:03}": b"%d\n" % number * (1 + number % 2 * 20_000) for number in range(130)}
    with Git(project.commit(files).path) as git:
        tree = Tree.at(git, "HEAD")
        oids = [entry.oid for entry in tree.entries.values()]
        with closing(git.blobs(oids)) as left_early:
            assert next(left_early) == files["000"]
        assert [tree.read("101"), tree.read("103", 2), tree.read("000", 1)] == [files["101"], b"10", b"0"]
        assert list(git.blobs(oids)) == list(files.values())


@pytest.mark.parametrize("name", ["..", ".GIT"])
def test_a_path_that_git_would_not_check_out_is_refused(project, name):
    git = Git(project.commit({"a": ""}).path)
    listing = f"040000 tree {git.text('rev-parse', 'HEAD^{tree}')}\t{name}\n"
    with pytest.raises(FatalError, match="refuse to check out"):
        Tree.at(git, git.output("mktree", stdin=listing.encode()).decode().strip())


def test_the_working_tree_has_edits_that_git_was_told_to_overlook(project):
    git = Git(project.commit(dict.fromkeys(["assumed", "skipped", "sparse"], "old")).path)
    git.output("update-index", "--assume-unchanged", "assumed")
    git.output("update-index", "--skip-worktree", "skipped", "sparse")
    git.output("init", "--quiet", "no-commit")
    project.write({"assumed": "new", "skipped": "new", "sparse": None})
    with open_session(Secrets()) as session:
        assert changed_paths(open_sides(session, project.path, base="HEAD", head=None)) == [
            "assumed",
            "skipped",
        ]
