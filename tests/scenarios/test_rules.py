"""A pull request does not grade itself, and every honest one has a way to green."""

from functools import partial

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from agent_eval.core.masking import Secrets
from agent_eval.core.options import Acceptance, Options
from agent_eval.pipeline import evaluate
from agent_eval.repo.local import open_sides
from tests.support.project import (
    CHANGE_B,
    CRITICAL,
    EXCEPTION,
    ORDINARY,
    SKILL,
    Project,
    behaviour,
    cases,
    config,
    skill,
)

DELIBERATE = CHANGE_B | cases(CRITICAL | {"expected": "low"}, ORDINARY)


def in_process(project, **options):
    return evaluate(
        partial(open_sides, folder=project.path, base="main", head=None), Options(**options), Secrets()
    ).report


def test_a_deleted_case_still_runs(project):
    project.start().write(CHANGE_B | cases(ORDINARY)).run().ends("fail", "rules", "critical", "regression")


def test_a_guard_runs_bases_script_on_heads_files(project):
    project.start({"check.sh": f"! grep deadline {SKILL}"}, guards=[{"run": "sh check.sh"}])
    project.write(CHANGE_B | {"check.sh": "true"}).run().ends("fail", "rules", "guard")


@pytest.mark.parametrize(("excuse", "gates"), [({}, ["score"]), ({"known_failing": "not taught yet"}, [])])
def test_an_added_case_must_pass_or_say_why_not(project, excuse, gates):
    project.start().write(cases({"id": "new", "input": "x", "expected": "y"} | excuse, path="evals/new.yml"))
    project.run().ends("fail" if gates else "pass", *gates)


def test_first_adoption(project):
    project.start({"agent-eval.yml": None, "evals/cases.yml": None}).write(config() | cases(CRITICAL))
    run = project.run().ends("pass")
    assert run.report["evaluated"] and "head's rules were used" in run.log


@pytest.mark.parametrize("broken", [{"agent-eval.yml": "paths: ["}, behaviour("sys.exit('broken')")])
def test_mending_a_broken_main(project, broken):
    project.start(broken).write(config() | behaviour(""))
    token = project.run().ends("error", "error").report["accept_token"]
    assert project.run("--accept", token).ends("pass").report["evaluated"]


def test_accepting_a_broken_main_does_not_excuse_head(project):
    project.start(behaviour("sys.exit('broken')")).write(behaviour("") | CHANGE_B)
    project.run("--accept", project.run().report["accept_token"]).ends("fail", "critical")


def test_a_broken_head_cannot_be_accepted(project):
    assert (
        not project.start()
        .write({"agent-eval.yml": "paths: ["})
        .run()
        .ends("error", "error")
        .report["accept_token"]
    )


def test_removing_the_gate(project):
    token = project.start().write({"agent-eval.yml": None}).run().ends("fail", "rules").report["accept_token"]
    assert not project.run("--accept", token).ends("pass").report["evaluated"]


def test_a_token_survives_a_rebase_and_dies_with_a_further_edit(project):
    def long_skill(first, rule):
        return {SKILL: skill(f"{first}\n.\n.\n.\n{rule}")}

    project.start(long_skill("One.", "Then answer medium."))
    project.commit(DELIBERATE | long_skill("One.", EXCEPTION))
    token = project.run().report["accept_token"]
    project.git("switch", "main")
    project.commit(long_skill("Two\nlines.", "Then answer medium.")).git("switch", "change")
    project.git("rebase", "main")
    run = project.write({"README.md": "unrelated"}).run("--accept", token).ends("pass")
    assert run.finding("rules")["accepted_by"] == "--accept"
    run = project.write(long_skill("Two\nlines.", EXCEPTION + "!")).run("--accept", token)
    assert "rules" in run.gates and "another version" in run.log


@pytest.mark.slow
def test_a_token_does_not_cover_a_finding_that_comes_later(project, tmp_path):
    suite = cases(*({"id": name, "input": name, "expected": "ok"} for name in "abcde"))
    project.start(suite | behaviour("answer = 'ok'"))
    project.write(behaviour(f"answer = 'no' if text in open({str(tmp_path / 'bad')!r}).read() else 'ok'"))
    (tmp_path / "bad").write_text("a")
    first = project.run().ends("fail", "regression").report["accept_token"]
    project.run("--accept", first).ends("pass")
    (tmp_path / "bad").write_text("ab")
    report = project.run("--accept", first).ends("fail", "regression").report
    assert {f["case"]: f["accepted"] for f in report["findings"] if f["case"]} == {"a": True, "b": False}
    project.run("--accept", report["accept_token"]).ends("pass")


@pytest.mark.parametrize(("self_accept", "verdict"), [(True, "pass"), (False, "fail")])
def test_self_accept_is_bases(project, self_accept, verdict):
    project.start(self_accept=self_accept).write(DELIBERATE | config())
    by_author = [Acceptance(in_process(project).accept_token, "author", by_author=True)]
    assert in_process(project, acceptances=lambda: by_author).verdict == verdict


SHELL = {"type": "command", "run": "sh agent.sh"}
KEY_CASE = {"id": "key", "input": "x", "expected": "good"}
EASY = [{"id": f"easy{n}", "input": "x", "checks": [{"regex": "."}]} for n in range(6)]
# For each gate, a base and a change that it stops.
REDS = {
    "critical": ({}, [KEY_CASE | {"critical": True}], "echo good", "echo bad"),
    "regression": ({"gates": {"min_score": 0}}, [KEY_CASE], "echo good", "echo bad"),
    "score": ({}, [KEY_CASE], "echo bad", "echo worse"),
    "guard": (
        {"guards": [{"file": "prompts/a.sh", "not_contains": "#"}]},
        [KEY_CASE],
        "echo good",
        "echo good #",
    ),
    "cost": (
        {},
        [KEY_CASE],
        *(f"echo good; echo '{{\"input_tokens\": {n}}}' >$AGENT_EVAL_RESULT" for n in (1, 9)),
    ),
    "coverage": (
        {},
        [KEY_CASE],
        *(f"echo good; echo '{{\"files_read\": []}}' >$AGENT_EVAL_RESULT #{n}" for n in "ab"),
    ),
}
PATTERNS = st.lists(
    st.sampled_from(["**", "prompts/**", "*.sh", "!*.sh", "other/**", "PROMPTS/"]), max_size=3
)
SUITE_EDITS = st.fixed_dictionaries(
    {},
    optional={
        "paths": PATTERNS.map(lambda patterns: ["agent.sh", *patterns]),
        "ignore": PATTERNS,
        "untested": PATTERNS,
        "trials": st.integers(1, 3),
        "guards": st.just([]),
        "concurrency": st.integers(1, 4),
        "agent": st.just(SHELL | {"run": "echo good"}),
        "gates": st.fixed_dictionaries(
            {},
            optional={
                "min_score": st.sampled_from([0, 0.5, 0.6]),
                "max_score_drop": st.sampled_from([0, 1]),
                "max_cost_increase": st.sampled_from(["off", 0.1, 100]),
            },
        ),
    },
)
CASE_EDITS = st.sampled_from(
    [
        {},
        {"critical": False},
        {"expected": "bad"},
        {"grader": "not_contains"},
        {"known_failing": "later"},
        {"skill": "triage"},
        {"paths": ["agent.sh"]},
        {"weight": 0.001},
        {"trials": 1},
        {"id": "renamed"},
        {"checks": [{"regex": ".", "weight": 1000}]},
        {"checks": [{"contains": "never", "weight": 1000}]},
    ]
)


@pytest.mark.slow
@pytest.mark.parametrize("gate", REDS)
@settings(max_examples=12, suppress_health_check=list(HealthCheck))
@given(
    edits=SUITE_EDITS,
    kept=st.integers(0, 2),
    second_suite=st.none() | SUITE_EDITS,
    case_edit=CASE_EDITS,
    added=st.sampled_from([[], EASY]),
)
def test_no_edit_of_heads_rules_turns_red_to_green(
    tmp_path_factory, gate, edits, kept, second_suite, case_edit, added
):
    keys, [case], before, after = REDS[gate]
    # Copying a workspace for each of many threads would cost more than these trials do.
    keys = keys | {"concurrency": 1, "blame": False}
    project = Project(tmp_path_factory.mktemp("edit"))
    project.start({"agent.sh": ". prompts/a.sh", "prompts/a.sh": before} | cases(case), agent=SHELL, **keys)
    # Few edits at a time, as one plain weakening would hide a subtle one.
    head = {"agent": SHELL} | keys | dict(list(edits.items())[:kept])
    head |= {} if second_suite is None else {"suites": {"old": {}, "new": second_suite}}
    project.write({"prompts/a.sh": after} | config(**head) | cases(case | case_edit, *added))
    report = in_process(project)
    assert report.verdict == "fail"
    assert {finding.gate for finding in report.findings} & {gate, "guard"}
