import pytest

from agent_eval.core.finding import Finding
from agent_eval.core.results import Sensitivity
from agent_eval.report import wording
from agent_eval.report.format import Report
from agent_eval.report.headline import headline
from agent_eval.report.next_steps import next_steps
from tests.report.shapes import behaviour, case


def found(gate, **more):
    return Finding(**{"gate": gate, "message": "Interrupted. Nothing is left behind.", **more})


@pytest.mark.parametrize(
    ("fields", "line"),
    [
        ({"findings": [found("error")]}, "Error: nothing was evaluated. Interrupted"),
        (
            {"findings": [found("error")], "cases": [case("a")]},
            "Error: not everything was evaluated. Interrupted",
        ),
        ({"findings": [found("critical", case="a")]}, "Failed: critical case a did not pass"),
        ({"findings": [found("regression", case=name) for name in "ab"]}, "Failed: 2 cases regressed"),
        ({"findings": [found("regression")]}, "Failed: the suite regressed"),
        (
            {"findings": [found("coverage", path="a\nb")], "files": [behaviour("a\nb", "missing")]},
            "Failed: no case evaluated changed file a\\nb",
        ),
        (
            {"findings": [found("error"), found("cost")]},
            "Failed: cost is over its limit, and not everything was evaluated",
        ),
        ({"findings": [found("coverage", path="a")]}, "Failed: paths leaves out files that the agent uses"),
        ({"findings": [found("rules", accepted=True)]}, "Passed: 1 finding accepted"),
        (
            {"changed": ["a"], "files": [behaviour(name, "untested") for name in "abcde"]},
            "Passed: no case was run; not evaluated: a, b, c and 2 more",
        ),
        ({"mode": "plan"}, "Plan: no behaviour file changed, so nothing would run"),
        ({"mode": "plan", "findings": [found("guard")]}, "Plan: a run would fail, as a guard does not hold"),
    ],
)
def test_headline(fields, line):
    assert headline(Report(**fields)) == line


def test_a_run_too_small_to_see_anything_says_so():
    report = Report(evaluated=True, sensitivity=[Sensitivity(suite="a", case_drop=None, suite_drop=None)])
    assert wording.scope(report) == [
        "In suite `a`, this run had too few trials to be likely to see a drop of any size."
    ]


@pytest.mark.parametrize(
    ("findings", "offered"),
    [
        ([found("regression", acceptable=True)], True),
        ([found("regression", acceptable=True), found("critical")], False),
        ([found("cost", acceptable=True), found("error")], False),
        ([found("rules", acceptable=True), found("critical")], True),
    ],
)
def test_accepting_is_offered_only_where_it_can_pass_the_run(findings, offered):
    steps = next_steps(Report(findings=findings, accept_token="t"), retry="retry", accept="ACCEPT")
    assert ("ACCEPT" in " ".join(steps)) == offered


def test_an_edited_case_is_to_be_reviewed_and_only_another_regression_to_be_undone():
    def report(*regressed):
        findings = [found("regression", kind="case-worse", case=name, acceptable=True) for name in regressed]
        findings.append(found("rules", kind="case-changed", case="a", acceptable=True))
        cases = [case(name).model_copy(update={"status": "regressed"}) for name in regressed]
        return Report(findings=findings, cases=cases, accept_token="t")

    assert headline(report("a")) == (
        "Failed: the pull request changes the tests, and base's version of case a does not pass on head"
    )
    steps = next_steps(report("a"), retry="push", accept="accept")
    assert steps == ["Review the changed tests. If they are right, accept."]
    assert headline(report("a", "b")).startswith("Failed: case b regressed, and the pull request")
    assert next_steps(report("a", "b"), retry="push", accept="accept")[0].startswith("Undo")


def test_a_confirmed_gain_has_no_note_on_the_drop_that_could_be_seen():
    sensitivity = [Sensitivity(suite="a", case_drop=None, suite_drop=None)]
    report = Report(mode="compare", difference="better", evaluated=True, sensitivity=sensitivity)
    assert wording.scope(report) == []
