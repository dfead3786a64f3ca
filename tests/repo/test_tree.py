import pytest

from agent_eval.core.errors import FatalError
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
