from agent_eval.repo.diff import Hunk, first_changed_line, hunks_by_path
from agent_eval.repo.git import Git
from agent_eval.repo.tree import Sides, Tree


def test_each_of_many_files_gets_its_own_hunks(project):
    names = [f"a b/{number}.md" for number in range(250)]
    project.commit(dict.fromkeys([*names, "same", "gone"], "kept\n" * 250))
    edits = {name: "kept\n" * line + "diff --git a/0 b/0\n" for line, name in enumerate(names)}
    project.commit(edits | {"gone": None, "new": "one\n"})
    with Git(project.path) as git:
        sides = Sides(Tree.at(git, "HEAD~"), Tree.at(git, "HEAD"))
        found = hunks_by_path(sides, ["same", "gone", "new", *names])
        for line, name in enumerate(names):
            assert found[name] == [Hunk(name, range(line, 250), range(line, line + 1))]
            assert first_changed_line(sides, name) == line + 1
        assert found["same"] == []
        assert found["gone"] == [Hunk("gone", range(250), range(0))]
        assert [first_changed_line(sides, name) for name in ("same", "gone", "new")] == [None, None, 1]
