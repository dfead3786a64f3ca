import json
from itertools import cycle

import pytest
import yaml

from tests.support.fake_model import FakeModel
from tests.support.project import HARMLESS, SKILL, behaviour, cases, config


@pytest.mark.slow
def test_it_names_the_flaky_critical_case_and_its_settings_pass_an_unchanged_agent(project):
    listed = [{"id": name, "input": name, "expected": "ok", "critical": True} for name in ("steady", "flaky")]
    with FakeModel() as model:
        answers = cycle(["ok", "ok", "ok", "no"])
        model.reply = lambda seen: next(answers) if seen.user == "flaky" else "ok"
        agent = {
            "type": "chat",
            "instructions": SKILL,
            "price": {"input": 10, "output": 0},
            **model.settings(),
        }
        project.start(cases(*listed), agent=agent, concurrency=1, gates={"min_critical_pass_rate": 1})
        run = project.run(command="calibrate")
        assert run.code == 0 and "too flaky to be critical: blocks" in run.log, run.log
        [suite] = run.report["suites"]
        assert suite["cases"][1]["blocks_if_critical"] == pytest.approx(1 - 0.75**5, abs=0.1)
        assert [(c["passed"], c["trials"], c["cost_usd"]) for c in suite["cases"]] == [
            (20, 20, 0.001),
            (15, 20, 0.001),
        ]
        assert suite["mean_score"] == 0.875 and suite["settings"]["gates"]["max_cost_usd"] == 0.002
        assert 0.6 < suite["rehearsals"][1]["blocked"] < 0.9
        proposed = yaml.safe_load(run.log.partition("Proposed for the config\n")[2].partition("\n\n")[0])
        assert json.dumps(proposed) == json.dumps(suite["settings"])
        model.reply = lambda seen: "ok"
        project.git("switch", "main")
        project.commit(config(agent=agent, **proposed)).write(HARMLESS).run().ends("pass")


@pytest.mark.slow
def test_a_critical_case_that_rarely_slips_is_not_called_too_flaky(project):
    with FakeModel() as model:
        answers = iter(["no"])
        model.reply = lambda seen: next(answers, "ok")
        agent = {"type": "chat", "instructions": SKILL, **model.settings()}
        project.start(cases({"id": "slips", "input": "x", "expected": "ok", "critical": True}), agent=agent)
        run = project.run(command="calibrate")
    assert run.report["suites"][0]["cases"][0]["blocks_if_critical"] < 0.05 and "too flaky" not in run.log


def test_it_measures_base_unless_told_otherwise(project):
    project.start().write(behaviour("sys.exit('broken')"))
    assert project.run("--trials", 1, command="calibrate").code == 0
    run = project.run("--trials", 1, "--working-tree", command="calibrate")
    assert run.code == 2 and "broken" in run.log and "Traceback" not in run.log


def test_what_was_measured_is_kept_when_a_case_errors_or_the_cap_is_reached(project):
    project.start(
        behaviour("result = {'cost_usd': 1}\nif 'unknown' in text: sys.exit('broken')"), max_spend_usd=12
    )
    run = project.run(command="calibrate")
    assert run.code == 2 and "lower `--trials`" in run.log
    assert [case["id"] for case in run.report["suites"][0]["cases"]] == ["documented"]
