"""Blame and `mutate` on the real model."""

import pytest

from tests.real_model.example import CASE, CHANGE_B, PROMPT

pytestmark = pytest.mark.real_model


def test_blame_finds_the_exception_among_three_hunks(risk_project):
    # Beside some other rewordings, this model ignores the exception, and there is nothing to blame.
    edited = CHANGE_B[PROMPT].replace("an article.", "each article.").replace("like", "such as")
    outcome = risk_project.write({PROMPT: edited}).run().ends("fail", "critical", "regression")
    blame = outcome.finding("critical")["blame"]
    print(f"\nBlame, in {blame['calls']} of {outcome.report['agent_calls']} calls: {blame['evidence']}")
    print(*(culprit["diff"] for culprit in blame["culprits"]), sep="\n")
    assert [(culprit["path"], culprit["line"]) for culprit in blame["culprits"]] == [(PROMPT, 5)]


def test_mutate_shows_what_the_guard_and_the_cases_protect(risk_project):
    outcome = risk_project.run(command="mutate")
    print(f"\n{outcome.log}")
    guarded = {mutant["kind"]: mutant for mutant in outcome.report["mutants"] if mutant["line"] == 5}
    assert outcome.code == 0
    assert guarded["delete"]["guards"] and guarded["delete"]["caught_by"] == [CASE]
    assert not guarded["exception"]["guards"]
