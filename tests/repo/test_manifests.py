import pytest

from agent_eval.repo.manifests import manifests
from tests.support.trees import tree_of

EMPTY = ["pyproject.toml", "uv.lock", "package.json", "web/package.json", "web/package-lock.json", "web/a.js"]
TREE = tree_of(
    dict.fromkeys([*EMPTY, "lib/pyproject.toml", "deps/base.txt"], "")
    | {"requirements.txt": "-r deps/base.txt\n-e ./lib\n", "install.sh": "# not npm\nuv sync\n"}
)


@pytest.mark.parametrize(
    ("command", "found"),
    [
        ("python agent.py", []),
        ("pip3 install -e '.[dev]'", ["pyproject.toml"]),
        (
            ".venv/bin/pip install -r requirements.txt",
            ["deps/base.txt", "lib/pyproject.toml", "requirements.txt"],
        ),
        ("uv run bot", ["pyproject.toml", "uv.lock"]),
        ("sh install.sh", ["pyproject.toml", "uv.lock"]),
        ("cd web && npm ci", ["package.json", "web/package-lock.json", "web/package.json"]),
        ("npm ci --prefix=web", ["package.json", "web/package-lock.json", "web/package.json"]),
        ("node web/a.js", ["package.json", "web/package.json"]),
    ],
)
def test_the_manifests_of_a_command(command, found):
    assert manifests([command], TREE) == found
