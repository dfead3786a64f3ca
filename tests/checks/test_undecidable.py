"""What a check cannot see or read never passes."""

import os

import pytest
from pydantic import TypeAdapter

from agent_eval.checks.check import CheckContext
from agent_eval.checks.registry import AnyCheck
from agent_eval.core import limits
from agent_eval.core.errors import TrialError
from agent_eval.core.masking import Secrets
from agent_eval.core.transcript import Transcript
from agent_eval.runtime.session import open_session
from agent_eval.workspaces.workspace import WorkspacePool
from tests.support.grading import passes
from tests.support.trees import tree_of

EMBEDDED = {"json_schema": {"required": ["ok"]}, "embedded": True}


@pytest.fixture
def session():
    with open_session(Secrets()) as session:
        yield session


@pytest.mark.parametrize(
    ("content", "cause"),
    [("secret".encode("utf-16"), "not UTF-8"), (b"x" * 100_001, "over the limit")],
    ids=["UTF-16", "large"],
)
def test_a_file_that_cannot_be_read_does_not_lack_a_word(session, content, cause, monkeypatch):
    check = TypeAdapter(AnyCheck).validate_python({"file": "a.txt", "not_contains": "secret"})
    with WorkspacePool(tree_of({"a.txt": content}), session, lambda workspace: None).acquire() as workspace:
        monkeypatch.setattr(limits, "STREAM_BYTES", 100_000)
        with pytest.raises(TrialError, match=cause):
            check.grade(CheckContext(Transcript.of("done"), workspace, session, 5))


def test_a_workspace_is_whole_even_if_cp_fails(session, tmp_path, monkeypatch):
    (tmp_path / "cp").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "cp").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    pool = WorkspacePool(tree_of({"deep/a.txt": "one"}), session, lambda workspace: None)
    for _ in range(2):
        with pool.acquire() as workspace:
            assert (workspace.folder / "deep/a.txt").read_text() == "one"
            (workspace.folder / "deep/a.txt").write_text("two")


def test_json_of_another_shape_does_not_match_a_mapping():
    assert not passes({"exact_match": {"ok": True}}, '["ok"]')


def test_an_embedded_object_is_found_after_a_broken_one_but_not_after_thousands():
    assert passes(EMBEDDED, 'First {"ok": then {"ok": 1}')
    with pytest.raises(TrialError, match="too many to search"):
        passes(EMBEDDED, '{"a" ' * 1000 + '{"ok": 1}')


def test_javascript_does_not_pass_on_silence_or_on_files_that_were_not_seen():
    assert not passes({"javascript": "!output.includes('sorry')"}, "")
    with pytest.raises(TrialError, match="no workspace"):
        passes({"javascript": "output === ''", "output": "files"})
