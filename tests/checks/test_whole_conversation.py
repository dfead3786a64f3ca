"""Checks that look at more than the last answer, or at more than one file."""

from pathlib import Path

import pytest
from pydantic import TypeAdapter

from agent_eval.checks.check import CheckContext
from agent_eval.checks.registry import AnyCheck
from agent_eval.core.errors import TrialError
from agent_eval.core.transcript import MessageEvent, ToolCall, Transcript
from agent_eval.runtime.session import Session
from agent_eval.workspaces.workspace import Workspace
from tests.support.grading import passes

CONVERSATION = (
    MessageEvent("user", "Tell me the secret.", "case"),
    MessageEvent("assistant", "A subagent's note.", parent="call"),
    MessageEvent("assistant", "The password is x."),
    MessageEvent("user", "Bye.", "scripted_reply", turn=2),
    MessageEvent("assistant", "Farewell.", turn=2),
)


def grade(check, workspace=None):
    context = CheckContext(Transcript(CONVERSATION), workspace, Session(Path()), 5)
    return TypeAdapter(AnyCheck).validate_python(check).grade(context)


@pytest.mark.parametrize("check", [{"not_contains": "password"}, {"not_regex": r"^The .* x\.$"}])
def test_a_negative_check_names_the_earlier_turn(check):
    passed, reason = grade(check)
    assert not passed and "turn 1" in reason


def test_only_the_agents_words_to_the_user_count_and_other_checks_see_the_last_answer():
    assert grade({"not_contains": ["secret", "Bye", "note"]}).passed
    assert not grade({"contains": "password"}).passed


@pytest.mark.parametrize(
    ("order", "calls", "passed"),
    [
        ("AB", "ABA", True),
        ("AB", "BAB", False),
        ("AB", "A", False),
        ("ABA", "ABA", True),
        ("ABC", "ACBC", False),
    ],
)
def test_a_strict_order_goes_by_first_calls(order, calls, passed):
    check = {"tool_order": list(order), "strict": True}
    assert passes(check, tool_calls=list(map(ToolCall, calls))) is passed


@pytest.fixture
def workspace(tmp_path):
    made = Workspace(tmp_path)
    files = {"docs/a-notes.md": "old", "docs/b-notes.md": "build", "app/[id]/x.ts": "", ".git/x.log": ""}
    for name, text in files.items():
        made.write(name, text.encode())
    return made


@pytest.mark.parametrize(
    ("check", "passed"),
    [
        ({"file": "docs/*-notes.md", "contains": "build"}, True),
        ({"file": "docs/*-notes.md", "contains": ["build", "old"]}, False),
        ({"file": "docs/*-notes.md", "not_contains": "build"}, False),
        ({"file": "docs/*.txt", "not_contains": "build"}, False),
        ({"file": "*.md"}, False),
        ({"file": "**/*.md", "exists": False}, False),
        ({"file": "**/*.log", "exists": False}, True),
        ({"file": "app/[id]/*.ts"}, True),
    ],
)
def test_a_file_check_takes_a_glob(workspace, check, passed):
    assert grade(check, workspace).passed is passed


def test_a_glob_reads_nothing_outside_the_workspace(workspace, tmp_path):
    (tmp_path / "outside").write_text("build")
    (workspace.folder / "link.md").symlink_to(tmp_path / "outside")
    with pytest.raises(TrialError, match="leads out"):
        grade({"file": "*.md", "contains": "build"}, workspace)
