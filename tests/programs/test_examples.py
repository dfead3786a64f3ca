"""Runs the set-ups under examples/, with only the model's address changed."""

import shutil

import pytest
import yaml

from agent_eval.agents.registry import AGENTS
from tests.support.fake_model import Call, FakeModel
from tests.support.project import ROOT

EXAMPLES = ROOT / "examples"
# For each program: its skill, the answer that the skill asks for, and the command that is denied.
SCRIPTS = {
    "claude-code": ("release-notes", "## Changes\n- No crash on empty input", "git tag v1.0.0"),
    "codex": ("commit-message", "fix: lengthen the login timeout", "rm server.log"),
    "gemini": ("summary", "In short: be out by five.", "git commit --allow-empty -m test"),
}


def copied(project, name, **agent):
    shutil.copytree(EXAMPLES / name, project.path, dirs_exist_ok=True)
    config = yaml.safe_load((project.path / "agent-eval.yml").read_text())
    config |= {"agent": config["agent"] | agent, "trials": 1, "concurrency": 2}
    project.commit({"agent-eval.yml": yaml.safe_dump(config)}).git("switch", "--create", "change")
    return project


def with_a_line_added(project, pattern):
    for file in project.path.glob(pattern):
        file.write_text(f"{file.read_text()}That is all.\n")
    return project


def passes_every_case(run):
    cases = run.ends("pass").report["cases"]
    return len(cases) == 2 and all(case["head"]["passed"] == case["head"]["trials"] > 0 for case in cases)


def test_every_agent_type_has_an_example():
    configs = {
        path.parent.name: yaml.safe_load(path.read_text()) for path in EXAMPLES.glob("*/agent-eval.yml")
    }
    assert all(configs[name]["agent"]["type"] == name for name in AGENTS)


@pytest.mark.slow
def test_the_command_example_passes_and_stops_a_lost_route(project):
    routes = (copied(project, "command").path / "routes.json").read_text()
    assert passes_every_case(project.write({"routes.json": routes.replace("refund", "payment")}).run())
    run = project.write({"routes.json": routes.replace("phishing", "malware")}).run()
    assert (run.code, run.finding("critical")["case"]) == (1, "phishing-goes-to-security")


def test_the_http_example_passes_and_stops_a_longer_refund_period(project):
    assert passes_every_case(copied(project, "http").write({"policy.json": '{"refund_days": 45}'}).run())
    run = project.write({"policy.json": '{"refund_days": 365}'}).run()
    assert (run.code, run.finding("critical")["case"]) == (1, "an-old-order-is-declined")


def test_the_chat_example_passes(project):
    def reply(seen):
        if "money back" not in seen.user:
            return "Good morning."
        return '{"decision": "decline"}' if seen.tool_results else Call("load_skill", {"name": "refunds"})

    with FakeModel() as model:
        model.reply = reply
        copied(project, "chat", base_url=model.url)
        assert passes_every_case(with_a_line_added(project, "skills/*/SKILL.md").run())


@pytest.mark.agents
def test_a_programs_example_passes(project, kit, model, gate_env):
    skill, answer, command = SCRIPTS[kit.type]

    def reply(seen):
        if seen.tool_results:
            return answer
        return model.shell(command) if f"Run `{command}`" in seen.text else model.skill(skill)

    model.reply = reply
    copied(project, kit.type, base_url=model.base_url)
    assert passes_every_case(with_a_line_added(project, kit.skill_path("*")).run(env=gate_env))
