"""What the load test makes of two given trials. The real programs are in `tests/programs`."""

import pytest

from agent_eval.core.transcript import FailedHook, SentPart, Transcript
from agent_eval.plan.lint.files import Definition
from agent_eval.repo.tree import Sides
from agent_eval.run.load_test.faults import new_faults
from agent_eval.run.load_test.targets import Target
from tests.support.project import skill
from tests.support.trees import tree_of

SKILL, SCRIPT = ".claude/skills/triage/SKILL.md", ".claude/hooks/run.sh"
FIRST, LAST = "Read the whole change before you answer.", "Never publish a release on a Friday."
DEFINITION = Definition("skill", SKILL, "triage", "", None)


def faults(target, base, head, files=({}, {})):
    found = new_faults(target, Sides(*map(tree_of, files)), base, head)
    return [(fault.finding.kind, fault.finding.line, fault.is_lack) for fault in found]


def failing(*commands, output="Syntax error"):
    return Transcript(failed_hooks=tuple(FailedHook("Stop", command, 1, output) for command in commands))


def sent(*texts):
    return Transcript(sent=(SentPart(1, "message", "user", "\n".join(texts)),))


@pytest.mark.parametrize(
    ("base", "head", "new"), [((), "a", 1), ("a", "a", 0), ("a", "b", 0), ("a", "ab", 1), ("ab", "c", 0)]
)
def test_a_hook_is_new_only_if_more_fail_on_its_event(base, head, new):
    found = faults(Target("claude-code", None, [SCRIPT]), failing(*base), failing(*head))
    assert found == [("hook-fails", None, False)] * new


@pytest.mark.parametrize(("on_base", "is_lack"), [("jq .", True), ("jq() { cat; }\njq .", False)])
def test_a_missing_command_is_the_machines_lack_unless_base_defined_it(on_base, is_lack):
    head, files = failing("run.sh", output="run.sh: 1: jq: not found"), ({SCRIPT: on_base}, {SCRIPT: "jq ."})
    found = faults(Target("claude-code", None, [SCRIPT]), failing(), head, files)
    assert found == [("hook-fails", None, is_lack)]


@pytest.mark.parametrize(
    ("base", "head", "found"),
    [
        (sent(FIRST, LAST), sent(FIRST, LAST), []),
        (sent(FIRST, LAST), sent(FIRST), [("text-not-sent", 8, False)]),
        (sent(FIRST), sent(FIRST), []),
        (sent(FIRST, LAST), Transcript(gave_up="Denied."), [("load-aborted", None, False)]),
        (Transcript(gave_up="Denied."), Transcript(gave_up="Denied."), []),
    ],
    ids=["whole", "cut", "cut on both", "aborted", "aborted on both"],
)
def test_a_skill_has_a_fault_only_where_base_did_better(base, head, found):
    files = [{SKILL: skill(f"{FIRST}\n{edited}\n{LAST}")} for edited in ("Old.", "New.")]
    assert faults(Target("claude-code", None, [SKILL], DEFINITION, DEFINITION), base, head, files) == found
