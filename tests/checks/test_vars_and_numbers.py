"""A case's `vars`, and `close_to`."""

import pytest

from agent_eval.config.case_files import parse_cases
from agent_eval.config.spreadsheet_cases import read_spreadsheet
from tests.support.fake_model import FakeModel
from tests.support.grading import passes
from tests.support.project import HARMLESS, behaviour, cases


@pytest.mark.parametrize(
    "answer", ["1200", "1,200.1", "**$1,199.90**.", "1.2e3", "+1200%", "1200.", "１２００"]
)
def test_a_number_within_the_distance_passes(answer):
    assert passes({"close_to": 1200, "within": 0.1}, answer)


@pytest.mark.parametrize("answer", ["1200.11", "-1200", "12,00", "not 1200", "1200 or 7", "", "nan", "1e999"])
def test_any_other_answer_fails(answer):
    assert not passes({"close_to": 1200, "within": 0.1}, answer)


def test_vars_reach_a_command(project):
    values = {"tier": "金 $HOME", "seats": 2}
    case = {"id": "a", "input": "go", "vars": values, "expected": values, "critical": True}
    project.start(cases(case) | behaviour("answer = os.environ['AGENT_EVAL_VARS']"))
    project.write(HARMLESS).run().ends("pass")


def test_chat_fills_only_the_given_names_and_only_once(project):
    case = {"id": "a", "input": "{{tier}}", "vars": {"tier": "{{vip}}\\1", "vip": True}, "expected": "ok"}
    with FakeModel() as model:
        agent = {"type": "chat", "instructions": "prompts/system.md", **model.settings()}
        project.start(cases(case) | {"prompts/system.md": "{{ tier }} {{vip}} {{other}}"}, agent=agent)
        project.run("--all").ends("pass")
    assert {(seen.system, seen.user) for seen in model.seen} == {("{{vip}}\\1 true {{other}}", "{{tier}}")}


def test_a_spreadsheet_gives_vars_and_a_distance():
    text = 'id,input,Vars.Tier,vars.note,vars,close_to,within\na,go,007,,"{seats: 2}",3,0.5\n'
    case = parse_cases(read_spreadsheet("cases.csv", text))[0].case
    assert case.vars == {"Tier": "007", "note": "", "seats": 2}
    assert (case.checks[0].close_to, case.checks[0].within) == (3, 0.5)
