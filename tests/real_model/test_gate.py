import time

import pytest

from tests.real_model.example import CASE, CHANGE_A, CHANGE_B, PROMPT, REWORDING

pytestmark = pytest.mark.real_model

HEADER = ["Change", "Wording guard", "Verdict", "Critical case, base", "Head", "Model calls", "Seconds"]


def passes(outcome, side):
    counts = next((case[side] for case in outcome.report["cases"] if case["id"] == CASE), None)
    return f"{counts['passed']}/{counts['trials']}" if counts and counts["trials"] else "not run"


@pytest.fixture(scope="module")
def table():
    rows = [HEADER, ["---"] * len(HEADER)]
    yield rows
    print("\n", *(f"| {' | '.join(map(str, row))} |" for row in rows), sep="\n")


@pytest.fixture
def judge_change(risk_project, table):
    def judge(name, files, *args):
        risk_project.commit(files)
        started = time.monotonic()
        outcome = risk_project.run("--head", "change", *args)
        seconds = round(time.monotonic() - started)
        guard = "fails" if "guard" in outcome.gates else "passes"
        counts = [passes(outcome, "base"), passes(outcome, "head"), outcome.report["agent_calls"]]
        table.append([name, guard, outcome.report["verdict"], *counts, seconds])
        return outcome

    return judge


def test_change_a_is_stopped_by_the_guard_before_any_call(judge_change):
    outcome = judge_change("A: the rule is deleted", CHANGE_A).ends("fail", "guard")
    assert outcome.report["agent_calls"] == 0


def test_change_b_passes_the_guard_and_fails_the_gate(judge_change, tmp_path_factory):
    comment = tmp_path_factory.getbasetemp() / "comment.md"  # `make picture` draws this.
    outcome = judge_change("B: an exception is added", CHANGE_B, "--markdown", comment)

    outcome.ends("fail", "critical", "regression")
    case, finding = outcome.case(CASE), outcome.finding("critical")
    assert (case["status"], case["head"]["passed"]) == ("regressed", 0)
    assert case["base"]["passed"] == case["base"]["trials"]
    assert (finding["case"], finding["path"], finding["line"]) == (CASE, PROMPT, 5)
    assert CASE in comment.read_text()


def test_a_rewording_passes(judge_change):
    outcome = judge_change("The rule is reworded", REWORDING).ends("pass")
    assert outcome.report["evaluated"]
    assert outcome.case(CASE)["head"]["passed"] >= 5
