"""Negative checks whose names match nothing that the agent has."""

import json

import pytest

from agent_eval.config.effective import effective_rules
from agent_eval.core.errors import FatalError
from agent_eval.plan.negative_checks import name_findings
from agent_eval.plan.selection import Selection
from agent_eval.repo.tree import Sides
from tests.support.fake_model import FakeModel
from tests.support.project import COMMAND_AGENT, cases, config, skill
from tests.support.trees import tree_of

CLAUDE, CODEX = {"type": "claude-code"}, {"type": "codex"}
PLUGINS = {"type": "claude-code", "plugins": ["plugins/ops"]}


def chat(*tools, argument="order_id"):
    parameters = {
        "properties": {argument: {"type": "string"}, "to": {"properties": {"city": {}}}, "more": {}}
    }
    declared = [{"name": name, "parameters": parameters} for name in tools]
    return {"type": "chat", "api": "openai", "model": "m", "skills": [".claude/skills"], "tools": declared}


def plugin(folder, name, skill_name):
    return {
        f"plugins/{folder}/.claude-plugin/plugin.json": json.dumps({"name": name}),
        f"plugins/{folder}/skills/{skill_name}/SKILL.md": skill(name=skill_name),
    }


def servers(*names):
    return {".mcp.json": json.dumps({"mcpServers": {name: {"command": "x"} for name in names}})}


SHOP = chat("get_order", "issue_refund")
FILES = {
    ".claude/skills/risk/SKILL.md": skill(name="triage"),
    ".claude/commands/git/sync.md": "Sync.",
    **plugin("ops", "ops", "deploy"),
    **plugin("docs", "docs", "publish"),
    **servers("tracker"),
}


def suite_with(check):
    return cases({"id": "c", "input": "x", "checks": [check]})


def findings(check, agent, head=None, *, is_new=False, **keys):
    files = FILES | suite_with(check) | config(agent=agent, **keys)
    base = files | cases({"id": "old", "input": "x", "expected": "y"}) if is_new else files
    sides = Sides(tree_of(base), tree_of(files | (head or {})))
    rules = effective_rules(sides, "agent-eval.yml")
    suites = rules.head_suites
    return name_findings(sides, [Selection(s, s.cases, []) for s in suites], suites, "agent-eval.yml")


def tool(name, **args):
    return {"tool_not_called": {"name": name, "args": args}}


def no_skill(name):
    return {"skill_not_used": name}


@pytest.mark.parametrize(
    ("check", "agent", "words"),
    [
        (tool("issue_refunds"), SHOP, "mean `issue_refund`"),
        (tool("IssueRefund"), SHOP, "mean `issue_refund`"),
        (tool("Bash"), SHOP, "has `get_order`"),
        (tool("issue_refund", order="*"), SHOP, "argument `order`"),
        (tool("*", orderId="*"), SHOP, "mean `order_id`"),
        (tool("get_order", to={"town": "*"}), SHOP, "argument `to.town`"),
        (no_skill("traige"), SHOP, "mean `triage`"),
        (no_skill("risk"), SHOP, "mean `triage`"),
        (no_skill("deploy"), SHOP, "has `triage`"),
        (tool("bash"), CLAUDE, "mean `Bash`"),
        (tool("Task"), CLAUDE, "mean `Agent`"),
        (tool("Read", path="*.env"), CLAUDE, "`file_path`"),
        (tool("mcp__trackr__close"), CLAUDE, "mean `tracker`"),
        (tool("Bash"), CODEX, "mean `exec_command`"),
        (tool("Write"), {"type": "gemini"}, "mean `write_file`"),
        (no_skill("docs:deploy"), PLUGINS, "skill `docs:deploy`"),
        (no_skill("ops:publish"), PLUGINS, "skill `ops:publish`"),
        (no_skill("publish"), PLUGINS, "skill `publish`"),
        (no_skill("triage"), CODEX, "skill `triage`"),
        (no_skill("traige"), COMMAND_AGENT, "mean `triage`"),
    ],
)
def test_a_name_that_the_agent_does_not_have_is_refused(check, agent, words):
    with pytest.raises(FatalError) as caught:
        findings(check, agent, is_new=True)
    assert words in str(caught.value) and str(caught.value).startswith("evals/cases.yml:1:")


@pytest.mark.parametrize(
    ("check", "agent"),
    [
        (tool("issue_refund", order_id="A*", to={"city": "*"}, more={"any": "*"}), SHOP),
        (tool("delete_*"), SHOP),
        (tool("[i]ssue_refunds"), SHOP),
        (tool("read_file", path="*"), SHOP),
        (tool("anything", at="all"), COMMAND_AGENT),
        (tool("mcp__tracker__close", id="1"), CLAUDE),
        (tool("CronCreate"), CLAUDE),
        (tool("*", anything="*"), CLAUDE),
        (tool("Task"), CLAUDE | {"version": "2.0.1"}),
        ({"tool_not_called": ["Bash", "exec_command"]}, CODEX),
        (no_skill(["triage", "risk", "git:sync", "a-built-in"]), CLAUDE),
        (no_skill(["deploy", "ops:deploy", "ops:*"]), PLUGINS),
        (no_skill(["its-own", "any:triage", "any:other"]), COMMAND_AGENT),
    ],
)
def test_sound_names_pass(check, agent):
    assert findings(check, agent, is_new=True) == []


def test_a_case_may_serve_suites_with_other_tools():
    suites = {"shop": {}, "help": {"agent": {"tools": []}}}
    assert findings(tool("issue_refund"), SHOP, is_new=True, suites=suites) == []


RENAMED_SKILL = {".claude/skills/risk/SKILL.md": skill(name="rating")}


@pytest.mark.parametrize(
    ("check", "agent", "head", "new_name"),
    [
        (tool("issue_refund"), SHOP, config(agent=chat("get_order", "refund_order")), "refund_order"),
        (tool("issue_*"), SHOP, config(agent=chat("get_order", "refund_order")), "refund_order"),
        (tool("get_order", order_id="*"), SHOP, config(agent=chat("get_order", argument="id")), "id"),
        (no_skill("triage"), SHOP, RENAMED_SKILL, "rating"),
        (no_skill("triage"), COMMAND_AGENT, RENAMED_SKILL, "rating"),
        (no_skill("ops:deploy"), PLUGINS, plugin("ops", "infra", "deploy"), "infra:deploy"),
        (tool("mcp__tracker__*"), CLAUDE, servers("issues"), "issues"),
    ],
)
def test_a_rename_is_a_finding(check, agent, head, new_name):
    [finding] = findings(check, agent, head)
    assert f"adds `{new_name}`" in finding.message
    assert (finding.gate, finding.acceptable, finding.path) == ("rules", True, "evals/cases.yml")


@pytest.mark.parametrize(
    ("check", "tools"),
    [(tool("issue_refund", order_id="*"), ["get_order"]), (tool("*refund*"), ["get_order", "refund_order"])],
)
def test_removing_a_tool_or_renaming_it_within_a_glob_is_fine(check, tools):
    assert findings(check, SHOP, config(agent=chat(*tools))) == []


@pytest.fixture
def model():
    with FakeModel() as server:
        yield server


def test_a_check_may_outlive_its_tool_but_not_name_one_that_never_was(project, model):
    project.commit(config(agent=SHOP))
    agent = chat("get_order") | model.settings()
    project.start(FILES | suite_with(tool("issue_refund")), agent=agent)
    project.run("--all").ends("pass")
    project.git("switch", "main")
    project.commit(suite_with(tool("send_money"))).git("switch", "-C", "change")
    calls = len(model.seen)
    assert "`send_money`" in project.run("--all").ends("error", "error").finding("error")["message"]
    assert len(model.seen) == calls
    assert "unknown-tool" in project.cli("doctor").stdout


def test_the_change_that_fixes_a_name_can_be_accepted(project, model):
    project.start(FILES | suite_with(tool("issue_refunds")), agent=SHOP | model.settings())
    token = project.write(suite_with(tool("issue_refund"))).run().ends("fail", "rules").report["accept_token"]
    project.run("--accept", token).ends("pass")
