import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_eval.repo.git import Git
from agent_eval.repo.skills import Skill, find_skills, skill_at, split_skill
from agent_eval.repo.tree import Tree
from tests.support.project import Symlink, skill


@pytest.mark.parametrize(
    ("text", "frontmatter", "body"),
    [
        ("\ufeff---\r\nname: no\r\n---\r\nBody\r\n", {"name": "no"}, "Body\r\n"),
        ("---\ndescription: >-\n  Two\n  lines\n---", {"description": "Two lines"}, ""),
        (
            "---\ndescription: Use when: asked\nallowed-tools:\n- Bash\n---\nA\n---\nB",
            {"description": "Use when: asked", "allowed-tools": ["Bash"]},
            "A\n---\nB",
        ),
        ("---\nhint: [a] [b]\nname: *x\n---\n", {"hint": "[a] [b]", "name": "*x"}, ""),
        ("---\n---\nBody", {}, "Body"),
        ("---\nname: unclosed\n", {}, "---\nname: unclosed\n"),
        ("Plain", {}, "Plain"),
    ],
)
def test_frontmatter_is_read_as_people_write_it(text, frontmatter, body):
    assert split_skill(text) == (frontmatter, body)


@pytest.mark.parametrize(
    "header",
    [
        "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(40)),
        "a: " + "[" * 50_000 + "]" * 50_000 + "\n",
        "a: &a [*a]\n",
    ],
    ids=["aliases", "nesting", "circle"],
)
def test_runaway_yaml_stays_text(header):
    frontmatter, _ = split_skill(f"---\nname: kept\n{header}---\n")
    assert frontmatter["name"] == "kept"
    assert all(isinstance(value, str) for value in frontmatter.values())


@given(st.text("ab:-[]{}&*!|>'\"#%?\n\r\t \0é"))
def test_any_frontmatter_gives_a_mapping_and_keeps_the_body(header):
    frontmatter, body = split_skill(f"---\n{header}\n---\nBody")
    assert isinstance(frontmatter, dict)
    assert body.endswith("Body")


def test_skills_are_found_once_and_through_symlinks(project):
    files = {"common/a/SKILL.md": skill(), "skills/a": Symlink("../common/a"), "skills/group/b/SKILL.md": "B"}
    project.commit(files)
    with Git(project.path) as git:
        tree = Tree.at(git, "HEAD")
        assert find_skills(tree, ["./skills/", "common", "absent"]) == [
            Skill("triage", "Rates risk", "skills/a/SKILL.md", "skills/a"),
            Skill("b", "", "skills/group/b/SKILL.md", "skills/group/b"),
        ]
        assert skill_at(tree, "common/a/references/deep.md").name == "triage"
        assert skill_at(tree, "common/notes.md") is None
