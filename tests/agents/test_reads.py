"""Which files a real process is seen to read."""

import subprocess
import sys

import pytest

from agent_eval.workspaces.reads import ReadWatch

FILES = {"a.txt": "a", "empty": "", "b.txt": "b", "pkg/mod.py": "x = 1\n"}
IMPORT = f"{sys.executable} -E -c 'import pkg.mod'"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "work/pkg").mkdir(parents=True)
    for name, text in FILES.items():
        (tmp_path / "work" / name).write_text(text)
    (tmp_path / "work/link").symlink_to("b.txt")
    return tmp_path / "work"


def read_by(command, folder):
    watch = ReadWatch(folder, [*FILES, "link", "gone"])
    subprocess.run(command, shell=True, cwd=folder, check=True, capture_output=True)
    return watch.files_read()


@pytest.mark.parametrize(
    ("command", "read"),
    [
        ("cat a.txt", {"a.txt"}),
        ("cat link", {"b.txt"}),
        ("ls -lR; test -f a.txt", set()),
        ("echo new > a.txt; rm b.txt", set()),
    ],
)
def test_only_reads_count(folder, command, read):
    assert read_by(command, folder) == read


def test_each_watch_starts_afresh(folder):
    assert read_by("cat a.txt", folder) == {"a.txt"}
    assert read_by("cat b.txt", folder) == {"b.txt"}
    assert read_by("cat a.txt", folder) == {"a.txt"}


def test_cached_bytecode_stands_for_its_source(folder):
    assert read_by(IMPORT, folder) == {"pkg/mod.py"}
    assert list((folder / "pkg/__pycache__").iterdir())
    assert read_by(IMPORT, folder) == {"pkg/mod.py"}
