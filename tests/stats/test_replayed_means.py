"""A cache must not change what `min_score_gain` and `max_score_drop` are measured on."""

import sys

import pytest

from benchmarks.noise import coin
from tests.scenarios.test_replay import KEY, PLAIN, cache
from tests.stats.scripted import BAD, OK, Judged, case, many
from tests.stats.test_remembered import replays
from tests.support.fake_model import FakeModel
from tests.support.project import cases


@pytest.mark.parametrize("cached", [False, True])
def test_a_gain_in_one_of_four_cases_is_a_quarter(project, cached):
    with FakeModel(KEY["KEY"]) as model:
        model.reply = lambda seen: "no" if "BROKEN" in seen.user else "ok"
        server = {"api": "openai", "base_url": f"{model.url}/v1", "api_key_env": "KEY"}
        agent = {"type": "command", "run": f"{sys.executable} -S prompts/bot.py", **server}
        files = {f"prompts/{name}.md": f"Page {name}." for name in "bcd"} | {"prompts/a.md": "BROKEN"}
        files |= cases(*({"id": name, "input": name, "expected": "ok"} for name in "abcd"))
        gates = {"max_latency_increase": "off", "min_score_gain": 0.6}
        project.start(files | {"prompts/bot.py": PLAIN}, agent=agent, gates=gates)
        if cached:
            project.run("--remember", *cache(project), env=KEY)
        run = project.write({"prompts/a.md": "Mended."}).run(*cache(project), env=KEY).ends("fail", "score")
    assert bool(run.report["replayed_calls"]) == cached
    assert "from 0.75 to 1.00" in run.finding("score")["message"]


@pytest.mark.parametrize("others", [replays(3), many(3)], ids=["replayed", "run"])
@pytest.mark.parametrize(("weight", "least", "blocked"), [(1, 0.25, False), (1, 0.3, True), (3, 0.5, False)])
def test_unchanged_cases_count_for_a_gain(others, weight, least, blocked):
    assert bool(Judged(case("a", BAD, weight=weight), *others, min_score_gain=least).findings) == blocked


@pytest.mark.parametrize("cases", [replays(3), many(3)], ids=["replayed", "run"])
@pytest.mark.parametrize(("least", "blocked"), [(0, False), (0.1, True)])
def test_a_change_that_reaches_no_case_gains_nothing(cases, least, blocked):
    assert bool(Judged(*cases, min_score_gain=least).findings) == blocked


def test_a_skipped_case_does_not_count_for_a_gain_because_it_was_replayed():
    assert not Judged(case("a", BAD), *replays(3, skipped=True), min_score_gain=0.9).findings


@pytest.mark.parametrize("others", [replays(60), many(60, prefix="same")], ids=["replayed", "run"])
@pytest.mark.parametrize(("allowed", "blocked"), [(0, True), (0.04, True), (0.11, False)])
def test_unchanged_cases_count_for_a_tolerated_drop(others, allowed, blocked):
    judged = Judged(*many(60, OK, coin(0.85)), *others, max_score_drop=allowed)
    assert any(finding.kind == "score-drop" for finding in judged.findings) == blocked


@pytest.mark.parametrize(("result", "mean"), [(OK, "1.00"), (BAD, "0.00")])
def test_a_fully_replayed_run_says_why_the_floor_does_not_apply(result, mean):
    row = Judged(*replays(3, result)).rows["score"]
    assert (row.state, row.base, row.head) == ("pass", mean, mean)
    assert row.limit == "at least 0.5 (not applied: all cases replayed unchanged)"
