import pytest

from agent_eval.changes.commands import named_files
from tests.support.trees import tree_of

TREE = tree_of(dict.fromkeys(["a.py", "data.txt", "my file.sh", "tools/b.py", "tools/__init__.py"], ""))


@pytest.mark.parametrize(
    ("command", "found"),
    [
        ("python3 -S a.py data.txt", {"a.py": True, "data.txt": False}),
        ("X=1 uv run ./a.py --in=data.txt", {"a.py": True, "data.txt": False}),
        ("grep -q x data.txt&&sh 'my file.sh'", {"data.txt": False, "my file.sh": True}),
        ("cd tools && python b.py", {"tools/b.py": True}),
        ("python -m tools.b <data.txt", {"tools/b.py": True, "data.txt": False}),
        ('bash -c "python a.py"', {"a.py": True}),
        ('"$CLAUDE_PROJECT_DIR"/tools/b.py', {"tools/b.py": True}),
        ("echo it's a.py", {"a.py": False}),
        ("python missing.py", {}),
    ],
)
def test_files_among_a_commands_words(command, found):
    assert dict(named_files(command, TREE)) == found
