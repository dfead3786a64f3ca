"""Exemptions through symlinks, and tokens that cannot be read."""

import json

import pytest

from agent_eval.core.errors import FatalError
from agent_eval.core.options import Options
from agent_eval.plan.plan import make_plan
from agent_eval.repo.tree import Sides
from tests.support.project import Symlink
from tests.support.trees import tree_of

LINK, REAL = ".claude/skills/ship", "lib/ship/SKILL.md"


def plan_of(base, change, options=None, **keys):
    config = {"paths": [".claude/**"], "cases": "evals/*.yml", "agent": {"type": "claude-code"}} | keys
    rules = {
        "agent-eval.yml": json.dumps(config),
        "evals/a.yml": json.dumps([{"id": "a", "input": "Go.", "checks": [{"contains": "x"}]}]),
    }
    return make_plan(Sides(tree_of(rules | base), tree_of(rules | base | change)), options or Options())


@pytest.mark.parametrize(
    ("base", "change", "is_untested"),
    [
        ({LINK: Symlink("../../lib/ship")}, {}, True),
        ({}, {LINK: Symlink("../../lib/ship")}, False),
        (dict.fromkeys((LINK, ".claude/skills/send"), Symlink("../../lib/ship")), {}, False),
    ],
    ids=["a link on base", "a link that the change adds", "also under a name that is tested"],
)
def test_untested_reaches_a_file_only_through_all_of_bases_links(base, change, is_untested):
    plan = plan_of({REAL: "Ship."} | base, {REAL: "Ship it."} | change, untested=[f"{LINK}/**"])
    assert [each.untested for each in plan.changes if each.path == REAL] == [is_untested]


def test_tokens_that_cannot_be_read_accept_nothing():
    def unreadable():
        raise FatalError("The comments did not load.")

    settings = {".claude/settings.json": '{"permissions": {"allow": ["Bash"]}}'}
    plan = plan_of({}, settings, Options(acceptances=unreadable))
    plan.acceptances.apply(plan.findings)
    assert [(each.kind, each.accepted) for each in plan.findings] == [("more-permissions", False)]
    assert "could not be read" in plan.acceptances.notes[0]
