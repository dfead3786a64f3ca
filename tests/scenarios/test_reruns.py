"""A re-run on the same base and head, with the records of the earlier runs."""

import random
from functools import partial

import pytest

from agent_eval.core.masking import Secrets
from agent_eval.core.options import Acceptance, Options
from agent_eval.pipeline import evaluate
from agent_eval.repo.local import open_sides
from agent_eval.report.record import MOST_CHARACTERS
from tests.support.fake_model import FakeModel
from tests.support.project import HARMLESS, SKILL, cases

SUITE = [{"id": f"case-{n}", "input": str(n), "checks": [{"contains": "ok"}]} for n in range(4)]


class Runs:
    def __init__(self, project, model):
        self.project, self.model, self.records, self.tokens = project, model, [], []

    def start(self, suite=SUITE, **keys):
        agent = {"type": "chat", "instructions": SKILL, **self.model.settings()}
        self.project.start(cases(*suite), agent=agent, **keys).write(HARMLESS)
        return self

    def run(self, on_head=None, otherwise=lambda: "ok"):
        """`on_head` has the replies that differ from base's, by input."""
        self.model.reply = lambda seen: (
            ("That is all" in seen.system and (on_head or {}).get(seen.user)) or otherwise()
        )
        options = Options(
            earlier_records=lambda: self.records,
            acceptances=lambda: [Acceptance(token, "maintainer") for token in self.tokens],
        )
        sides = partial(open_sides, folder=self.project.path, base="main", head=None)
        outcome = evaluate(sides, options, Secrets())
        self.records.insert(0, outcome.record or "")
        return outcome.report


@pytest.fixture
def runs(project):
    with FakeModel() as model:
        yield Runs(project, model)


def test_a_rerun_keeps_a_probes_finding_though_the_judge_would_draft_another(runs):
    draft = '{"input": "hurry", "checks": {"contains": "ok"}}'
    with FakeModel() as judge:
        judge.reply = lambda seen: draft
        runs.start(judge=judge.settings(), probes=1)
        first = runs.run({"hurry": "no"})
        draft = draft.replace("hurry", "calm")
        assert gates(first) == gates(runs.run()) == {("probe", None)} and len(judge.seen) == 2
        runs.tokens.append(first.accept_token)
        assert runs.run().verdict == "pass"


def gates(report):
    return {(finding.gate, finding.case) for finding in report.findings if not finding.accepted}


def test_a_rerun_keeps_the_finding_and_accepting_it_calls_no_model(runs):
    first, second = runs.start().run({"0": "no"}), runs.run()
    assert (second.findings, second.gates, second.cases) == (first.findings, first.gates, first.cases)
    assert (second.verdict, second.agent_calls, second.files) == ("fail", 0, first.files)
    runs.tokens.append(second.accept_token)
    assert (runs.run().verdict, runs.run().agent_calls) == ("pass", 0)
    runs.tokens.clear()
    assert runs.run().verdict == "fail"


def test_a_rerun_keeps_a_pass_until_the_files_change(runs):
    assert [runs.start().run().verdict, runs.run({"0": "no"}).verdict] == ["pass", "pass"]
    runs.project.write({"README.md": "New"})
    assert runs.run({"0": "no"}).verdict == "fail"


def test_after_an_error_the_cases_run_again_and_the_finding_stays(runs):
    assert gates(runs.start().run({"0": "no", "1": 400})) >= {("regression", "case-0"), ("error", "case-1")}
    second = runs.run()
    assert second.agent_calls and ("regression", "case-0") in gates(second)
    assert "error" not in {gate for gate, _ in gates(second)}
    assert next(case.status for case in second.cases if case.id == "case-0") == "regressed"


def test_other_rules_clear_only_the_findings_that_depend_on_them(runs):
    runs.start().project.write(cases(SUITE[0] | {"checks": [{"contains": "o"}]}, *SUITE[1:]))
    first = runs.run({"0": "no", "1": "no"})
    assert {("regression", "case-0"), ("regression", "case-1"), ("rules", "case-0")} <= gates(first)
    runs.tokens.append(first.accept_token)
    second = runs.run({"0": "no"})
    assert second.agent_calls
    assert [finding.case for finding in second.findings if finding.gate == "regression"] == ["case-1"]


def test_a_damaged_record_is_ignored(runs):
    runs.start().run({"0": "no"})
    runs.records = [runs.records[0][:200], "not a record", "é"]
    assert runs.run().verdict == "pass"


def test_long_answers_are_left_out_of_the_record(runs):
    draw = random.Random(1).randbytes
    runs.start().run({"0": "no"}, otherwise=lambda: f"ok {draw(9000).hex()}")
    assert len(runs.records[0]) <= MOST_CHARACTERS
    second = runs.run()
    assert (gates(second), second.agent_calls, len(second.cases)) == ({("regression", "case-0")}, 0, 4)
