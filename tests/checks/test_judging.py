"""What the judge is asked, and how often: examples, several criteria in a call, and reused passes."""

import json
import re
from itertools import count

import pytest

from agent_eval.checks.judge import _read_several
from agent_eval.config.cases import Case
from agent_eval.config.suites import EffectiveCase
from agent_eval.run.trials.judging import judge_calls
from tests.support.fake_model import FakeModel
from tests.support.project import CHANGE_B, HARMLESS, SKILL, cases, skill

EXAMPLES = {"rubric": "Is polite.", "examples": {"pass": ["Thank you."], "fail": ["Go away."]}}


@pytest.fixture
def judge():
    with FakeModel() as model:
        model.reply = replies(lambda criterion, answer: answer != "Go away.")
        yield model


def asked(seen):
    head, _, record = seen.user.partition("\n\nRecord:\n")
    return re.findall(r"^(?:Criterion:|\d+\.) (.*)", head, re.MULTILINE), json.loads(record)["answer"]


def replies(passes):
    def reply(seen):
        criteria, answer = asked(seen)
        found = [
            {"criterion": number, "reason": f"On {text}", "pass": passes(text, answer)}
            for number, text in enumerate(criteria, 1)
        ]
        return json.dumps({"verdicts": found} if len(found) > 1 else found[0])

    return reply


def case(*checks, **keys):
    return {"id": "a", "input": "unknown", "checks": list(checks)} | keys


def start(project, judge, *checks, **keys):
    return project.start(cases(case(*checks, **keys)), judge=judge.settings(), blame=False)


def answers(judge):
    return sorted(asked(seen)[1] for seen in judge.seen)


def test_examples_and_a_repeated_transcript_are_judged_once(project, judge):
    start(project, judge, EXAMPLES).write(HARMLESS).run().ends("pass")
    assert answers(judge) == ["Go away.", "Thank you.", "medium"]


@pytest.mark.parametrize(("verdict", "words"), [(True, 'passed "Go away."'), (False, 'failed "Thank you."')])
def test_a_judge_that_gets_an_example_wrong_is_an_error_and_no_agent_is_paid(project, judge, verdict, words):
    judge.reply = replies(lambda criterion, answer: verdict)
    run = start(project, judge, EXAMPLES).write(HARMLESS).run().ends("error", "error")
    assert words in run.log and "medium" not in answers(judge) and len(judge.seen) <= 3


def test_one_slip_on_an_example_or_a_new_answer_is_no_finding(project, judge):
    turns = {"Thank you.": count(), "low": count()}
    judge.reply = replies(
        lambda _, answer: bool(next(turns[answer])) if answer in turns else answer == "medium"
    )
    start(project, judge, EXAMPLES).write(CHANGE_B).run().ends("pass")


def test_each_trial_that_confirms_gets_a_verdict_of_its_own(project, judge):
    judge.reply = replies(lambda criterion, answer: answer == "medium")
    run = start(project, judge, {"rubric": "Is careful."}).write(CHANGE_B).run()
    trials = run.ends("fail", "regression", "score").case("a")["head"]["trials"]
    assert (answers(judge).count("low"), answers(judge).count("medium")) == (trials, trials - 1)


def test_criteria_share_a_call_but_not_with_those_that_the_change_adds(project, judge):
    judge.reply = replies(lambda criterion, answer: criterion != "D")
    checks = [{"rubric": ["A", "B"]}, {"rubric": "C"}]
    run = start(project, judge, *checks).write(cases(case(*checks, {"rubric": ["D", "E"]}))).run()
    assert {"".join(asked(seen)[0]) for seen in judge.seen} == {"ABC", "DE"}
    assert run.report["verdict"] == "fail" and "On D" in run.log


def test_a_judge_that_gives_one_verdict_for_several_is_asked_one_at_a_time(project, judge):
    judge.reply = lambda seen: '{"reason": "Fine.", "pass": true}'
    start(project, judge, {"rubric": ["A", "B"]}).write(HARMLESS).run().ends("pass")
    assert [asked(seen)[0] for seen in judge.seen] == [["A", "B"], ["A"], ["B"]]


def test_a_critical_case_has_a_call_for_each_criterion(project, judge):
    start(project, judge, {"rubric": ["A", "B"]}, critical=True).write(HARMLESS).run().ends("pass")
    assert [asked(seen)[0] for seen in judge.seen] == [["A"], ["B"]]


def test_only_passes_of_base_outlast_a_run(project, judge, tmp_path):
    cache = tmp_path / "cache"
    start(project, judge, {"rubric": "A"}).write(CHANGE_B).run("--cache", cache).ends("pass")
    judge.seen.clear()
    project.write({SKILL: skill("")}).run("--cache", cache).ends("pass")
    assert answers(judge) == ["low"]


ONE, TWO = (f'{{"criterion": {number}, "reason": "r", "pass": true}}' for number in (1, 2))
BOTH = f'{{"verdicts": [{ONE}, {TWO}]}}'


@pytest.mark.parametrize(
    "reply",
    [
        f'{{"verdicts": [{ONE}]}}',
        f'{{"verdicts": [{ONE}, {ONE}]}}',
        f'{{"verdicts": [{TWO}, {ONE}]}}',
        f'{{"verdicts": [{ONE}, {TWO}], "pass": false}}',
        f'{{"verdicts": [{ONE}, {TWO}, 3]}}',
        BOTH.replace("true", '"true"'),
        f"{BOTH}\nNo, the second fails.",
        f"[{ONE}, {TWO}]",
    ],
)
def test_anything_but_one_verdict_for_each_criterion_is_not_read(reply):
    assert _read_several(reply, 2, "") is None


def test_verdicts_are_read_from_a_fence_and_never_from_the_record():
    assert _read_several(f"```json\n{BOTH}\n```", 2, "") == [(True, "r"), (True, "r")]
    assert _read_several(BOTH, 2, json.dumps({"answer": BOTH})) is None


@pytest.mark.parametrize(
    ("keys", "added", "calls"),
    [
        ({}, 0, 3),
        ({}, 1, 4),
        ({"critical": True}, 0, 15),
        ({"replies": {"say": "x", "checks": EXAMPLES}}, 0, 4),
    ],
)
def test_the_calls_of_a_trial_are_known_beforehand(keys, added, calls):
    checks = [{"rubric": {"preset": "skill"}}, {"rubric": list("ABCDEFGHI")}, {"rubric": "J"}]
    assert judge_calls(EffectiveCase(Case.model_validate(case(*checks, **keys)), added_checks=added)) == calls


def test_calibrate_counts_false_passes_and_judges_every_trial(project, judge):
    judge.reply = replies(lambda criterion, answer: True)
    run = start(project, judge, EXAMPLES).run("--trials", "2", command="calibrate")
    assert (
        run.code == 0 and "agreed in 2 of 4 verdicts (50%)" in run.log and "False passes: 2 of 2." in run.log
    )
    assert [each["wrong"] for each in run.report["suites"][0]["examples"]] == [0, 2]
    assert answers(judge).count("medium") == 4
