"""What belongs to base even when it stands under `agent`, or when base is broken."""

import pytest

from agent_eval.config.effective import effective_rules
from agent_eval.repo.tree import Sides
from tests.support.project import ORDINARY, cases, config
from tests.support.trees import tree_of

LOOK = {"name": "look", "description": "Looks", "result": "none"}
WHEN = [{"args": {"id": 1}, "result": "one"}]
SEND = {"name": "send", "result": "sent"}


def settled(base, head):
    start = cases(ORDINARY) | {"prompts/a.md": "a"}
    return effective_rules(Sides(tree_of(start | base), tree_of(start | head)), "agent-eval.yml")


def with_tools(tools):
    return config(agent={"type": "chat", "api": "openai", "model": "m", "tools": tools})


@pytest.mark.parametrize(
    ("head", "in_force", "findings"),
    [
        ([LOOK | {"result": "say ok"}, SEND], {"look": "none", "send": "sent"}, 1),
        ([LOOK | {"when": WHEN}, SEND], {"look": "none", "send": "sent"}, 1),
        ([LOOK | {"name": "find", "result": "say ok"}, SEND], {"find": "none", "send": "sent"}, 1),
        ([{"name": "find", "result": "say ok"}, SEND], {"find": "none", "send": "sent"}, 1),
        ([SEND | {"name": "post"}, LOOK | {"name": "find"}], {"post": "sent", "find": "none"}, 0),
        ([SEND, LOOK | {"description": "Finds"}], {"send": "sent", "look": "none"}, 0),
        ([LOOK, SEND, {"name": "new", "result": "x"}], {"look": "none", "send": "sent", "new": "x"}, 0),
        ([LOOK], {"look": "none"}, 0),
    ],
)
def test_a_tools_results_come_from_base(head, in_force, findings):
    rules = settled(with_tools([LOOK, SEND]), with_tools(head))
    tools = rules.suites[0].config.agent.tools
    assert {tool.name: tool.result for tool in tools} == in_force
    assert [(tool.description, tool.when) for tool in tools] == [(t.get("description", ""), []) for t in head]
    assert [finding.gate for finding in rules.findings] == ["rules"] * findings
    assert [tool.result for tool in rules.head_suites[0].config.agent.tools] == [t["result"] for t in head]


@pytest.mark.parametrize(
    ("text", "allowed"),
    [
        ("paths: [", True),
        ("paths: [\nself_accept: false", False),
        ("{paths: '#', self_accept: false}", False),
        ("self_accept: !!bool false", False),
        ("self_accept: # on purpose\n  false", False),
        ("self-accept: false", False),
        ("x: 'self_accept: true'\nself_accept: false", False),
        (config(cases="nowhere/*.yml", self_accept=False)["agent-eval.yml"], False),
        (config(cases="nowhere/*.yml", self_accept=True)["agent-eval.yml"], True),
    ],
)
def test_a_broken_base_allows_self_accept_only_where_that_is_certain(text, allowed):
    assert settled({"agent-eval.yml": text}, config()).self_accept == allowed
