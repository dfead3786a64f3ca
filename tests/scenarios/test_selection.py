"""A case that is tied to one skill also runs when its checks name the changed one."""

import pytest

from agent_eval.core.options import Options
from agent_eval.plan.plan import make_plan
from agent_eval.repo.tree import Sides
from tests.support.project import cases, config, skill
from tests.support.trees import tree_of

NOTES = ".agents/skills/plan/docs/notes.md"


@pytest.mark.parametrize(
    ("check", "runs"),
    [
        ({"skill_used": "plan"}, True),
        ({"skill_not_used": ["other", "pl*"]}, True),
        ({"skill_used": "team:plan"}, True),
        ({"tool_called": {"name": "Skill", "args": {"skill": "plan"}}}, True),
        ({"tool_called": {"name": "Read", "args": {"file_path": "*/notes.md"}}}, True),
        ({"tool_called": {"name": "Read", "args": {"file_path": "docs/notes.md"}}}, True),
        ({"command": f"grep -f {NOTES}"}, True),
        ({"skill_used": "ideas"}, False),
        ({"contains": "planet"}, False),
    ],
)
def test_a_check_that_names_the_changed_skill(check, runs):
    skills = {f".agents/skills/{name}/SKILL.md": skill(name=name) for name in ("plan", "ideas", "other")}
    base = skills | config() | cases({"id": "c", "skill": "ideas", "input": "x", "checks": [check]})
    sides = Sides(tree_of(base | {NOTES: "old"}), tree_of(base | {NOTES: "new"}))
    [selection] = make_plan(sides, Options()).selections
    assert bool(selection.cases) == runs
