from contextlib import closing

import pytest

from agent_eval.core.errors import FatalError
from agent_eval.repo.git import Git
from agent_eval.repo.tree import Tree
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
