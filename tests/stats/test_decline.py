"""Head against the best level of the default branch."""

from random import Random

import pytest

from agent_eval.core.gates import Gates
from agent_eval.core.trial import Pair
from agent_eval.stats.design import Level
from benchmarks.noise import simulate
from tests.stats.scripted import CRASH, OK, many, trial

LOWER = trial(0.8)


def decided(earlier, **gates):
    """Both sides score 0.8, and a commit is recorded at 1. `earlier` is how it runs now, if at all."""

    def draw(counts):
        return {key: [Pair(earlier, LOWER)] * count for key, count in counts.items()}

    cases = [*many(10, LOWER, LOWER), *many(1, prefix="passes")]
    scores = {case.design.key: 1 for case in cases[:10]}
    level = Level("a" * 40, scores, lambda: draw if earlier else None)
    return simulate(cases, Gates(**gates), Random(0), [level]).decision


@pytest.mark.parametrize(("allowed", "kinds"), [(0, ["slow-decline"]), (0.1, ["slow-decline"]), (0.3, [])])
def test_max_score_drop_holds_for_a_decline_too(allowed, kinds):
    assert [each.kind for each in decided(OK, max_score_drop=allowed).findings] == kinds


def test_the_record_alone_is_no_finding():
    decision = decided(LOWER)
    assert (decision.findings, decision.notes) == ([], [])


@pytest.mark.parametrize("earlier", [None, CRASH])
def test_a_commit_that_cannot_be_run_gives_only_a_note(earlier):
    decision = decided(earlier)
    assert decision.findings == []
    assert decision.notes == [
        "Head looks worse than the default branch at `aaaaaaa`, which could not be run."
    ]
