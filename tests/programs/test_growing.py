"""Blame, `mutate` and `suggest` with each real program."""

import json

import pytest

from tests.programs.test_gate import start
from tests.support.fake_model import FakeModel

pytestmark = pytest.mark.agents

RULE = "Answer medium."


@pytest.fixture(autouse=True)
def follows_the_rule(model):
    model.reply = lambda seen: "medium" if RULE in seen.text else "low"


def test_blame_names_the_hunk(project, kit, agent, gate_env):
    start(project, kit, agent, {kit.instructions: f"Be kind.\n\n{RULE}\n"}, {"expected": "medium"})
    run = project.write({kit.instructions: "Be brief.\n\nAnswer low.\n"}).run(env=gate_env)
    [culprit] = run.finding("regression")["blame"]["culprits"]
    assert (culprit["path"], culprit["line"]) == (kit.instructions, 3)


def test_suggest_drafts_a_case_for_what_survives_mutate(project, kit, agent, gate_env):
    draft = {"id": "is-medium", "input": "How risky?", "expected": "medium"}
    with FakeModel() as judge:
        judge.reply = lambda seen: json.dumps({"cases": [draft], "exceptions": []})
        start(project, kit, agent, {kit.instructions: f"{RULE}\n"}, {"checks": [{"regex": "."}]})
        config = (project.path / "agent-eval.yml").read_text() + f"judge: {json.dumps(judge.settings())}\n"
        run = project.write({"agent-eval.yml": config}).run(command="mutate", env=gate_env)
        assert [mutant["status"] for mutant in run.report["mutants"]] == ["unprotected"] * 3, run.log
        done = project.cli("suggest", "--mutants", project.root / "report.json", env=gate_env)
        assert done.returncode == 0, done.stdout
        project.write({"evals/cases.yml": (project.path / "agent-eval-drafts.yml").read_text()})
        run = project.run(command="mutate", env=gate_env)
    caught = {mutant["kind"]: mutant["caught_by"] for mutant in run.report["mutants"]}
    assert caught["delete"] == caught["soften"] != caught["exception"] == [], run.log
