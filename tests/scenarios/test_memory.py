"""`--cache`: base is remembered, the default branch has a history, and the price is said first."""

import itertools
import json

import pytest

from tests.support.fake_model import FakeModel, error
from tests.support.project import cases, config

PROMPT = "prompts/system.md"
# Each trial costs a cent.
PRICE = {"price": {"input": 0, "output": 1000}}
# The trials of base that check memory, where head misses nothing.
CHECKS = 3


def numbered(count, **keys):
    return cases(*({"id": f"c{n}", "input": str(n), "expected": "ok"} | keys for n in range(count)))


class Team:
    """A chat agent that answers `ok`, unless its prompt or `broken` lists the case's number."""

    def __init__(self, project, model):
        self.project, self.model, self.broken = project, model, set()
        self.cache = project.root / "cache"
        model.reply = lambda seen: "no" if seen.user in {*seen.system.split(), *self.broken} else "ok"

    def start(self, files=None, **keys):
        agent = {"type": "chat", "instructions": PROMPT, **self.model.settings(), **PRICE}
        self.project.start(numbered(6) | {PROMPT: "first"} | (files or {}), agent=agent, **keys)
        return self

    def push(self, prompt, *args, files=None, **how):
        self.project.commit({PROMPT: prompt} | (files or {}))
        return self.project.run("--cache", self.cache, *args, **how)

    def merge(self):
        self.project.git("branch", "--force", "main", "change")

    def remember(self, *args):
        return self.project.run("--remember", "--cache", self.cache, "--head", "main", *args)

    @property
    def history(self):
        [file] = self.cache.glob("*/history/*")
        return [point["commit"] for point in json.loads(file.read_text())[1]["points"]]


@pytest.fixture
def team(project):
    with FakeModel() as model:
        yield Team(project, model)


def test_a_second_push_runs_head_alone_and_a_finding_rests_on_fresh_pairs(team):
    assert team.start().push("second").ends("pass").report["agent_calls"] == 24
    run = team.push("third").ends("pass")
    bases = [run.case(f"c{n}")["base"] for n in range(6)]
    assert (run.report["agent_calls"], sum(base["remembered"] for base in bases)) == (
        12 + CHECKS,
        12 + CHECKS,
    )
    assert all(base["example"]["remembered"] for base in bases)
    assert "For 6 cases, base's results are remembered" in run.log
    broken = team.push("3").ends("fail", "regression")
    assert broken.case("c3")["base"]["remembered"] == 0 < broken.case("c3")["base"]["passed"]
    again = team.project.run("--cache", team.cache)
    assert (again.report["agent_calls"], again.report["findings"]) == (0, broken.report["findings"])


@pytest.mark.parametrize(
    ("on_main", "calls"),
    [
        ({"README.md": "Hello"}, 12 + CHECKS),
        ({"prompts/other.md": "New"}, 24),
        (numbered(7), 16 + CHECKS),
        (numbered(6, vars={"tone": "dry"}), 24),
        (numbered(6, description="Only for people"), 12 + CHECKS),
    ],
)
def test_memory_is_keyed_on_the_behaviour_files_and_the_whole_case(team, on_main, calls):
    team.start().push("second")
    team.project.commit({PROMPT: "first"} | on_main)
    team.merge()
    assert team.push("third").ends("pass").report["agent_calls"] == calls


@pytest.mark.parametrize("damage", [lambda text: text[:30], lambda text: text.replace("\n[", "\n[2,")])
def test_a_damaged_file_or_another_format_is_ignored(team, damage):
    team.start().push("second")
    for file in team.cache.rglob("*.jsonl"):
        file.write_text(damage(file.read_text()))
    assert team.push("third").ends("pass").report["agent_calls"] == 24


def test_a_history_with_a_score_that_is_no_number_is_ignored(team):
    team.start().remember()
    team.project.commit({PROMPT: "second"})
    team.merge()
    [file] = team.cache.glob("*/history/*")
    file.write_text(file.read_text().replace('"score":1.0', '"score":NaN'))
    assert len(team.push("third").ends("pass").report["history"][0]["points"]) == 1


def test_a_case_that_broke_on_both_sides_is_named_and_no_finding(team):
    team.start().remember().ends("pass")
    team.broken = {"3"}
    for prompt in ("second", "third"):
        run = team.push(prompt).ends("pass")
        assert run.case("c3")["last_passed"] == team.project.git("rev-parse", "main")
        log = run.log.replace("`", "")
        assert "Used to pass on the default branch, and now failing on both sides: c3" in log


def test_only_the_default_branch_makes_history(team):
    team.start().push("second")
    team.project.git("branch", "stacked")
    team.push("third", "--base", "stacked").ends("pass")
    assert team.history == [team.project.git("rev-parse", "main")]
    team.project.run("--remember", "--cache", team.cache).ends("error", "error")


def test_a_case_that_the_change_adds_is_no_part_of_bases_history(team):
    run = team.start().push("second", files=numbered(7)).ends("pass")
    [chart] = run.report["history"]
    assert ([point["cases"] for point in chart["points"]], chart["head"]["cases"]) == ([6], 7)


def test_remembering_runs_only_what_a_merge_can_reach(team):
    tied = [{"id": f"c{n}", "input": str(n), "expected": "ok", "paths": f"prompts/{n}.md"} for n in range(3)]
    team.start(cases(*tied) | {f"prompts/{n}.md": "" for n in range(3)})
    assert team.remember().ends("pass").report["agent_calls"] == 6
    # The agent never reads the page, so recordings answer. A new prompt reaches every case.
    for files, calls in (({"prompts/1.md": "Edited"}, 0), ({"README.md": "Hello"}, 0), ({PROMPT: "new"}, 6)):
        team.project.commit(files)
        team.merge()
        assert team.remember("--base", "main~").ends("pass").report["model_calls"] == calls
    assert team.push("second").ends("pass").report["agent_calls"] == 6 + CHECKS


@pytest.mark.parametrize("accepted_in", ["the run", "remembering"])
def test_head_is_held_to_the_best_level_until_the_loss_is_accepted(team, accepted_in):
    team.start().remember()
    best = team.project.git("rev-parse", "--short=7", "main")
    team.project.commit({PROMPT: "1 2"})
    team.merge()
    run = team.push("1 2 second").ends("fail", "regression")
    assert f"is 0.67 on head, and 1.00 at `{best}`" in run.finding("regression")["message"]
    [chart] = run.report["history"]
    assert [round(point["score"], 2) for point in (*chart["points"], chart["head"])] == [1, 0.67, 0.67]
    accept = "--accept", run.report["accept_token"]
    if accepted_in == "the run":
        team.project.run("--cache", team.cache, *accept).ends("pass")
    team.merge()
    if accepted_in == "remembering":
        team.remember("--base", "main~", *accept).ends("pass")
    assert team.push("1 2 third").ends("pass").report["history"][0]["points"][-1]["accepted"]


@pytest.mark.parametrize("merged", [True, False])
def test_an_acceptance_sets_the_level_though_another_change_is_merged_first(team, merged):
    team.start().remember()
    token = team.push("1 2").ends("fail", "regression").report["accept_token"]
    team.project.run("--cache", team.cache, "--accept", token).ends("pass")
    team.project.git("switch", "--force-create", "change", "main")
    team.project.commit({"prompts/other.md": "Merged first"})
    team.project.commit({PROMPT: "1 2" if merged else "2 1 unreviewed"})
    team.merge()
    assert kinds(team.push("1 2 third")) == ({} if merged else {"slow-decline": False})


def test_memory_that_disagrees_is_replaced(team):
    team.start().remember()
    team.broken = {"0", "1"}
    run = team.push("second").ends("pass")
    assert "new trials of base disagreed" in run.log
    assert (run.case("c0")["base"]["remembered"], run.case("c0")["base"]["passed"]) == (0, 0)
    assert run.report["agent_calls"] <= 24
    assert "disagreed" not in team.push("third").ends("pass").log


def test_a_drift_does_not_make_the_history_expensive(team):
    team.start(numbered(12)).remember()
    team.project.commit({PROMPT: "second"})
    team.merge()
    team.remember("--base", "main~")
    team.broken = {"0", "1", "2", "3"}
    assert team.push("third").ends("pass").report["agent_calls"] <= 48
    team.merge()
    assert team.remember("--base", "main~").ends("pass").report["agent_calls"] <= 48


def every(nth, prompt, reply, usual):
    """Each case counts its own calls. With one count for all, the random order of the trials could give a
    case so many errors in a row that it is given up."""
    calls = {str(n): itertools.count(n) for n in range(40)}
    return lambda seen: reply if prompt in seen.system and next(calls[seen.user]) % nth == 0 else usual(seen)


def refuse_some_calls(team):
    team.model.reply = every(3, "errors", error(400), team.model.reply)


def kinds(run):
    return {finding["kind"]: finding["accepted"] for finding in run.report["findings"]}


def test_accepting_more_errors_does_not_accept_a_lower_score(team):
    refuse_some_calls(team)
    first = team.start(numbered(40), concurrency=1).push("errors").ends("fail", "regression")
    assert kinds(first) == {"more-errors": False}
    team.model.reply = every(8, "errors", "no", lambda seen: "ok")
    second = team.project.run("--accept", first.report["accept_token"]).ends("fail", "regression")
    assert kinds(second)["score-drop"] is False


@pytest.mark.parametrize(
    ("prompt", "kind", "new_level"),
    [("errors", "more-errors", False), ("3", "case-worse", True), ("sometimes", "score-drop", True)],
)
def test_remembering_takes_only_an_accepted_loss_as_the_new_level(team, prompt, kind, new_level):
    refuse_some_calls(team)
    team.model.reply = every(8, "sometimes", "no", team.model.reply)
    team.start(numbered(40), concurrency=1).project.commit({PROMPT: prompt})
    run = team.project.run().ends("fail", "regression")
    assert kind in kinds(run)
    team.merge()
    remembered = team.remember("--base", "main~", "--accept", run.report["accept_token"]).ends("pass")
    assert remembered.report["history"][0]["points"][-1]["accepted"] is new_level


def test_a_note_says_when_there_is_no_history(team):
    assert "no history of the default branch" in team.start().push("second").ends("pass").log
    assert "no history" not in team.push("third").ends("pass").log
    assert "no history" not in team.project.run().ends("pass").log


def test_a_level_that_is_out_of_date_is_checked_once(team):
    team.start().remember()
    team.project.commit({PROMPT: "second"})
    team.merge()
    team.broken = {"1", "2"}
    assert team.push("third").ends("pass").report["agent_calls"] > 24
    assert team.push("fourth").ends("pass").report["agent_calls"] <= 12 + 2 * 2 + CHECKS


def test_shards_use_memory_and_the_merge_needs_no_cache(team):
    team.start().remember()
    team.project.commit({PROMPT: "second"})
    folder = team.project.root / "shards"
    for number in (1, 2):
        team.project.cli(
            "run", "--cache", team.cache, "--shard", f"{number}/2", "--json", folder / f"{number}"
        )
    before = len(team.model.seen)
    run = team.project.run(folder / "1", folder / "2", command="merge").ends("pass")
    assert (run.report["agent_calls"], len(team.model.seen)) == (12 + 2 * CHECKS, before)


def test_plan_gives_calls_and_from_memory_the_price(team):
    team.start().project.commit({PROMPT: "second"})
    [suite] = team.project.plan("--cache", team.cache).ends("pass").report["suites"]
    assert (suite["calls"], suite["usd"], team.cache.exists()) == (24, None, False)
    spent = team.remember().report["spend_usd"]
    plan = team.project.plan("--cache", team.cache).ends("pass")
    [suite] = plan.report["suites"]
    assert (suite["calls"], suite["usd"]) == (12, pytest.approx(spent))
    assert "12 agent calls, about $" in plan.log and "under a minute" in plan.log


def test_plan_counts_the_judges_calls(team):
    judged = cases({"id": "a", "input": "x", "checks": [{"rubric": "It is polite."}]})
    team.start(judged, judge=team.model.settings()).project.commit({PROMPT: "second"})
    assert "4 agent calls and up to 4 judge calls" in team.project.plan().ends("pass").log


def test_a_run_that_would_pass_the_limit_says_so_before_it_spends_it(team):
    team.start(numbered(50), max_spend_usd=1.5, concurrency=2).remember().ends("pass")
    run = team.push("second", command="plan")
    assert not run.report["notes"]
    team.project.git("reset", "--hard", "main")
    team.project.commit({PROMPT: "other"})
    team.merge()
    run = team.push("third").ends("error", "error")
    assert "Warning: By earlier runs, the first round costs about $2" in run.log
    assert "would pass `max_spend_usd`" in run.finding("error")["message"]
    assert run.report["spend_usd"] < 0.3


@pytest.mark.parametrize("added", ["guard", "check"])
def test_adding_a_grader_does_not_end_the_history(team, added):
    team.start().remember()
    agent = {"type": "chat", "instructions": PROMPT, **team.model.settings(), **PRICE}
    guard = config(agent=agent, guards=[{"run": "sh ci/check.sh"}]) | {"ci/check.sh": "true"}
    team.project.commit({PROMPT: "1 2"})
    team.merge()
    files = guard if added == "guard" else numbered(6, checks=[{"not_contains": "never"}])
    for prompt in ("1 2 second", "1 2 third"):
        run = team.push(prompt, files=files)
        assert "and 1.00 at" in run.finding("regression")["message"]
        team.merge()


def test_remembering_catches_up_on_merges_whose_run_was_dropped(team):
    team.start().remember()
    for files in ({PROMPT: "second"}, {"README.md": "Hello"}):
        team.project.commit(files)
    team.merge()
    assert team.remember("--base", "main~").ends("pass").report["agent_calls"] == 12


def test_a_demanded_gain_is_judged_on_fresh_pairs(team):
    team.start({PROMPT: "1 2 3"}, gates={"min_score_gain": 0.4}).remember()
    run = team.push("mended").ends("pass")
    assert not any(case["base"]["remembered"] for case in run.report["cases"])


def test_a_commit_in_the_history_is_run_only_if_base_descends_from_it(team):
    team.start().remember()
    best = team.project.git("rev-parse", "main")
    team.project.git("switch", "--create", "unmerged")
    unmerged = team.project.commit({PROMPT: "unmerged"}).git("rev-parse", "HEAD")
    team.project.git("switch", "change")
    team.project.commit({PROMPT: "1 2"})
    team.merge()
    [file] = team.cache.glob("*/history/*")
    file.write_text(file.read_text().replace(best, unmerged))
    assert f"`{unmerged[:7]}`, which could not be run" in team.push("1 2 second").ends("pass").log
    assert not any("unmerged" in seen.system for seen in team.model.seen)


def test_remembering_ends_when_one_suites_check_of_a_decline_reaches_its_cap(team):
    team.start(suites={"a": {"max_spend_usd": 0.15}, "b": {"max_spend_usd": 5}}).remember().ends("pass")
    team.project.commit({PROMPT: "1 2"})
    team.merge()
    run = team.remember("--base", "main~").ends("error", "error")
    assert len(run.report["findings"]) == 1 and "max_spend_usd" in run.finding("error")["message"]
