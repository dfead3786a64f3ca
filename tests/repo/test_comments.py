import pytest

from agent_eval.repo.comments import only_comments_differ
from agent_eval.repo.tree import Sides
from tests.support.trees import tree_of


def passed_over(path, text):
    """Whether a change of the word NOTE counts as one of comments only."""
    sides = Sides(tree_of({path: text}), tree_of({path: text.replace("NOTE", "other words")}))
    return only_comments_differ(sides, path)


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.py", "x = 1  # NOTE\n"),
        ("a.sh", "echo \"it's\" 'a \"b' \\\" ${#x} # don't\n# NOTE\nrun \\\n  it\n# NOTE\n"),
        ("a.yml", "a: 'it''s'\r\nb: don't\r\nc: \"x: y\"\r\n# NOTE\r\nd: |\r\n  text\r\n"),
        ("a.toml", "# NOTE\na = 1\n"),
        ("a.ts", "run();\n  // NOTE\n"),
    ],
)
def test_a_comment(path, text):
    assert passed_over(path, text)


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.py", 'x = """\n# NOTE\n"""\n'),
        ("a.py", "x = (\n# NOTE\n"),
        ("a.sh", "#!/bin/NOTE\nrun\n"),
        ("a.sh", "cat <<EOF\n# NOTE\nEOF\n"),
        ("a.sh", "echo 'Rules\n# NOTE\n' > prompt.md\n"),
        ("a.sh", 'printf "%s" "Rules\n# NOTE\n" > prompt.md\n'),
        ("a.sh", "echo a\\\n#NOTE\n"),
        ("a.yml", "a: |\n  # NOTE\n"),
        ("a.yml", 'a: "Rules\n  # NOTE\n  "\n'),
        ("a.yml", "- 'It''s\n  # NOTE\n  '\n"),
        ("a.toml", 'a = """\n# NOTE\n"""\n'),
        ("a.js", "a = `\n// NOTE\n`;\n"),
        ("a.md", "Rules\n# NOTE\n"),
    ],
)
def test_what_only_looks_like_a_comment(path, text):
    assert not passed_over(path, text)
